"""Numbers as spreadsheets write them: 1.5, 1,5, 1 234,5, $1,234.50, 12%, (3)."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas

from unbraid.data.cells import Cells, Numbers, Parsed, words
from unbraid.data.dataset import spelling

GAPS = frozenset(
    ("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".", "<na>")
    + ("missing", "unknown", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "\\n")
)
MARKS = ".,"
OTHER_MARK = {".": ",", ",": "."}
# Numbers that show a mark, by the decimal mark that they fit. No group of thousands starts with 0.
_EXPONENT = r"(?:[eE][-+]?\d+)?"
SPELLINGS = {
    ".": rf"[-+]?(?:[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?"
    rf"|\d*(?:,\d{{3}})*\.\d+{_EXPONENT})",
    ",": rf"[-+]?(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d*)?|\d*(?:\.\d{{3}})*,\d+{_EXPONENT})",
}
_FITS = {mark: re.compile(pattern).fullmatch for mark, pattern in SPELLINGS.items()}
_ORNAMENTS = re.compile(r"[$€£¥%]|(?<=\d)[\s'’](?=\d{3}(?!\d))")
_ORNAMENTED = re.compile(r"[^0-9.,eE+-]|-(?![0-9.,])").search
_TRAILING_MINUS = re.compile(r"^([\d.,]*[.,]\d+)-$")  # an amount, where 2- may be a grade
_LIMIT = re.compile("[<>≤≥]").search
_IS_NAME = re.compile(r"[\d.:eE-]*[a-df-zA-DF-Z_][\w.:-]*", re.ASCII).fullmatch
_TRUTH = {"false": "0", "true": "1"}


class Stored(str):
    """The spelling of a number that its source stores as a number, so that no mark is in doubt."""

    __slots__ = ()


def cell_of(value: object) -> str:
    """Spells a value of a workbook, JSON or a DataFrame as a cell."""
    spelled = spelling(value).strip()
    return Stored(spelled) if isinstance(value, float | np.floating | Decimal) else spelled


def is_gap(cell: str) -> bool:
    """Tells whether the cell is one of the usual ways to say that a value is missing."""
    return cell.casefold() in GAPS


def as_stored(codes: Sequence[float] | np.ndarray) -> np.ndarray:
    """Gives the numbers, and what a column of float32 makes of them."""
    return np.union1d(np.array(codes, float), np.array(codes, np.float32))


def are_limits(cells: Cells) -> np.ndarray:
    """Marks the cells such as <0.5, which say only that a value lies beyond a limit."""
    if isinstance(cells, Numbers | Parsed) or not _LIMIT("".join(cells)):
        return np.zeros(len(cells), bool)
    return np.array([bool(_LIMIT(cell)) for cell in cells])


def bare(cells: Sequence[str]) -> Sequence[str]:
    """Strips currency signs and the like. A limit of detection, such as <0.5, is that limit."""
    if not _ORNAMENTED("+".join(cells)):
        return cells
    known = {cell: _bare(cell) for cell in set(cells) if _ORNAMENTED(cell)}
    return [cell if isinstance(cell, Stored) else known.get(cell, cell) for cell in cells]


def _bare(cell: str) -> str:
    if _IS_NAME(cell):
        return _TRUTH.get(cell.casefold(), cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
        cell = re.sub(r"\d", lambda digit: str(int(digit[0])), cell)
    cell = _ORNAMENTS.sub("", cell).lstrip("<>=≤≥").strip()
    cell = f"-{cell[1:-1]}" if cell[:1] + cell[-1:] == "()" else cell
    cell = _TRAILING_MINUS.sub(r"-\1", cell)
    return "" if "\n" in cell or "\0" in cell else _TRUTH.get(cell.casefold(), cell)


def _plain(cells: Sequence[str], mark: str) -> Sequence[str]:
    """Writes cells with a decimal point and no thousands, and empties any that misfit the mark."""
    cells, fits, thousands = bare(cells), _FITS[mark], OTHER_MARK[mark]
    if mark == "." and "," not in "".join(cells):
        return cells
    return [
        cell
        if isinstance(cell, Stored) or ("," not in cell and "." not in cell[:-1])
        else cell.replace(thousands, "").replace(",", ".") * bool(fits(cell))
        for cell in cells
    ]


def values_of(cells: Sequence[str], mark: str) -> np.ndarray:
    """Reads cells as float64, with NaN for one that holds no number with this decimal mark."""
    return pandas.to_numeric(np.array(_plain(cells, mark), object), "coerce").astype(np.float64)


def any_values(cells: Sequence[str]) -> np.ndarray:
    """Reads each cell with whichever mark fits it. That tells numbers from words, and no more."""
    values = values_of(cells, ".")
    others = np.flatnonzero(np.isnan(values))
    if len(others) and re.search("[.,，．]", "".join(words(cells, others))):
        values[others] = values_of(words(cells, others), ",")
    return values


def are_mostly_numbers(cells: Sequence[str]) -> bool:
    """Tells whether at least half of the cells that are no gaps hold numbers."""
    filled = [cell for cell in cells if not is_gap(cell)]
    return bool(2 * np.isnan(any_values(filled)).sum() <= len(filled))


def last_place(cells: Sequence[str], mark: str) -> np.ndarray:
    """Gives what 1 in each cell's last decimal place is worth."""
    return np.array([0.1 ** len(cell.partition(".")[2]) for cell in _plain(cells, mark)])
