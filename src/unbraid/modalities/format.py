"""The preprocessing that training fixes and a run keeps, and the data that has been through it."""

import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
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
    """The way samples reach a network and come back. Its fields are saved in a run's data.json."""

    kind: str

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """Gives the shape of one sample, as the network takes it."""

    @property
    def vector_width(self) -> int:
        """Gives the width of one sample as a vector, which for a sequence is its steps' mean."""
        return self.shape[0]

    @property
    def signal_columns(self) -> np.ndarray:
        """Gives the places in a sample's vector from which a selected classifier may predict."""
        return np.delete(np.arange(self.vector_width), self.gap_columns)

    @property
    def gap_columns(self) -> np.ndarray:
        """Gives the places in a sample's vector that only say whether a value was missing."""
        return np.arange(0)

    def clustered(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the views in which groups are sought, in turn, where no styles are given."""
        yield vectors

    @property
    def parts(self) -> dict[str, Any]:
        """Gives an index into one sample for each part of it that a person could name."""
        return {}

    @property
    def features(self) -> tuple[str, ...]:
        """Gives the columns that a table must have."""
        return ()

    @property
    def measured(self) -> tuple[str, ...]:
        """Gives the columns of numbers, which harmonising may change."""
        return ()

    @property
    def limits(self) -> np.ndarray:
        """Gives (3, measured) training's least and most values, and 1 where they were whole."""
        return np.zeros((3, 0))

    def measurements(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        """Gives (rows, measured) float64 in the samples' units, with NaN for gaps and limits."""
        return np.zeros((len(rows), 0))

    def source_names(self, samples: Any) -> list[str]:
        """Gives what these samples call each measured column, or nothing where they lack it."""
        return []

    def source_places(self, array: np.ndarray) -> list[int]:
        """Gives the place of each measured column in an array (N, D)."""
        return []

    @property
    def picture_channels(self) -> int:
        """Gives how many channels a shown sample has, or 0 if it is no picture."""
        return 0

    @property
    def is_rgb(self) -> bool:
        """Tells whether its channels are red, green and blue, and no measurements of their own."""
        return False

    @property
    def matches_styles(self) -> bool:
        """Tells whether pictures are harmonised by `styles` and `matched`, and by no network."""
        return False

    def styles(self, samples: Any, rows: np.ndarray) -> np.ndarray:
        """Gives the (rows, S) statistics of pictures' colours and sharpness."""
        raise NotImplementedError

    def matched(
        self, samples: Any, rows: np.ndarray, own: np.ndarray, new: np.ndarray
    ) -> tuple["Tensor", "Tensor"]:
        """Gives pictures, and what to add to take each from its site's `own` styles to `new`."""
        raise NotImplementedError

    def changed_file(self, files: Any, row: int, change: "Tensor") -> bytes:
        """Adds a (C, H, W) change, of any size and on the network's scale, to a picture's file."""
        raise NotImplementedError

    def changed(self, array: np.ndarray, change: "Tensor") -> np.ndarray:
        """Adds a (B, C, H, W) change, of any size and on the network's scale, to the pictures."""
        raise NotImplementedError

    @abstractmethod
    def check(self, samples: Any) -> None:
        """Refuses new samples that the model cannot take, and warns of doubtful ones."""

    @abstractmethod
    def inputs(self, samples: Any) -> Inputs:
        """Gives the samples, ready to be converted a few at a time."""

    @abstractmethod
    def shown(self, x: np.ndarray) -> Sequence[Rendered]:
        """Turns a batch in the network's form into samples that a person can look at."""

    def restore(self, shown: Sequence[Any]) -> Any:
        """Gives shown samples in the form in which a Python caller gave the training data."""
        return np.array(shown, object)


F = TypeVar("F", bound=Format)


@dataclass(frozen=True)
class TrainingData(Generic[F]):
    """A data set with its split, and the format and the classes of its training rows.

    The `unlabelled` rows are in neither part of the split, and train only the autoencoder.
    """

    dataset: Dataset
    split: Split
    format: F
    inputs: Inputs
    classes: tuple[str, ...]
    unlabelled: np.ndarray = field(default_factory=lambda: np.arange(0), kw_only=True)

    @property
    def autoencoded(self) -> np.ndarray:
        """Gives all rows that the autoencoder learns from."""
        return np.r_[self.split.train, self.unlabelled]

    def labelled(self, most: int = sys.maxsize, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Gives up to `most` labelled training rows, and the place of each label in `classes`."""
        assert self.dataset.labels is not None
        labels = self.dataset.labels.matched_to(self.classes).numbers[self.split.train]
        places = at_most(np.flatnonzero(labels != MISSING), most, seed)
        return self.split.train[places], labels[places]
