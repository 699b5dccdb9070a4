"""Whether a run's swaps keep the class and carry the style.

The judges are kernel ridge classifiers of held-out samples. The run's own classifier would flatter
the swaps, since they were drawn to please it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, conv2d

from unbraid.core.grouping import contingency_table
from unbraid.core.seeds import stream
from unbraid.data.dataset import MISSING
from unbraid.data.inputs import Inputs
from unbraid.metrics.classification import recalls
from unbraid.runs.run import Run
from unbraid.scoring.editing import EncodedSamples, paired_swaps
from unbraid.scoring.scores import Evaluation

_FILTERS, _PLACES = 32, 6
_MAX_WORDS = 2000
_MAX_JUDGED, _MAX_REAL = 2000, 400
_MIN_SAMPLES = 30
_MIN_CELL = 4  # real samples of a class in a style, for swaps of that combination to be judged
_MIN_JUDGEABLE = 0.5  # of all swaps
_MIN_SKILL = 0.3  # of the way from guessing to always right, for a judge to be relied on
_PASS = 0.8  # of the way from guessing to the judge's score on real samples


class Judged(NamedTuple):
    """A judge's rates of finding the right value in swaps, in real samples, and by guessing.

    `judged` is the number of swaps, or of the samples that they were made from if that is less.
    """

    swaps: float
    real: float
    chance: float
    judged: int

    @property
    def is_reliable(self) -> bool:
        """Tells whether the judge reads real samples well enough to say anything of swaps."""
        return self.real - self.chance >= _MIN_SKILL * (1 - self.chance)

    @property
    def fails(self) -> bool:
        """Tells whether swaps fall clearly short of real samples."""
        error = (self.swaps * (1 - self.swaps) / self.judged) ** 0.5
        needed = self.chance + _PASS * (self.real - self.chance)
        return self.is_reliable and self.swaps + error < needed


@dataclass(frozen=True)
class SwapCheck:
    """A verdict on swaps. `style` is None where the held-out samples have fewer than two styles.

    `content` is None too where few real samples show the combinations that swaps would.
    """

    content: Judged | None
    style: Judged | None


def check_swaps(run: Run, found: Evaluation) -> SwapCheck | None:
    """Judges swaps between classes. None for too few samples, and for any but drawn ones."""
    labels, styles, inputs = found.labels, found.styles, found.inputs
    assert inputs
    if labels is None or len(labels) < _MIN_SAMPLES or run.codes.renderer.swap_note:
        return None
    if run.modality.renders not in _JUDGES:
        return None
    features, count = _JUDGES[run.modality.renders]
    rng, rows = stream(run.config.seed, "swap check"), found.dataset.rows
    order = rng.permutation(len(labels))
    real, fitted = np.split(order, [min(_MAX_REAL, len(order) // 3)])
    fitted = fitted[:_MAX_JUDGED]
    if min(len(set(labels[part])) for part in (real, fitted)) < 2:
        return None
    groups = _groups(run, found, inputs)
    cells = contingency_table(labels[fitted], groups[fitted], (labels.max() + 1, groups.max() + 1))
    # A judge that has not seen a class in a style reads the one from the other, and fails any swap.
    between = (labels[real, None] != labels[real]) * _evenly(labels[real])[:, None]
    shares = between * (cells[labels[real, None], groups[real]] >= _MIN_CELL)
    if shares.sum() < _MIN_JUDGEABLE * between.sum():
        return SwapCheck(None, None)
    pairs = rng.choice(shares.size, count, p=shares.ravel() / shares.sum())
    content, donors = real[np.array(np.unravel_index(pairs, shares.shape))]
    weights = _evenly(labels[fitted] * cells.shape[1] + groups[fitted])
    sides = (EncodedSamples.of(run, inputs, rows[side]) for side in (content, donors))
    shown = [*inputs.show(rows[np.r_[fitted, real]]), *paired_swaps(run, *sides)]
    x = features(shown, len(fitted))

    def judged(values: np.ndarray, wanted: np.ndarray) -> Judged | None:
        known = values[fitted] != MISSING
        if len(set(values[fitted][known])) < 2 or (values[wanted] == MISSING).all():
            return None
        seen, new = np.split(x, [len(fitted)])
        said = _guesses(seen[known], values[fitted][known], weights[known], new)
        of_swaps = _balanced(said[len(real) :], values[wanted])
        chance = 1 / len(set(values[fitted][known]))
        of_real = _balanced(said[: len(real)], values[real])
        return Judged(of_swaps, of_real, chance, min(count, len(real)))

    of_class = judged(labels, content)
    return of_class and SwapCheck(of_class, None if styles is None else judged(styles, donors))


def _groups(run: Run, found: Evaluation, inputs: Inputs) -> np.ndarray:
    """Numbers each scored sample's style, or else its found group, from 0."""
    if found.styles is not None:
        return np.unique(found.styles, return_inverse=True)[1]
    if run.sites.groups is None or len(run.sites.groups.names) < 2:
        return np.zeros(len(found.code), int)
    return np.concatenate(list(map(run.sites.groups.assign, inputs.chunks(found.dataset.rows))))


def _evenly(labels: np.ndarray) -> np.ndarray:
    weights = 1 / np.bincount(labels)[labels]
    return weights / weights.sum()


def _balanced(said: np.ndarray, values: np.ndarray) -> float:
    known = values != MISSING
    return float(recalls(said[known], values[known]).mean())


def _guesses(x: np.ndarray, y: np.ndarray, weights: np.ndarray, new: np.ndarray) -> np.ndarray:
    from sklearn.kernel_ridge import KernelRidge

    values = np.unique(y)
    judge = KernelRidge(0.1, kernel="rbf", gamma=0.5 / (float(x.var(0).sum()) + 1e-6))
    judge.fit(x, (y[:, None] == values) - 1 / len(values), weights / weights.mean())
    return values[judge.predict(new).argmax(1)]


def _of_pictures(pictures: Sequence[Tensor], fitted: int) -> np.ndarray:
    """Gives the strength of random filters' responses, in each part of the picture."""
    shape, generator = (_FILTERS, len(pictures[0]), 5, 5), torch.Generator().manual_seed(0)
    weight = torch.randn(shape, generator=generator)
    weight -= weight.mean((1, 2, 3), keepdim=True)
    weight[: _FILTERS // 4].abs_().div_(5)  # these see tone, and the rest edges
    parts = torch.stack(list(pictures)).split(64)
    pooled = (adaptive_avg_pool2d(conv2d(x, weight, padding=2).abs_(), _PLACES) for x in parts)
    x = torch.cat(list(pooled)).flatten(1).sqrt().numpy()
    return (x - x[:fitted].mean(0)) / (x[:fitted].std(0) + 0.01)


def _of_texts(texts: Sequence[str], fitted: int) -> np.ndarray:
    """Gives the TF-IDF of the commonest words and pairs of words."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    counter = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), max_features=_MAX_WORDS)
    return counter.fit(texts[:fitted]).transform(texts).toarray()


# By what a drawn sample is: the judge's features, and how many swaps it sees. BART is slow.
# The features owe nothing to a run. The first `fitted` samples set their scale or vocabulary.
_JUDGES: dict[str, tuple[Callable[[Any, int], np.ndarray], int]] = {
    "picture": (_of_pictures, 400),
    "text": (_of_texts, 40),
}
