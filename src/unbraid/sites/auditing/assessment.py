"""What training found out about its data and its classifier, as assessment.json holds it."""

from typing import Literal

from unbraid.core.settings import Settings

Basis = Literal["unseen", "rare", "all"]


class Interval(Settings):
    """An accuracy, and the range in which a second test like it falls 19 times in 20."""

    value: float
    low: float
    high: float


class Forecast(Settings):
    """The balanced accuracy to expect of new samples from the training data's sites.

    Attributes:
        basis: "unseen" from combinations that were left out in turn, "rare" from the rare ones, or
            "all" from every sample, where no combination is rare.
        plain: the same for logistic regression.
        samples: how many it rests on.
        of_looks: the combinations are those of class and `Looks`.
    """

    basis: Basis
    ours: Interval
    plain: Interval
    samples: int
    of_looks: bool = False


class Tried(Settings):
    """A candidate classifier, its scores in cross-validation, and its share of the final one."""

    family: str
    penalty: float
    strength: float
    on_cells: float | None
    on_rows: float
    share: float


class SiteSignal(Settings):
    """A measure of how well logistic regression reads the site, and from which parts of a sample.

    Attributes:
        accuracy: its balanced accuracy.
        parts: the share of each part's variance within the classes that the site explains.
    """

    accuracy: float
    chance: float
    parts: dict[str, float] = {}


class Sites(Settings):
    """The styles that came with the training data.

    `counts` is (sites, classes). `subjects` is the same for subjects, if those were named.
    """

    names: tuple[str, ...]
    counts: list[list[int]]
    subjects: list[list[float]] | None = None
    signal: SiteSignal | None = None


class Looks(Settings):
    """Two kinds of picture that go with the label. `counts` and `subjects` are as for `Sites`.

    Attributes:
        box: where the second kind has a mark: top, left, bottom and right, as shares of a side.
            Without it, the kinds differ in their whole look.
        held_out: the kind of each of the first held-out pictures.
    """

    box: tuple[float, float, float, float] | None = None
    counts: list[list[int]]
    subjects: list[list[float]] | None = None
    held_out: list[int] = []


class Assessment(Settings):
    """All that training found out about its data and its classifier.

    Attributes:
        no_forecast: why there is none, where there is none.
        group_subjects: the (groups, classes) counts of subjects, if those were named.
        searched: its pictures were searched for `looks`.
        leak: why all scores may be too good.
        half_blind: the samples are photographs, and were seen without a backbone.
    """

    forecast: Forecast | None = None
    no_forecast: str = ""
    sites: Sites | None = None
    looks: Looks | None = None
    searched: bool = False
    group_subjects: list[list[float]] | None = None
    tried: list[Tried] = []
    half_blind: bool = False
    leak: str = ""
