"""Ways to take the site out of a table, for `real_harmonizing.py`.

Each is fitted to `train` and gives `test` back, on the scale on which its field analyses it. None
reads a held-out row's class. Where the two are the same rows, ComBat reads their signal, as usual.
"""

import contextlib
import io

import harmonypy
import numpy as np
import pandas
from harmonizing_sets import COUNTS, Part, analysed
from inmoose.pycombat import pycombat_seq
from sklearn.decomposition import PCA

import unbraid
from unbraid.sites.harmonizing.embedding import embedded


def raw(train: Part, test: Part) -> np.ndarray:
    return analysed(test.name, test.x)


def centring(train: Part, test: Part) -> np.ndarray:
    x = pandas.DataFrame(analysed(train.name, train.x))
    shifts = (x.groupby(train.sites).mean() - x.mean()).reindex(test.sites).fillna(0)
    return analysed(test.name, test.x) - shifts.to_numpy()


def _told(part: Part) -> dict[str, np.ndarray]:
    return {"covariates": part.signal} if part.is_number else {"y": part.signal.astype(str)}


def combat(train: Part, test: Part, told: bool = True) -> np.ndarray:
    """It is given the logarithms of counts and abundances, and the held-out rows' ages."""
    model, known = unbraid.Harmonizer("combat", kinds="real"), _told(train) if told else {}
    x = analysed(train.name, train.x)
    if test is train:
        return model.fit_transform(x, sites=train.sites, **known)
    ages = test.signal if told and test.is_number else None
    model.fit(x, sites=train.sites, **known)
    return model.transform(analysed(test.name, test.x), sites=test.sites, covariates=ages)


def _together(train: Part, test: Part) -> tuple[np.ndarray, np.ndarray]:
    """For the methods that cannot be applied to other rows, and so see both parts at once."""
    parts = (train,) if test is train else (train, test)
    return np.vstack([part.x for part in parts]), np.concatenate([part.sites for part in parts])


def combat_seq(train: Part, test: Part, told: bool = True) -> np.ndarray:
    """Zhang, Parmigiani and Johnson, 2020."""
    x, sites = _together(train, test)
    design = (
        pandas.DataFrame({"label": train.signal.astype(str)}) if told and test is train else None
    )
    with contextlib.redirect_stdout(io.StringIO()):
        counts = np.asarray(pycombat_seq(x.T.astype(int), sites.tolist(), design), float).T
    return analysed(test.name, counts[-len(test.x) :])


def harmony(train: Part, test: Part) -> np.ndarray:
    """Korsunsky et al., 2019, on 20 principal components."""
    x, sites = _together(train, test)
    scores = PCA(20, random_state=0).fit_transform(analysed(test.name, x))
    sites = pandas.DataFrame({"site": sites.astype(str)})
    moved = harmonypy.run_harmony(scores, sites, "site", verbose=False).Z_corr
    return np.asarray(moved, float)[-len(test.x) :]


def harmonised(train: Part, test: Part, told: bool = True) -> np.ndarray:
    known = _told(train) | {"subjects": train.subjects} if told else {}
    model = unbraid.Harmonizer().fit(train.x, sites=train.sites, **known)
    return model.transform(test.x, sites=test.sites)


def ours(train: Part, test: Part, told: bool = True) -> np.ndarray:
    return analysed(test.name, harmonised(train, test, told))


def embedding(train: Part, test: Part) -> np.ndarray:
    """What `harmonize` writes to `obsm`, for a run without labels."""
    order = np.random.default_rng(0).permutation(len(test.x))
    x = harmonised(train, test, told=False)[order]
    return embedded(x, test.sites[order], test.name in COUNTS)[np.argsort(order)]


METHODS = {
    "raw": raw,
    "centring": centring,
    "ComBat": combat,
    "ComBat, not told": lambda train, test: combat(train, test, told=False),
    "ComBat-seq": combat_seq,
    "ComBat-seq, not told": lambda train, test: combat_seq(train, test, told=False),
    "Harmony": harmony,
    "unbraid": ours,
    "unbraid, not told": lambda train, test: ours(train, test, told=False),
    "unbraid's embedding": embedding,
}
