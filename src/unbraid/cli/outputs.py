"""Guarding `--out`: an input is never replaced, and another file unasked only if we made it."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from unbraid.core.errors import UnbraidError
from unbraid.core.files import remove_partial, require_suffix

_CODE_KEYS = {"id", "code", "content", "style", "y", "factors"}
_CODE_COLUMNS = re.compile(r"id,(code|content)_0(,(code|content|style)_\d+)*(,y)?(,factor_\d+)*")
_SHEET_AXES = {("content_row", "style_row"), ("pair", "frame"), ("dimension", "frame")}


def protect_inputs(out: Path, *inputs: str | Path) -> None:
    """Refuses to write a file that the command reads, by whatever path or link it is named."""
    from unbraid.core.cache import data_home
    from unbraid.datasets.registry import BUILT_IN

    if not out.is_file():
        return
    for source in inputs:
        path = os.path.expanduser(source)
        built_in = source in BUILT_IN and data_home().resolve() in out.resolve().parents[1:2]
        if built_in or (os.path.isfile(path) and out.samefile(path)):
            raise UnbraidError(
                f"{out} is read by this command, and an input is never written over. Choose "
                "another --out."
            )


def run_files(run: Path) -> list[Path]:
    """Gives the inputs of a command that opens this run."""
    from unbraid.runs.folder import RunFolder

    return RunFolder(run).own_files


def check_output(out: Path, suffixes: Iterable[str], overwrite: bool, *inputs: str | Path) -> str:
    """Checks before any work that `out` may be written, and gives its suffix."""
    suffix = require_suffix(out, *suffixes)
    protect_inputs(out, *inputs)
    if out.is_dir():
        raise UnbraidError(f"{out} is a folder. Give --out the name of a file.")
    if out.exists() and out.stat().st_size and not overwrite and not _is_ours(out, suffix):
        raise UnbraidError(
            f"{out} exists, and is no output of unbraid's. Choose another --out, or pass "
            "--overwrite."
        )
    remove_partial([out])
    return suffix


def _is_ours(path: Path, suffix: str) -> bool:
    try:
        return _TESTS.get(suffix, _is_our_picture)(path)
    except Exception:  # whatever cannot be read as ours is the user's
        return False


def _has_our_columns(names: list[str]) -> bool:
    """Tells whether we wrote these columns. One that the user has added makes the table theirs."""
    if tuple(names[:2]) in _SHEET_AXES:
        return True
    if names[:2] == ["id", "prediction"]:
        return len(names) != 3 and all(name.startswith("p_") for name in names[2:])
    return bool(_CODE_COLUMNS.fullmatch(",".join(names)))


def _is_our_csv(path: Path) -> bool:
    with path.open(encoding="utf-8", newline="") as file:
        return _has_our_columns(next(csv.reader(file)))


def _is_our_parquet(path: Path) -> bool:
    import pyarrow.parquet

    return _has_our_columns(pyarrow.parquet.read_schema(path).names)


def _is_our_npz(path: Path) -> bool:
    from unbraid.readers.npz import Npz

    return {"id", "code"} <= set(Npz(path).keys) <= _CODE_KEYS


def _is_our_onnx(path: Path) -> bool:
    import onnx

    from unbraid.writers.onnx_export import PRODUCER

    return onnx.load(path, load_external_data=False).producer_name == PRODUCER


def _is_our_picture(path: Path) -> bool:
    from unbraid.figures.grids import is_signed

    return is_signed(path)


_TESTS: dict[str, Callable[[Path], bool]] = {
    ".csv": _is_our_csv,
    ".parquet": _is_our_parquet,
    ".npz": _is_our_npz,
    ".onnx": _is_our_onnx,
    ".h5ad": lambda path: False,  # it holds the user's data too
    ".txt": lambda path: path.read_bytes().endswith(b"\nWritten by unbraid.\n"),
    ".html": lambda path: b"<footer>Written by unbraid" in path.read_bytes(),
    ".json": lambda path: "verdict" in json.loads(path.read_bytes())["groups"],
}
