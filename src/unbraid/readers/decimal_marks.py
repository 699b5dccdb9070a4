"""Choosing one decimal mark for each column. Only the likes of 1,234 and 1.234 fit both."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.data.cells import Cells, Numbers, Parsed
from unbraid.readers import numbers
from unbraid.readers.numbers import MARKS, OTHER_MARK, SPELLINGS, Stored, are_mostly_numbers

_AMBIGUOUS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_EITHER = re.compile(f"^{_AMBIGUOUS}$", re.MULTILINE)
_ONLY = {mark: re.compile(f"(?m)^(?!{_AMBIGUOUS}$){SPELLINGS[mark]}$") for mark in MARKS}
_Shown = dict[str, list[str]]  # for each mark, the cells that fit no other
_CALLED = {".": "point", ",": "comma"}
_USUAL_MARKS = {";": ",", ",": "."}  # by the separator
_SEARCHED = 2000
_FEW = 0.1  # so small a share of a column's cells may be slips, and says little of the others


class NumberReader:
    """A reader of the numbers in one file's columns, which may come in several blocks.

    A column's mark is `decimal` if that is given. Otherwise it is the one that the column's cells
    show, then that of the other columns, then training's. Failing those, a point is a decimal
    point, and so is a comma between semicolons. In a column of words, 1,5 may be a list or a code,
    and its mark is no concern.
    """

    def __init__(self, separator: str = "", decimal: str | None = None) -> None:
        self.separator, self._decimal = separator, decimal
        self._warned = False
        self._marks: dict[str, str] = {}  # of the columns that have been read
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._showing: dict[str, set[str]] = {mark: set() for mark in MARKS}
        self._uncounted: dict[str, Parsed] = {}
        self._unsearched: Iterator[tuple[str, Sequence[str]]] = iter(())

    def learn(self, table: Mapping[str, Cells]) -> None:
        """Notes the mark that each column of numbers shows at the start of the file."""
        for name, cells in table.items():
            if isinstance(cells, list):
                self._search(name, cells)
        # These can show only a point, which seldom needs showing.
        self._unsearched = ((n, c) for n, c in table.items() if type(c) is Parsed and c.has_point)

    def _search(self, name: str, cells: Sequence[str]) -> None:
        text = _text(few := cells[:_SEARCHED])
        shown = [mark for mark in MARKS if _may_show(mark, text) and _ONLY[mark].search(text)]
        common = text.count(",") + text.count(".") > _FEW * len(few)
        if len(shown) == 1 and common and are_mostly_numbers(few[:20]):
            self._showing[shown[0]].add(name)

    def mark_of(self, name: str) -> str | None:
        """Gives the mark of a column that has been read, where anything speaks for one."""
        return self._decimal or self._marks.get(name) or self._of_other_columns(name)

    def read(self, name: str, cells: Cells, trained_mark: str | None = None) -> np.ndarray:
        """Reads a column as float64, with NaN for a cell that holds no number."""
        if isinstance(cells, Numbers):
            return np.array(cells, np.float64)
        mark = self._decimal or self._marks.get(name)
        if isinstance(cells, Parsed):
            commas = self.separator == ";" or self._showing[","] or trained_mark == ","
            if not cells.has_point:
                return cells.values.copy()
            if mark == "." or not (mark or commas):
                self._marks[name], self._uncounted[name] = ".", cells
                return cells.values.copy()
        if earlier := self._uncounted.pop(name, None):
            self._counts[name]["."] += len(_ONLY["."].findall(_text(list(earlier))))
        text = _text(cells := list(cells))
        if mark != "," and not _may_show(",", text) and _ONLY["."].search(text):  # the usual case
            self._marks[name] = "."
            self._counts[name]["."] += text.count(".")
            return numbers.values_of(cells, ".")
        shown = {mark: _ONLY[mark].findall(text) if _may_show(mark, text) else [] for mark in MARKS}
        self._counts[name].update({mark: len(found) for mark, found in shown.items()})
        mark = mark or self._chosen(name, cells, text, shown, trained_mark)
        if mark:
            self._marks[name] = mark
            if (strays := shown[OTHER_MARK[mark]]) and are_mostly_numbers(cells):
                self._check_strays(name, mark, strays)
        return numbers.values_of(cells, mark or ".")

    def _of_other_columns(self, name: str) -> str | None:
        while len(self._showing["."]) < 2 and (column := next(self._unsearched, None)):
            self._search(*column)
        marks = [mark for mark, names in self._showing.items() if len(names) > (name in names)]
        # Where commas part the cells, the decimal mark is seldom one, and "1,2" may be a list.
        return marks[0] if len(marks) == 1 and marks != [self.separator] else None

    def _chosen(
        self, name: str, cells: Sequence[str], text: str, shown: _Shown, trained: str | None
    ) -> str | None:
        own = max(MARKS, key=lambda mark: len(shown[mark])) if any(shown.values()) else None
        if not (ambiguous := _EITHER.findall(text)):
            return own
        usual = _USUAL_MARKS.get(self.separator)
        # Training's file may have been written by another program.
        outside = self._of_other_columns(name) or (trained if usual in (None, trained) else None)
        if own:
            # These would grow a thousandfold, so a slip in one cell must not decide it.
            grouped = [cell for cell in ambiguous if own not in cell]
            enough = len(shown[own]) >= _FEW * len(grouped) and (outside or usual or own) == own
            proven = outside == own or any(OTHER_MARK[own] in cell for cell in shown[own])
            if grouped and not (enough or proven) and are_mostly_numbers(cells):
                raise _in_doubt(name, grouped[0], f", since {shown[own][0]} is there too")
            return own
        with_comma = [cell for cell in ambiguous if "," in cell]
        if not outside and with_comma and re.search("[$£]", "".join(cells)):
            return "."
        if not outside and with_comma and (usual != "," or len(with_comma) < len(ambiguous)):
            if are_mostly_numbers(cells):
                raise _in_doubt(name, with_comma[0])
            return None
        mark = outside or ("," if with_comma else ".")
        as_thousands = next((cell for cell in ambiguous if mark not in cell), None)
        if mark != usual and (as_thousands or (usual == "," and not outside)) and not self._warned:
            cell, self._warned = as_thousands or ambiguous[0], True
            warn(
                f"In the column {name!r} and any like it, {cell} is read as "
                f"{numbers.values_of([cell], mark)[0]:g}: the decimal mark is taken to be a "
                f"{_CALLED[mark]}. If that is wrong, pass --decimal {OTHER_MARK[mark]!r}, or save "
                "the file with one mark throughout."
            )
        return mark

    def _check_strays(self, name: str, mark: str, strays: list[str]) -> None:
        counts, other = self._counts[name], OTHER_MARK[mark]
        said = f"The column {name!r} holds {some_of(dict.fromkeys(strays), 3)}"
        if self._decimal and counts[other] > counts[mark]:
            raise UnbraidError(
                f"{said}, with a decimal {_CALLED[other]}, but --decimal is {mark!r}. Change that, "
                "or leave it out."
            )
        if not self._decimal and counts[other] > _FEW * counts.total():
            raise UnbraidError(
                f"{said}, with a decimal {_CALLED[other]}, beside numbers with a decimal "
                f"{_CALLED[mark]}. Write them all with one mark, or name it with --decimal, which "
                "makes the others count as missing."
            )
        warn(
            f"{said}, though its decimal mark is a {_CALLED[mark]}. Such cells count as missing "
            "until you mend them."
        )


def _text(cells: Sequence[str]) -> str:
    """Puts each cell on a line, so that one search covers the column."""
    if Stored in set(map(type, cells)):
        cells = [cell for cell in cells if not isinstance(cell, Stored)]
    return "\n".join(numbers.bare(cells))


def _may_show(mark: str, text: str) -> bool:
    """Quickly rules a mark out, since most columns show only one. 1.234.567 shows a comma."""
    thousands = re.escape(OTHER_MARK[mark])
    return mark in text or bool(re.search(rf"{thousands}\d+{thousands}", text))


def _in_doubt(name: str, cell: str, why: str = "") -> UnbraidError:
    return UnbraidError(
        f"In the column {name!r}, {cell} may mean {re.sub('[.,]', '', cell)} or "
        f"{cell.replace(',', '.')}{why}. Name the decimal mark with --decimal '.' or --decimal ','."
    )
