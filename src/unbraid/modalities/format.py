"""The preprocessing that training fixes and a run keeps, and the data that has been through it."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.core.settings import Settings
from unbraid.data.dataset import MISSING, Dataset
from unbraid.data.inputs import Inputs, Rendered
from unbraid.splits.splits import Split

if TYPE_CHECKING:
    from torch import Tensor


class Format(Settings):
    """How samples reach a network and come back. Its fields are saved in the run's data.json."""

    kind: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Of one sample, as the network takes it."""

    @property
    def vector_width(self) -> int:
        """Of one sample as a vector, which for a sequence is the mean over its steps."""
        return self.shape[0]

    @property
    def signal_columns(self) -> np.ndarray:
        """The places in that vector from which a selected classifier may predict."""
        return np.delete(np.arange(self.vector_width), self.gap_columns)

    @property
    def gap_columns(self) -> np.ndarray:
        """The places that only say whether a value was missing."""
        return np.arange(0)

    def clustered(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        """Where no styles are given, groups are sought in each of these until some are found."""
        yield vectors

    @property
    def parts(self) -> dict[str, Any]:
        """An index into one sample for each part of it that a person could name."""
        return {}

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that a table must have."""
        return ()

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns of numbers, which harmonising may change."""
        return ()

    @property
    def limits(self) -> np.ndarray:
        """(3, measured) training's least and most values, and 1 where they were whole."""
        return np.zeros((3, 0))

    def measurements(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        """(rows, measured) float64 in the samples' own units, with NaN for gaps and limits."""
        return np.zeros((len(rows), 0))

    def source_names(self, samples: Any) -> list[str]:
        """What these samples call each measured column, or nothing where they lack it."""
        return []

    def source_places(self, array: np.ndarray) -> list[int]:
        """Where an array (N, D) has each measured column."""
        return []

    @property
    def picture_channels(self) -> int:
        """How many channels a shown sample has, or 0 if it is no picture."""
        return 0

    def changed_file(self, files: Any, row: int, change: "Tensor") -> bytes:
        """A picture's file plus a (C, H, W) change, of any size, on the network's scale."""
        raise NotImplementedError

    def changed(self, array: np.ndarray, change: "Tensor") -> np.ndarray:
        """An array of pictures plus a (B, C, H, W) change, of any size, on the network's scale."""
        raise NotImplementedError

    @abstractmethod
    def check(self, samples: Any) -> None:
        """Refuses new samples that the model cannot take, and warns of doubtful ones."""

    @abstractmethod
    def inputs(self, samples: Any) -> Inputs:
        """The samples, ready to be converted a few at a time."""

    @abstractmethod
    def shown(self, x: np.ndarray) -> Sequence[Rendered]:
        """A batch in the network's form, as samples that a person can look at."""

    def restore(self, shown: Sequence[Any]) -> Any:
        """Those samples, in the form in which a Python caller gave the training data."""
        return np.array(shown, object)


F = TypeVar("F", bound=Format)


@dataclass(frozen=True)
class TrainingData(Generic[F]):
    """A data set with its split, and the format and the classes of its training rows."""

    dataset: Dataset
    split: Split
    format: F
    inputs: Inputs
    classes: tuple[str, ...]

    def labelled(self, most: int = sys.maxsize, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Gives up to `most` labelled training rows, and the place of each label in `classes`."""
        assert self.dataset.labels is not None
        labels = self.dataset.labels.matched_to(self.classes).numbers[self.split.train]
        places = at_most(np.flatnonzero(labels != MISSING), most, seed)
        return self.split.train[places], labels[places]
