"""Drawn samples in rows, as figures and files take them."""

from collections.abc import Sequence
from dataclasses import dataclass

from unbraid.data.inputs import Rendered


@dataclass(frozen=True)
class Sheet:
    """A grid of drawn samples in rows, with the real ones in the margins.

    Attributes:
        axes: what a row and a column stand for.
        numbers: each row's number, where that is not its place.
        note: what a reader must know of the cells.
    """

    cells: Sequence[Sequence[Rendered]]
    left: Sequence[Rendered] = ()
    top: Sequence[Rendered] = ()
    right: Sequence[Rendered] = ()
    axes: tuple[str, str] = ("row", "column")
    numbers: Sequence[int] = ()
    note: str = ""
