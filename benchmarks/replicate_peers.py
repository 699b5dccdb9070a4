"""Ways to use replicates and controls, for `replicates.py`.

Each is fitted to `train` and gives `rows` back, like those of the site `to` if that is named. None
reads a label.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas
from sklearn.covariance import LedoitWolf
from sklearn.linear_model import RidgeCV

import unbraid


class Rows(NamedTuple):
    """`sites` has a column for each that makes the site, the coarsest first."""

    x: np.ndarray
    sites: np.ndarray
    subjects: np.ndarray
    order: np.ndarray | None
    controls: np.ndarray
    known: pandas.DataFrame

    def at(self, rows: np.ndarray) -> "Rows":
        return Rows(*(None if part is None else part[rows] for part in self))

    @property
    def batches(self) -> np.ndarray:
        return np.unique(self.sites[:, 0], return_inverse=True)[1]


def combat(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    model = unbraid.Harmonizer("combat", kinds="real", to=to).fit(train.x, sites=train.sites[:, 0])
    return model.transform(rows.x, sites=rows.sites[:, 0])


def ridge_map(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    """Direct standardisation of the second site, with the penalty that predicts pairs best."""
    first, second = (
        pandas.DataFrame(train.x[at := train.batches == n], train.subjects[at]) for n in (0, 1)
    )
    size = second.var().sum()
    model = RidgeCV(size * np.geomspace(1e-4, 1e3, 15)).fit(
        second, first.loc[second.index] - second
    )
    return rows.x + model.predict(rows.x) * (rows.batches == 1)[:, None]


def _by_site(train: Rows, used: np.ndarray, rows: Rows, column: int, how: str) -> np.ndarray:
    found = pandas.DataFrame(train.x[used]).groupby(train.sites[used, column]).agg(how)
    return found.reindex(rows.sites[:, column]).fillna(found.mean()).to_numpy()


def ratio(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    """The ratio to the control, or to one subject. The tables hold logarithms or sizes."""
    reference = train.controls if train.controls.any() else train.subjects == train.subjects[0]
    return rows.x - _by_site(train, reference, rows, 0, "mean")


def qc_line(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    """A line through each batch's controls, as in Wehrens et al., 2016."""
    x, controls = ratio(train, rows, to), train.at(train.controls)
    for site in np.unique(controls.sites):
        own, at = controls.at(controls.sites[:, 0] == site), rows.sites[:, 0] == site
        order = np.where(np.isnan(own.x), np.nan, own.order[:, None])
        order -= (middle := np.nanmean(order, 0))
        slopes = np.nansum(order * own.x, 0) / np.nansum(order**2, 0)
        enough = (~np.isnan(own.x)).sum(0) > 3
        x[at] -= np.where(enough, slopes * (rows.order[at, None] - middle), 0)
    return x


def scaling(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    """Centred on each plate's controls. A plate has six, so their spread is the week's."""
    centred = rows.x - _by_site(train, train.controls, rows, -1, "mean")
    return centred / _by_site(train, train.controls, rows, 0, "std")


def sphering(train: Rows, rows: Rows, to: str | None) -> np.ndarray:
    """The same, whitened by the controls' covariance, which is shrunk as by Ledoit and Wolf."""
    controls, x = (np.nan_to_num(scaling(train, r, to)) for r in (train.at(train.controls), rows))
    variances, axes = np.linalg.eigh(LedoitWolf().fit(controls).covariance_)
    return x @ axes / np.sqrt(variances) @ axes.T


def ours(train: Rows, rows: Rows, to: str | None, told: bool = True) -> np.ndarray:
    known = {"subjects": train.subjects, "order": train.order} if told else {}
    model = unbraid.Harmonizer(to=to).fit(train.x, sites=train.sites, **known)
    return model.transform(rows.x, sites=rows.sites, order=rows.order if told else None)


METHODS = {
    "raw": lambda train, rows, to: rows.x,
    "ComBat": combat,
    "ridge map": ridge_map,
    "ratio": ratio,
    "QC line": qc_line,
    "scaling": scaling,
    "sphering": sphering,
    "unbraid, not told": partial(ours, told=False),
    "unbraid": ours,
}
