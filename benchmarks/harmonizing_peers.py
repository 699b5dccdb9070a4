"""Ways to take the site out of a table, for `real_harmonizing.py`.

Each is fitted to the training rows, and gives both parts back. None sees a held-out row's class.
"""

from typing import NamedTuple

import harmonypy
import numpy as np
import pandas
import torch
from concept_erasure import LeaceEraser
from sklearn.decomposition import PCA

import unbraid
from unbraid.harmonizing.combat import ComBat


class Part(NamedTuple):
    """Rows with their sites, and with their classes or their ages."""

    x: np.ndarray
    sites: np.ndarray
    signal: np.ndarray

    def at(self, rows: np.ndarray) -> "Part":
        return Part(*(part[rows] for part in self))

    @property
    def is_number(self) -> bool:
        return self.signal.dtype.kind == "f"

    @property
    def design(self) -> np.ndarray:
        signal = self.signal[:, None]
        return signal if self.is_number else 1.0 * (signal == np.unique(signal)[1:])

    @property
    def known(self) -> np.ndarray | None:
        """An age is known when a row is harmonised, and a class is not."""
        return self.design if self.is_number else None


Both = list[np.ndarray]


def raw(train: Part, test: Part, keeps: bool) -> Both:
    return [train.x, test.x]


def ours(train: Part, test: Part, keeps: bool) -> Both:
    """`keeps` says whether a method is told the training rows' signal, so as to keep it."""
    told = {("covariates" if train.is_number else "y"): train.signal} if keeps else {}
    model = unbraid.Harmonizer().fit(train.x, sites=train.sites, **told)
    return [model.transform(part.x, sites=part.sites) for part in (train, test)]


def combat(train: Part, test: Part, keeps: bool) -> Both:
    model = ComBat.fit(train.x, train.sites, train.design if keeps else None)
    return [model.transform(p.x, p.sites, p.known if keeps else None) for p in (train, test)]


def covbat(train: Part, test: Part, keeps: bool) -> Both:
    """Chen et al., 2022: after ComBat, each site's principal scores get one mean and variance."""
    model, parts = ComBat.fit(train.x, train.sites, train.design if keeps else None), (train, test)
    done = combat(train, test, keeps)
    fitted = (train.design - model.usual) @ model.slopes if keeps else 0
    residuals = (done[0] - fitted - model.mean) / model.spread
    axes = PCA(0.95).fit(residuals)
    scores = axes.transform(residuals)
    for part, x in zip(parts, done, strict=True):
        kept = (part.design - model.usual) @ model.slopes if keeps and part.is_number else 0
        own = axes.transform((x - kept - model.mean) / model.spread)
        for site in np.unique(train.sites):
            rows, known = part.sites == site, scores[train.sites == site]
            if len(known) > 2:
                moved = (own[rows] - known.mean(0)) / known.std(0, ddof=1) * scores.std(0)
                x[rows] += (moved - own[rows]) @ axes.components_ * model.spread
    return done


def harmony(train: Part, test: Part, keeps: bool) -> Both:
    """Korsunsky et al., 2019. It cannot be applied to other rows, so it sees both parts at once."""
    x = np.vstack([train.x, test.x])
    scores = PCA(50, random_state=0).fit_transform((x - x.mean(0)) / (x.std(0) + 1e-9))
    sites = pandas.DataFrame({"site": np.r_[train.sites, test.sites].astype(str)})
    moved = harmonypy.run_harmony(scores, sites, "site", verbose=False).Z_corr
    return np.split(np.asarray(moved, float), [len(train.x)])


def leace(train: Part, test: Part, keeps: bool) -> Both:
    """Belrose et al., 2023."""
    both = [
        torch.from_numpy((p.x - train.x.mean(0)) / (train.x.std(0) + 1e-9)) for p in (train, test)
    ]
    sites = torch.from_numpy(train.sites[:, None] == np.unique(train.sites)).double()
    erase = LeaceEraser.fit(both[0], sites, svd_tol=1e-6)
    return [erase(x).numpy() for x in both]


# Each with whether it is told the signal.
METHODS = {
    "raw": (raw, False),
    "ComBat": (combat, True),
    "ComBat, not told": (combat, False),
    "CovBat": (covbat, True),
    "CovBat, not told": (covbat, False),
    "Harmony": (harmony, False),
    "LEACE": (leace, False),
    "unbraid": (ours, True),
    "unbraid, not told": (ours, False),
}
