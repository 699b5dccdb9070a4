"""How rows of a table, or ready-made vectors, reach a network and come back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError, log, some_of, warn
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs, Row
from unbraid.data.records import Records
from unbraid.modalities.columns import MAX_LEVELS, Column, describe_columns, numbers_among
from unbraid.modalities.format import Format
from unbraid.readers.frames import of_array
from unbraid.readers.numbers import any_values, are_limits, is_gap

_MAX_FITTED_VALUES = 2**25
_BLOCK_VALUES = 2**22
_TELLING_GAPS = 3  # columns; a site tends to leave several unmeasured
FARTHEST = 10.0  # standard deviations: a wild value must not swamp the other columns


class TableFormat(Format):
    """The format of rows: numeric columns, binary ones, the flags of gaps, then one-hot blocks.

    `offered` are all the columns that came in training, so that an array can be read by position.
    In a matrix, as of genes, even small whole numbers are measurements.
    """

    kind: Literal["table"] = "table"
    columns: tuple[Column, ...]
    offered: tuple[str, ...]
    named: bool
    is_matrix: bool = False
    measured_columns: tuple[str, ...] = ()

    @classmethod
    def fit(cls, samples: Any, rows: np.ndarray) -> "TableFormat":
        """Judges each column from these rows, and checks all of them."""
        if isinstance(samples, Records) and not samples.sparse:
            records = samples
        elif isinstance(samples, Records):
            most = max(1000, _MAX_FITTED_VALUES // len(samples.table.columns))
            kept = np.arange(len(samples)) if len(samples) <= most else at_most(rows, most)
            records = Records(samples.table.taken(kept), samples.chosen)
            rows = np.flatnonzero(np.isin(kept, rows))
        else:
            rows = at_most(rows, max(1000, _MAX_FITTED_VALUES // samples.shape[1]))
            records = replace(of_array(samples[rows].astype(np.float64)), chosen=True)
            rows = np.arange(len(rows))
        columns, idle = describe_columns(records, rows)
        # Harmonising uses all rows, in which a column that is idle in these may vary.
        is_whole = isinstance(samples, Records) and len(records) == len(samples)
        measured = {c.name for c in columns if c.kind != "categorical"}
        measured.update(numbers_among(records, idle) if is_whole else idle)
        fitted = cls(
            columns=columns,
            offered=tuple(records.table.columns),
            named=isinstance(samples, Records),
            is_matrix=records.table.is_matrix,
            measured_columns=tuple(name for name in records.table.columns if name in measured),
        )
        fitted.check(samples)
        return fitted

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def of_numbers(self) -> list[Column]:
        """Gives the numeric columns, then the binary ones."""
        return [c for kind in ("numeric", "binary") for c in self.columns if c.kind == kind]

    @property
    def of_levels(self) -> list[Column]:
        """Gives the categorical columns."""
        return [column for column in self.columns if column.kind == "categorical"]

    @property
    def continuous(self) -> int:
        """Counts the numeric columns."""
        return sum(column.kind == "numeric" for column in self.columns)

    @property
    def flagged(self) -> list[int]:
        """Gives the places in `of_numbers` of the columns that had gaps in training."""
        return [place for place, column in enumerate(self.of_numbers) if column.gaps]

    @property
    def shape(self) -> tuple[int, ...]:
        levels = sum(len(column.levels) for column in self.of_levels)
        return (len(self.of_numbers) + len(self.flagged) + levels,)

    @property
    def gap_columns(self) -> np.ndarray:
        return len(self.of_numbers) + np.arange(len(self.flagged))

    def clustered(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the numbers, and then which are missing. Any categories would make groups."""
        yield vectors[:, : self.continuous]
        if len(gaps := self.gap_columns) >= _TELLING_GAPS:
            yield vectors * np.isin(np.arange(vectors.shape[1]), gaps)

    @property
    def parts(self) -> dict[str, Any]:
        parts, gaps = defaultdict(list), set(self.gap_columns.tolist())
        for place, (column, name) in enumerate(self.vector_names):
            parts[name if place in gaps else column].append(place)
        return parts

    @property
    def vector_names(self) -> list[tuple[str, str]]:
        """Gives the column that each place in a vector comes from, and a name for the place."""
        numeric = [column.name for column in self.of_numbers]
        names = [(name, name) for name in numeric]
        names += [(numeric[n], f"whether {numeric[n]} is missing") for n in self.flagged]
        return names + [(c.name, f"{c.name}={one}") for c in self.of_levels for one in c.levels]

    @property
    def measured(self) -> tuple[str, ...]:
        return self.measured_columns

    @property
    def limits(self) -> np.ndarray:
        known = {
            column.name: (column.low, column.high, not column.decimals) for column in self.columns
        }
        return np.array([known.get(name, (np.nan, np.nan, False)) for name in self.measured]).T

    def measurements(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        names, samples = self.source_names(samples), self._matched(samples)[0]
        if not isinstance(samples, Records):
            return samples[rows][:, self.source_places(samples)].astype(np.float64)
        marks = {column.name: column.mark for column in self.columns}
        pairs = zip(names, self.measured, strict=True)
        x = samples.matrix(tuple((name, marks.get(ours)) for name, ours in pairs if name))(rows)
        if not all(names):
            x, found = np.full((len(rows), len(names)), np.nan), x
            x[:, list(map(bool, names))] = found
        for values, name in zip(x.T, names, strict=True):
            if isinstance(cells := samples.table.columns.get(name), list):
                values[are_limits(cells)[rows]] = np.nan
        return x

    def source_names(self, samples: Any) -> list[str]:
        samples, names = self._matched(samples)
        find = samples.table.find if isinstance(samples, Records) else str
        return [names.get(name) or find(name) or "" for name in self.measured]

    def source_places(self, array: np.ndarray) -> list[int]:
        place = {name: number for number, name in enumerate(self.offered)}
        return [place[name] for name in self.measured]

    def check(self, samples: Any) -> None:
        samples, names = self._matched(samples)
        numeric, start = self.of_numbers, samples.table.start if isinstance(samples, Records) else 0
        size, numbers = max(1, _BLOCK_VALUES // self.shape[0]), self._numbers(samples, names)
        for first in range(0, len(samples), size):
            rows = np.arange(first, min(first + size, len(samples)))
            values = numbers(rows)
            for row, place in np.argwhere(np.abs(values) > np.finfo(np.float32).max)[:1]:
                raise UnbraidError(
                    f"Row {start + rows[row]}, counting from 0, holds {values[row, place]} in the "
                    f"column {numeric[place].name!r}. Replace it with a finite value, or leave it "
                    "empty."
                )
            if not start + first:
                self._check_values(values)
        if isinstance(samples, Records):
            self._check_words(samples, names)

    def _check_values(self, values: np.ndarray) -> None:
        numeric = self.of_numbers
        for row, place in np.argwhere(np.isnan(values))[:1]:
            first = f"row {row}, column {numeric[place].name!r}"
            log.info(f"The first missing number is in {first}")
        low, high = (np.array([getattr(c, end) for c in numeric]) for end in ("low", "high"))
        margin = 0.05 * (high - low)
        outside = ((values < low - margin) | (values > high + margin)).mean(0) > 0.5
        if len(values) >= 10 and outside.any():
            warn(
                f"Most values of {some_of(numeric[n].name for n in np.flatnonzero(outside))} lie "
                "outside the range seen in training. Check that the units are the same."
            )

    def _check_words(self, records: Records, names: dict[str, str]) -> None:
        for column in self.columns:
            name = names[column.name]
            if not (column.levels or isinstance(records.table.columns[name], list)):
                continue
            if column.levels:
                cells = set(records.words(name, np.arange(len(records))))
                known = {level.casefold() for level in column.levels} | {""}
                odd = sorted(cell for cell in cells if cell.casefold() not in known)
                odd, what = odd * (len(column.levels) < MAX_LEVELS), "unseen in training"
            else:
                cells = set(records.words(name, np.flatnonzero(np.isnan(records.numbers(name)))))
                odd, what = sorted(cell for cell in cells if not is_gap(cell)), "no number"
                # A number with the wrong decimal mark was named when it was read.
                odd = list(compress(odd, np.isnan(any_values(odd)))) if odd else odd
            if odd:
                warn(f"In the column {name!r}, {some_of(odd)} is {what}, and counts as missing.")

    def _matched(self, samples: Any) -> tuple[Any, dict[str, str]]:
        """Gives the samples, and the name there of each of our columns."""
        names = {column.name: column.name for column in self.columns}
        if isinstance(samples, Records):
            offered = list(samples.table.columns)
            by_place = not self.named or offered == [f"x{n}" for n in range(len(offered))]
            if by_place and len(offered) == len(self.offered) and not names.keys() <= set(offered):
                return samples, dict(zip(self.offered, offered, strict=True))
            found = {name: samples.table.find(name) for name in names}
            if lacking := [name for name, match in found.items() if match is None]:
                remedy = "Add it, even empty, or check that the header was found"
                if len(lacking) == len(names) > 1:
                    remedy = (
                        "Check that the header was found, and that the features are not the rows"
                    )
                raise UnbraidError(
                    f"The table lacks the column {some_of(lacking)}, which the model was trained "
                    f"on, and has {some_of(offered, 3)}. {remedy}."
                )
            return samples, {name: match or name for name, match in found.items()}
        shape: tuple[int, ...] = getattr(samples, "shape", ())
        if len(shape) != 2:
            raise UnbraidError(
                f"This model takes a table with the columns {some_of(self.offered)}. Give one, or "
                "an array (N, D)."
            )
        if shape[1] != len(self.offered):
            raise UnbraidError(
                f"X has {shape[1]} features, but Disentangler is expecting {len(self.offered)} "
                "features as input. Give the columns of training, in their order."
            )
        if self.of_levels:
            return of_array(samples[np.arange(len(samples))], self.offered), names
        return samples, names

    def _numbers(self, samples: Any, names: dict[str, str]) -> Callable[[np.ndarray], np.ndarray]:
        """Gives what reads some rows' numbers. All the work for each column is done here."""
        if isinstance(samples, Records):
            marks = tuple((names[column.name], column.mark) for column in self.of_numbers)
            return samples.matrix(marks)
        place = {name: number for number, name in enumerate(self.offered)}
        places = np.array([place[column.name] for column in self.of_numbers], np.int64)
        return lambda rows: samples[rows][:, places].astype(np.float64)

    def scales(self) -> tuple[np.ndarray, ...]:
        """Gives the centre, spread and knee of each column of numbers."""
        scales = [(column.centre, column.spread, column.knee) for column in self.of_numbers]
        return tuple(np.array(scales).reshape(-1, 3).T.copy())

    def inputs(self, samples: Any) -> Inputs:
        samples, names = self._matched(samples)
        (centre, spread, knee), flagged = self.scales(), self.flagged
        bent, numbers, of_levels = knee > 0, self._numbers(samples, names), self.of_levels
        lookups = [
            {level.casefold(): n for n, level in enumerate(column.levels)}
            | {level: n for n, level in enumerate(column.levels)}
            for column in of_levels
        ]

        def take(rows: np.ndarray) -> np.ndarray:
            values = numbers(rows)
            values[:, bent] = np.arcsinh(values[:, bent] / knee[bent])
            gaps = np.isnan(values)
            standard = np.where(gaps, 0, (values - centre) / spread).clip(-FARTHEST, FARTHEST)
            parts = [standard, gaps[:, flagged]]
            for column, lookup in zip(of_levels, lookups, strict=True):
                cells = samples.words(names[column.name], rows)
                found = [lookup.get(cell, lookup.get(cell.casefold(), -1)) for cell in cells]
                parts.append(np.array(found)[:, None] == np.arange(len(column.levels)))
            return np.concatenate(parts, 1, dtype=np.float32)

        return Inputs(take, lambda rows: self.shown(take(rows), real=True))

    def shown(self, x: np.ndarray, real: bool = False) -> list[Row]:
        """Gives rows in the original units. Decoded rows have every number filled in."""
        numeric, flagged, array = self.of_numbers, self.flagged, x.astype(float)
        centre, spread, knee = self.scales()
        values = array[:, : len(numeric)].copy()
        values[:, self.continuous :] = values[:, self.continuous :].round()
        values = values * spread + centre
        values[:, knee > 0] = np.sinh(values[:, knee > 0].clip(-50, 50)) * knee[knee > 0]
        start = len(numeric) + len(flagged)
        if real:
            gaps = array[:, len(numeric) : start]
            values[:, flagged] = np.where(gaps, np.nan, values[:, flagged])
        cells: dict[str, Sequence[Any]] = {
            c.name: (part if real else part.clip(c.low, c.high)).round(c.decimals).tolist()
            for c, part in zip(numeric, values.T, strict=True)
        }
        for column in self.of_levels:
            block, start = array[:, start : start + len(column.levels)], start + len(column.levels)
            cells[column.name] = [column.levels[row.argmax()] if row.any() else "" for row in block]
        return [{c.name: cells[c.name][row] for c in self.columns} for row in range(len(x))]

    def restore(self, rows: Sequence[Any]) -> Any:
        """Gives a DataFrame, or for a model of arrays an array with NaN in the columns left out."""
        frame = pandas.DataFrame(rows)
        return frame if self.named else frame.reindex(columns=self.offered).to_numpy(np.float64)
