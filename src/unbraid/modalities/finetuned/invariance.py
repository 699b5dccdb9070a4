"""Finding out which variations leave the class as it is. A turned cell is a cell, but a 6 is a 9.

A linear probe on the frozen ResNet learns from varied pictures, and is tested on unchanged ones
that it has not seen. A variation is harmful if the probe then clearly knows less of the classes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from unbraid.core.grouping import numbered
from unbraid.core.seeds import stream
from unbraid.modalities.finetuned.variations import varied
from unbraid.modalities.format import TrainingData
from unbraid.modalities.resizing import resized
from unbraid.modalities.settings import VARIATIONS
from unbraid.networks.resnet import ResNetStages, scaled
from unbraid.readers.pictures.decoding import fitted_size
from unbraid.splits.folds import Fold, row_folds
from unbraid.splits.sampling import evenly
from unbraid.splits.splits import units_of

_PICTURES, _SIDE, _FOLDS = 600, 64, 4  # caps on time
# The loss of recall that is too much, for one class and for the mean. Where colour, brightness or
# size was the class, one lost 0.26 to 0.65. Blood cells and mitoses lost at most 0.06.
_OF_A_CLASS, _OF_ALL = 0.2, 0.1
_SURE = 3.0  # standard errors
_MOST = 0.7  # a loss that counts even in a class too small for that test


def harmless_variations(data: TrainingData[Any], stages: ResNetStages) -> list[str]:
    """Gives those of the `VARIATIONS` that cost no class much, judged on the training pictures."""
    rows, y = data.labelled()
    few = evenly(y, _PICTURES)
    rows, y, rgb = rows[few], y[few], data.format.is_rgb
    size = fitted_size(data.format.height, data.format.width, _SIDE, square=False)
    x = torch.cat([resized(torch.from_numpy(few), size) for few in data.inputs.chunks(rows)])
    sites = 0 * rows
    if data.dataset.has_sites and data.dataset.styles:
        sites = numbered(data.dataset.styles.numbers[rows])
    folds = row_folds(y, units_of(data.dataset, rows), _FOLDS, 0)
    unchanged = {singly: _features(stages.eval(), x, singly) for singly in (False, True)}
    before, kept = _hits(unchanged[False], unchanged[False], y, sites, folds), []
    for name in VARIATIONS:
        singly = name == "colour"  # as in the encoder
        changed = _features(stages, varied(x, [name], stream(0, name), rgb), singly)
        lost = before - _hits(changed, unchanged[singly], y, sites, folds)
        of_a_class = any(_is_much(lost[y == one], _OF_A_CLASS) for one in np.unique(y))
        if not (of_a_class or _is_much(lost, _OF_ALL)):
            kept.append(name)
    return kept


def _is_much(lost: np.ndarray, limit: float) -> bool:
    """Judges what each picture lost, -1, 0 or 1, by its mean and by a sign test."""
    is_clear = lost.sum() > _SURE * np.linalg.norm(lost) or lost.mean() > _MOST
    return bool(lost.mean() > limit and is_clear)


@torch.no_grad()
def _features(stages: ResNetStages, x: Tensor, singly: bool) -> np.ndarray:
    maps = (stages(scaled(few, singly)) for few in x.split(32))
    return np.vstack([np.hstack([part.mean((2, 3)).numpy() for part in some]) for some in maps])


def _hits(
    fitted: np.ndarray, tested: np.ndarray, y: np.ndarray, sites: np.ndarray, folds: list[Fold]
) -> np.ndarray:
    """Gives 1 for each row whose class a ridge classifier gets right from its `tested` features.

    It is told the site, so that a look which only gives the site away is worth nothing to it.
    """
    from sklearn.linear_model import RidgeClassifier

    width, spread, hits = fitted.shape[1], fitted.std(0) + 1e-3, np.zeros(len(y))
    told = width * np.eye(sites.max() + 1)[sites]  # so large that it has no penalty
    # Each about its own mean, or the blur of a turn would push all pictures towards one class.
    fitted, tested = (np.c_[(part - part.mean(0)) / spread, told] for part in (fitted, tested))
    for train, test in folds:
        if len(set(y[train])) > 1:
            probe = RidgeClassifier(width, class_weight="balanced")
            hits[test] = probe.fit(fitted[train], y[train]).predict(tested[test]) == y[test]
    return hits
