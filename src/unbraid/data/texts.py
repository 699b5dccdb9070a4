"""Samples that are texts."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unbraid.core.errors import UnbraidError, log, warn
from unbraid.data.dataset import Dataset, spelling


@dataclass(frozen=True)
class Texts:
    """A set of texts, with one string for each sample."""

    texts: tuple[str, ...]

    @classmethod
    def of(cls, values: Iterable[object]) -> "Texts":
        """Makes texts whose line ends and accents take one form, whichever program saved them."""
        spelled = (spelling(value).encode("utf-8", "replace").decode() for value in values)
        ended = (text.replace("\r\n", "\n").replace("\r", "\n").strip() for text in spelled)
        return cls(tuple(unicodedata.normalize("NFC", text) for text in ended))

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: np.ndarray) -> list[str]:
        return [self.texts[row] for row in rows]

    def content(self, row: int) -> bytes:
        """Gives the bytes that the data's fingerprint takes from one sample."""
        return ascii(self[np.array([row])]).encode()

    def duplicate_of(self) -> np.ndarray:
        """Gives for each text the first row that says the same."""
        first: dict[str, int] = {}
        return np.array([first.setdefault(gist(text), row) for row, text in enumerate(self.texts)])


def gist(text: str) -> str:
    """Gives what repeats of a text have in common: all but letter case and spacing."""
    return " ".join(text.casefold().split())


def with_usable_texts(dataset: Dataset) -> Dataset:
    """Leaves out empty texts, and notes which texts are repeats."""
    texts: Any = dataset.samples
    empty = np.array([not text for text in texts.texts])
    if empty[dataset.rows].all():
        raise UnbraidError(
            f"Every text in {dataset.source} is empty. Name the column with --input."
        )
    if count := int(empty[dataset.rows].sum()):
        warn(f"Left out {count:,} of the texts, which are empty.")
        dataset = dataset.without(empty)
    duplicate_of = texts.duplicate_of()
    if repeats := len(dataset.rows) - len(set(duplicate_of[dataset.rows])):
        log.info(f"{repeats:,} texts repeat another, and stay on its side of the split")
    return replace(dataset, duplicate_of=duplicate_of)
