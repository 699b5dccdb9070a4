"""The kinds of supervision that a method can ask for."""

from enum import Enum
from typing import Literal

# Where style groups come from: nowhere, clusters, finer cuts of them, or the styles that are named.
GroupSource = Literal["none", "found", "fine", "given"]


class Needs(Enum):
    """The supervision that a method trains on. Its batches hold nothing more.

    Attributes:
        NOTHING: a batch has only `x`.
        LABELS: it also has `labels`, `offsets` and `groups`.
        PAIRS: `x` holds pairs, and it has `changes` and `most_changes`.
        NAMED_PAIRS: as for pairs, and it also has `shared`.
    """

    NOTHING = "nothing"
    LABELS = "labels"
    PAIRS = "pairs"
    NAMED_PAIRS = "pairs with a shared factor named"
