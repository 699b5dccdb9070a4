"""Saving a sheet: pictures as one picture, and texts or rows of a table as a CSV."""

from collections.abc import Iterator
from pathlib import Path

from unbraid.core.files import write_bytes, write_csv, write_text
from unbraid.data.dataset import spelling
from unbraid.data.inputs import Rendered
from unbraid.data.sheet import Sheet
from unbraid.figures.grids import TIFF_SUFFIXES, encoded, grid, save_hyperstack

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", *TIFF_SUFFIXES)
# By what a drawn sample is.
SUFFIXES = {"picture": _PICTURE_SUFFIXES, "row": (".csv",), "text": (".txt", ".csv")}


def save_sheet(sheet: Sheet, path: Path) -> None:
    """Saves a sheet in the format that the path's suffix names."""
    suffix, first = path.suffix.lower(), sheet.cells[0][0]
    if suffix == ".txt":
        write_text(path, "".join(f"{line}\n" for line in _lines(sheet)))
    elif suffix == ".csv":
        numbers = sheet.numbers or range(len(sheet.cells))
        rows = (
            [number, column, *(map(spelling, cell.values()) if isinstance(cell, dict) else [cell])]
            for number, cells in zip(numbers, sheet.cells, strict=True)
            for column, cell in enumerate(cells)
        )
        write_csv(path, [*sheet.axes, *(first if isinstance(first, dict) else ["text"])], rows)
    elif suffix in TIFF_SUFFIXES:
        save_hyperstack(sheet, path)
    else:
        write_bytes(path, encoded(grid(sheet), suffix))


def _lines(sheet: Sheet) -> Iterator[str]:
    def line(title: str, text: Rendered) -> str:
        return f"{title:<10}{' '.join(str(text).split())}"

    for row, cells in enumerate(sheet.cells):
        if sheet.left:
            yield line("Content:" if sheet.top else "From:", sheet.left[row])
        else:
            yield f"Dimension {sheet.numbers[row]}"
        for column, cell in enumerate(cells):
            if sheet.top:
                yield line("  style:", sheet.top[column])
            yield line("  swap:" if sheet.top else f"  {column}:", cell)
        if sheet.right:
            yield line("To:", sheet.right[row])
        yield ""
    yield "Written by unbraid."
