"""Excel workbooks, and what all binary formats need."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.readers.numbers import cell_of
from unbraid.readers.text_files import check_size

_COUNTED_ROWS = 2000


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a library raises on a damaged file into a message."""
    try:
        yield
    except (UnbraidError, MemoryError):
        raise
    except Exception as error:  # the libraries raise many types on damaged files
        raise UnbraidError(
            f"Cannot read {path} as {kind} ({error}). Save it again, without a password, or as CSV."
        ) from error


def sheet_rows(path: Path, max_bytes: int) -> Iterator[list[str]]:
    """Yields the rows of the fullest visible sheet. A formula gives its last computed value."""
    import openpyxl

    with readable(path, "an Excel workbook"):
        with zipfile.ZipFile(path) as archive:
            check_size(path, sum(part.file_size for part in archive.infolist()), max_bytes)
        with warnings.catch_warnings(action="ignore"):  # remarks on styles and extensions
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(book):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet = max(sheets, key=_filled_cells)
            if others := [other.title for other in sheets if other is not sheet]:
                warn(
                    f"Reading the largest sheet, {sheet.title!r}, and not {some_of(others)}. To "
                    "use another, save it as a file of its own."
                )
            width = 2  # a row of one empty cell would count as an empty sample
            for row in sheet.iter_rows(values_only=True):
                width = max(width, len(row))
                yield [*map(spelled, row), *[""] * (width - len(row))]


def _filled_cells(sheet: Any) -> int:
    sheet.reset_dimensions()  # some programs state them wrongly, or not at all
    rows = islice(sheet.iter_rows(values_only=True), _COUNTED_ROWS)
    return sum(cell is not None for row in rows for cell in row)


def spelled(cell: Any) -> str:
    """Spells a stored value as a cell. A date has no time of day."""
    is_time = isinstance(cell, datetime.datetime) and cell is not pandas.NaT
    at_midnight = is_time and cell.time() == datetime.time()
    return cell_of(cell.date() if at_midnight else cell)
