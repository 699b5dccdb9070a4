"""Samples as they were read, with whatever is known about them."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import PurePath
from typing import Any, Literal, Protocol

import numpy as np

from unbraid.core.arguments import either
from unbraid.core.errors import UnbraidError, some_of

MISSING = -1
ONE_MODEL_EACH = (
    "A sample can have only one class, so train one model for each finding, with a label that says "
    "whether the sample has it."
)
ValueType = Literal["text", "integer", "real", "boolean"]
_VALUE_TYPES: dict[str, ValueType] = {"i": "integer", "u": "integer", "f": "real", "b": "boolean"}


class Samples(Protocol):
    """A container of pictures or other samples. An array of row numbers picks some of them.

    Samples that are no numbers also need `content(row) -> bytes`, by which they are recognised.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, rows: np.ndarray, /) -> Any: ...


class Part(IntEnum):
    """The part in which the data's own split puts a sample."""

    TRAIN = 0
    VALIDATION = 1
    TEST = 2


PART_NAMES = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


@dataclass(frozen=True)
class Categories:
    """A column of labels or styles: `names[numbers[i]]` is row i's, as the user spelled it.

    `value_type` is what the values were before they were spelled. Where a name joins several
    columns' values, `parts` has those.
    """

    numbers: np.ndarray
    names: tuple[str, ...]
    value_type: ValueType = "text"
    parts: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Categories":
        """Numbers the values. None, NaN and "" are missing. All-numeric names sort as numbers."""
        values = list(values)
        spelled, types = values, set(map(type, values))
        if types != {str}:
            spelled = list(map(spelling, values))
            types = {type(value) for value, name in zip(values, spelled, strict=True) if name}
        kinds = {_VALUE_TYPES.get(np.dtype(kind).kind, "text") for kind in types}
        names = sorted(set(spelled) - {""})
        with suppress(ValueError):
            names = sorted(names, key=float)
        number = {name: index for index, name in enumerate(names)} | {"": MISSING}
        numbers = np.fromiter(map(number.__getitem__, spelled), np.int64, len(spelled))
        return cls(numbers, tuple(names), kinds.pop() if len(kinds) == 1 else "text")

    @classmethod
    def combined(cls, columns: Sequence[Iterable[Any]]) -> "Categories":
        """Names each combination of several columns' values, such as "north / scanner 2"."""
        if len(columns) == 1:
            return replace(cls.of(columns[0]), value_type="text")
        rows = [tuple(map(spelling, row)) for row in zip(*columns, strict=True)]
        names = {row: " / ".join(row) if any(row) else "" for row in dict.fromkeys(rows)}
        parts = {name: row for row, name in names.items() if name}
        return replace(cls.of(map(names.__getitem__, rows)), parts=parts)

    def __getitem__(self, rows: np.ndarray) -> "Categories":
        return replace(self, numbers=self.numbers[rows])

    @property
    def counts(self) -> np.ndarray:
        """Counts the rows that have each name."""
        return np.bincount(self.numbers[self.numbers != MISSING], minlength=len(self.names))

    @property
    def present(self) -> tuple[str, ...]:
        """Gives the names that some row has."""
        return tuple(name for name, count in zip(self.names, self.counts, strict=True) if count)

    @property
    def parts_of_names(self) -> tuple[tuple[str, ...], ...]:
        """Gives the values that each name joins, or the name alone."""
        return tuple(self.parts.get(name, (name,)) for name in self.names)

    @property
    def are_ids(self) -> bool:
        """Tells whether nearly every row has a name of its own."""
        counts = self.counts
        return bool(counts.sum() >= 10 and (counts == 1).sum() > 0.9 * counts.sum())

    def require_repeats(self, called: str) -> None:
        """Refuses sites that are ids."""
        if self.are_ids:
            raise UnbraidError(
                f"{called} has {len(self.present):,} values in {self.counts.sum():,} rows, so it "
                "is an id and no site. Give what many samples share, such as their scanner. An id "
                f"goes with {either('--id or --subject', '--subject')}."
            )

    def matched_to(self, names: Sequence[str]) -> "Categories":
        """Numbers the same rows by another list of names. Names that it lacks become missing."""
        number = {name: index for index, name in enumerate(names)}
        loosely = {_loosely(name): index for name, index in number.items()}
        found = (number.get(n, loosely.get(_loosely(n), MISSING)) for n in self.names)
        lookup = np.array([*found, MISSING])
        return replace(self, numbers=lookup[self.numbers], names=tuple(names))

    def values(self) -> np.ndarray:
        """Gives the names, in the type that they were given in."""
        return typed(self.names, self.value_type)

    def spelled(self) -> np.ndarray:
        """Gives each row's name, or empty text where it is missing."""
        return np.array([*self.names, ""])[self.numbers]


def plain_name(name: str) -> str:
    """Drops case, spaces and a final stop. In handwriting, "a" and "A" stay two classes."""
    plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
    return plain if len(plain) > 1 else name


def spelled_alike(names: Iterable[str]) -> list[str]:
    """Finds the names that look like one name typed in several ways."""
    alike = defaultdict(list)
    for name in names:
        alike[plain_name(name)].append(name)
    return [name for some in alike.values() if len(some) > 1 for name in some]


