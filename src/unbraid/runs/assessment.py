"""What training found out about its data and its classifier, as assessment.json holds it."""

from typing import Literal

from unbraid.core.settings import Settings


class Interval(Settings):
    """An accuracy, and the range that holds its true value with a probability of 0.95."""

    value: float
    low: float
    high: float


class Forecast(Settings):
    """The balanced accuracy to expect when the combinations of class and style change.

    Attributes:
        basis: "unseen" from combinations that were left out in turn, "rare" from the rare ones, or
            "all" from every sample, where no combination is rare.
        plain: the same for logistic regression.
        samples: how many it rests on.
    """

    basis: Literal["unseen", "rare", "all"]
    ours: Interval
    plain: Interval
    samples: int


class Tried(Settings):
    """A candidate classifier, its scores in cross-validation, and its share of the final one."""

    family: str
    penalty: float
    strength: float
    on_cells: float
    on_rows: float
    share: float


class SiteSignal(Settings):
    """How well logistic regression reads the site from the samples, and from which of their parts.

    Attributes:
        accuracy: its balanced accuracy.
        parts: the share of each part's variance within the classes that the site explains.
    """

    accuracy: float
    chance: float
    parts: dict[str, float] = {}


class Sites(Settings):
    """The styles that came with the training data. `counts` is (sites, classes)."""

    names: tuple[str, ...]
    counts: list[list[int]]
    signal: SiteSignal | None = None


class Assessment(Settings):
    """All of it.

    Attributes:
        no_forecast: why there is none, where there is none.
        leak: why all scores may be too good.
        half_blind: the samples are photographs, and were seen without a backbone.
    """

    forecast: Forecast | None = None
    no_forecast: str = ""
    sites: Sites | None = None
    tried: list[Tried] = []
    half_blind: bool = False
    leak: str = ""
