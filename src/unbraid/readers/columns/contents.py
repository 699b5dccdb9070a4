"""What a table's input columns hold: paths of pictures, texts, or features."""

import re
from pathlib import Path

from unbraid.core.arguments import either
from unbraid.core.errors import some_of, warn
from unbraid.data.cells import Parsed
from unbraid.data.table import Holds, InputSpec, Table
from unbraid.readers.columns.column_types import is_id_name, is_prose
from unbraid.readers.exporters import bookkeeping_among
from unbraid.readers.pictures.listings import path_columns, refuse_volumes
from unbraid.readers.pictures.masks import is_masks_name
from unbraid.readers.read_options import JOINED

TEXT_NAMES = ("text", "sentence", "review", "reviewText")
_MANY_FEATURES = 3  # beside so many other columns, a text column is taken for notes
_WORDED = re.compile(r"[^0-9.,eE+\-NA]").search


def contents(
    table: Table,
    offered: list[str],
    chosen: bool,
    expected: InputSpec | None,
    folder: Path | None = None,
) -> tuple[Holds, list[str]]:
    """Finds what the offered columns hold, and in which. The user may have `chosen` them."""
    holds = expected.holds if expected else None
    if holds == "features":
        return holds, offered
    if not chosen and expected and "input" in expected.columns:
        usual = [table.find(name) or "" for name in expected.columns["input"].split(JOINED)]
        offered, chosen = (usual, True) if all(usual) else (offered, False)
    named, each = table.find(*TEXT_NAMES), ((name, table.columns[name]) for name in offered)
    worded = {
        name: cells[:2000]
        for name, cells in each
        if isinstance(cells, list | Parsed if name == named else list)
    }
    # A quick first look, since a wide table has thousands of columns of numbers.
    worded = {n: cells for n, cells in worded.items() if n == named or _WORDED("".join(cells))}
    paths = path_columns(table, folder, list(worded))
    if holds == "paths" or (paths and not holds and (chosen or not _are_measured(offered, paths))):
        return "paths", offered if chosen else _without_masks(paths)
    if len(offered) <= _MANY_FEATURES and not holds:  # beside more, they note what was measured
        for name, cells in worded.items():
            refuse_volumes(cells, f"The column {name!r}")
    prose = [n for n, cells in worded.items() if _holds_text(cells, n == named, bool(holds))]
    if chosen or (holds and len(offered) == 1):
        return ("text" if holds or prose == offered else "features"), offered
    others = [name for name in set(offered) - set(prose) if not is_id_name(name)]
    if not holds and (not prose or (named not in prose and len(others) >= _MANY_FEATURES)):
        return "features", offered
    if not prose or are_partners(prose):
        return "text", prose
    longest = max(prose, key=lambda name: (name == named, sum(map(len, worded[name]))))
    remedy = either("Choose with --input.", "Pass only the columns to use, or choose with --input.")
    if len(prose) > 1 and longest != named:
        warn(f"Any of {some_of(prose)} may be the text, and {longest!r} is taken. {remedy}")
    elif others and not holds and longest != named:
        warn(
            f"The column {longest!r} holds sentences, so it is the input, and "
            f"{some_of(sorted(others))} is left out. {remedy}"
        )
    return "text", [longest]


def are_partners(names: list[str]) -> bool:
    """Tells whether two columns are named as the members of a pair, such as text1 and text2."""
    return len(names) == 2 and names[0] != names[1] == re.sub("1$", "2", names[0])


def _are_measured(offered: list[str], paths: list[str]) -> bool:
    """Tells whether the paths only note what was measured, as CellProfiler's do."""
    bookkeeping = bookkeeping_among(offered)
    return bookkeeping.issuperset(paths) and len(offered) - len(bookkeeping) >= _MANY_FEATURES


def _without_masks(paths: list[str]) -> list[str]:
    """Leaves out the columns of masks, or a picture and its mask would pass for a pair."""
    pictures = [name for name in paths if not is_masks_name(name)]
    if pictures and (masks := [name for name in paths if name not in pictures]):
        warn(
            f"Left out the column {some_of(masks)} as masks. If it lists samples, name it with "
            "--input."
        )
    return pictures or paths


def _holds_text(cells: list[str], named: bool, wanted: bool) -> bool:
    """Tells whether a column is text. One named "review" may as well hold stars, or yes and no."""
    filled = [cell for cell in cells if cell]
    varied = 4 * len({cell for cell in filled if re.search(r"[^\W\d]", cell)}) > len(filled)
    full = 2 * len(filled) > len(cells)
    return (named and wanted) or (full and ((named and varied) or is_prose(cells)))