def _loosely(name: str) -> str:
    """Evens out a name: one file writes 1.0 where another writes 1, and macOS parts accents."""
    return unicodedata.normalize("NFC", name).removesuffix(".0")


def typed(names: Sequence[str], value_type: ValueType) -> np.ndarray:
    """Gives the values that were spelled as these names."""
    if value_type == "boolean":
        return np.array(names) == "True"
    dtypes = {"text": str, "integer": np.int64, "real": np.float64}
    return np.array(names).astype(dtypes[value_type])


def spelling(value: Any) -> str:
    """Spells a label: empty when it is missing, and 3.0 as "3", since files drop that point."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, np.datetime64 | np.timedelta64) and np.isnat(value):
        return ""
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def as_codes(values: np.ndarray) -> np.ndarray:
    """Spells numbers as text, so that each is a level of its own."""
    return np.array([spelling(value) for value in values.tolist()])


@dataclass(frozen=True)
class Factors:
    """The true generative factors: `values` is (N, K)."""

    values: np.ndarray
    names: tuple[str, ...]

    def __getitem__(self, rows: np.ndarray) -> "Factors":
        return Factors(self.values[rows], self.names)


@dataclass(frozen=True)
class Pairs:
    """A list of pairs: (P, 2) `rows`, and if known, (P,) `changes`, how many factors differ."""

    rows: np.ndarray
    changes: np.ndarray | None = None
    from_sequences: bool = False

    def within(self, rows: np.ndarray) -> "Pairs":
        """Keeps the pairs whose members are both among these rows."""
        kept = np.isin(self.rows, rows).all(1)
        changes = None if self.changes is None else self.changes[kept]
        return replace(self, rows=self.rows[kept], changes=changes)


@dataclass(frozen=True)
class Dataset:
    """A set of samples, with what is known about them. Everything but `samples` is optional.

    Attributes:
        ids: relative paths, or an id column's cells. Without them a row's id is its number.
        parts: the data's own split, a `Part` for each row.
        included: which rows may be used, where some were left out.
        columns: its columns for "input", "label", "style", "subject", "target",
            "covariates", "order", "id" and "split".
        unused: the table's other columns that are no inputs, by the reason.
        warnings: what reading and preparing it has warned of, for the report to repeat.
        first_id: the id of row 0, where this is one block of a longer table.
        duplicate_of: for each row, the first of its repeats. A split keeps them together.
        subjects: the patient or unit that each row belongs to. A split keeps those together too.
        has_sites: the user gave the styles as sites, for training to use.
        leak: why scores on this data may be too good, for the report to repeat.
        targets: a number to predict, or NaN. The labels are then its ranges.
        covariates: by name, real variation to keep: numbers with NaN for gaps, or text.
        order: each row's place in its site's run, or NaN.
        missing_codes: the values that the user said stand for a missing one, and are gaps here.
        restyle: for generated data, the same samples in the styles given for each row.
    """

    samples: Samples
    source: str = "arrays"
    ids: Sequence[str] | None = None
    labels: Categories | None = None
    styles: Categories | None = None
    factors: Factors | None = None
    pairs: Pairs | None = None
    parts: np.ndarray | None = None
    included: np.ndarray | None = None
    restyle: Callable[[np.ndarray], Samples] | None = None
    columns: dict[str, str] = field(default_factory=dict)
    first_id: int = 0
    duplicate_of: np.ndarray | None = None
    subjects: Categories | None = None
    has_sites: bool = False
    leak: str = ""
    targets: np.ndarray | None = None
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    order: np.ndarray | None = None
    missing_codes: tuple[str, ...] = ()
    unused: dict[str, list[str]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def rows(self) -> np.ndarray:
        """Gives the rows that may be used."""
        return np.arange(len(self)) if self.included is None else np.flatnonzero(self.included)

    def without(self, unwanted: np.ndarray) -> "Dataset":
        """Leaves out the rows that a mask marks. No sample is copied and no id changes."""
        kept = ~unwanted if self.included is None else self.included & ~unwanted
        return replace(self, included=kept)

    def only(self, rows: np.ndarray) -> "Dataset":
        """Leaves out all but these rows."""
        return self.without(~np.isin(np.arange(len(self)), rows))

    def require_sites(self) -> None:
        """Refuses data in which some samples have a site, and others none."""
        if self.styles and len(lacking := self.rows[self.styles.numbers[self.rows] == MISSING]):
            raise UnbraidError(
                f"{len(lacking):,} of the samples have no site: "
                f"{some_of(self.ids_of(lacking), 3)}. Give them one, or remove them. If NA names a "
                "site, train with --not-missing NA."
            )

    def warned(self, warnings: Iterable[str]) -> "Dataset":
        """Gives the data set with these warnings added to its own."""
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *warnings))))

    @property
    def told_warnings(self) -> tuple[str, ...]:
        """Gives its warnings for a page that may be shared, without the source's folders."""
        name = PurePath(self.source).name or self.source
        return tuple(warning.replace(self.source, name) for warning in self.warnings)

    def ids_of(self, rows: np.ndarray) -> np.ndarray:
        """Gives what output files call these rows."""
        if self.ids is None:
            return rows + self.first_id
        return np.array([self.ids[row] for row in rows])
