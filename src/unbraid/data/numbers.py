"""Numbers as spreadsheets write them: 1.5, 1,5, 1 234,5, $1,234.50, 12%, (3)."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import spelling

# A column: text as it was spelled, or numbers where the source stores them as such.
Cells = Sequence[str] | np.ndarray
GAPS = frozenset(
    ("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".", "<na>")
    + ("missing", "unknown", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "\\n")
)
_ORNAMENTS = re.compile(r"[$€£¥%]|(?<=\d)[\s'’](?=\d{3}(?!\d))")
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_POINT = re.compile(r"[-+]?(\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?|\d*\.\d+(e[-+]?\d+)?)", re.I)
_WITH_COMMA = re.compile(r"[-+]?(\d{1,3}(\.\d{3})+(,\d*)?|\d*,\d+(e[-+]?\d+)?)", re.I)
_TRUTH = {"false": 0.0, "true": 1.0}
_SEARCHED = 2000


def words(cells: Cells) -> Sequence[str]:
    return [spelling(cell) for cell in cells] if isinstance(cells, np.ndarray) else cells


def is_gap(cell: str) -> bool:
    return cell.casefold() in GAPS


class NumberReader:
    """Reads the columns of one file. Only 1,234 and 1.234 can be read in two ways.

    They follow the other numbers of their column, then of the file, then of training, and
    between semicolons a comma is a decimal mark.
    """

    def __init__(self, separator: str = "") -> None:
        self._separator, self._marks = separator, dict[str, str]()
        self._usual = "," if separator == ";" else None

    def learn(self, table: Mapping[str, Cells]) -> None:
        for name, cells in table.items():
            if name not in self._marks and not isinstance(cells, np.ndarray):
                marks = (_mark(_bare(cell)) for cell in cells[:_SEARCHED] if len(cell) < 40)
                if mark := next(filter(None, marks), None):
                    self._marks[name] = mark

    def mark_of(self, name: str) -> str | None:
        marks = set(self._marks.values())
        # Where commas part the cells, the decimal mark is seldom one, and "1,2" may be a list.
        shared = marks.pop() if len(marks) == 1 and marks != {self._separator} else None
        return self._marks.get(name) or shared

    def read(self, name: str, cells: Cells, trained_mark: str | None = None) -> np.ndarray:
        """Float64, with NaN for a cell that holds no number."""
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        mark = self.mark_of(name) or trained_mark
        if mark != "," and "_" not in "".join(cells):  # float() takes 1_2 for 12
            try:
                return np.array([cell or "nan" for cell in cells], np.float64)
            except ValueError:
                pass
        known = {cell: self._number(cell, mark, name) for cell in dict.fromkeys(cells)}
        return np.array([known[cell] for cell in cells], np.float64)

    def _number(self, spelled: str, mark: str | None, name: str) -> float:
        if not _EITHER.fullmatch(cell := _bare(spelled)):
            mark = _mark(cell)
        elif not (mark := mark or ("." if set(spelled) & set(".$£") else self._usual)):
            raise UnbraidError(
                f"In the column {name!r}, {cell} may mean {cell.replace(',', '')} or "
                f"{cell.replace(',', '.')}. Save the numbers without thousands separators, and "
                "with a decimal point."
            )
        if mark:
            cell = cell.replace("." if mark == "," else ",", "").replace(",", ".")
        return float(cell) if _PLAIN.fullmatch(cell) else _TRUTH.get(cell.casefold(), np.nan)


def _bare(cell: str) -> str:
    """A value beyond a limit of detection, such as <0.5, is read as that limit."""
    cell = (
        _ORNAMENTS.sub("", unicodedata.normalize("NFKC", cell))
        .lstrip("<>=≤≥")
        .strip()
        .replace("−", "-")
    )
    return f"-{cell[1:-1]}" if cell[:1] + cell[-1:] == "()" else cell


def _mark(cell: str) -> str | None:
    """The decimal mark, where this cell settles it."""
    if _EITHER.fullmatch(cell):
        return None
    return "." if _WITH_POINT.fullmatch(cell) else "," if _WITH_COMMA.fullmatch(cell) else None
