"""The measures of `real_harmonizing.py`. Each takes a data set, a seed and a method's name."""

import numpy as np
import pandas
from harmonizing_peers import METHODS, harmonised
from harmonizing_sets import Part
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier, RidgeCV
from sklearn.metrics import adjusted_rand_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.neighbors import NearestNeighbors

Scores = dict[str, float]
_MIN_SITE = 4


def _standard(x: np.ndarray) -> np.ndarray:
    return np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0)).clip(-10, 10)


def _probed(model: object, x: np.ndarray, y: np.ndarray) -> float:
    """Trained on half of the rows and scored on the others, both ways round."""
    if y.dtype.kind == "f":
        return r2_score(
            y, cross_val_predict(model, x, y, cv=KFold(2, shuffle=True, random_state=0))
        )
    x, y = x[kept := np.bincount(y)[y] > 1], y[kept]
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    return balanced_accuracy_score(y, cross_val_predict(model, x, y, cv=folds))


def _halves(whole: Part, seed: int, by_subject: bool) -> tuple[Part, Part]:
    whole, rng = (
        whole.at(np.bincount(whole.sites)[whole.sites] >= _MIN_SITE),
        np.random.default_rng(seed),
    )
    if by_subject:
        half = (rng.permutation(whole.subjects.max() + 1) % 2 == 0)[whole.subjects]
    else:
        half = np.argsort(np.lexsort((rng.random(len(whole.x)), whole.sites))) % 2 == 0
    return whole.at(half), whole.at(~half)


def held_out(whole: Part, seed: int, method: str) -> Scores:
    """Fitted to half of the rows. The probes see only the other half, and the forest its gaps."""
    train, test = _halves(whole, seed, whole.subjects is not None and whole.subjects.max() > 400)
    x, linear = METHODS[method](train, test), LogisticRegression(class_weight="balanced")
    forest = RandomForestClassifier(100, class_weight="balanced", random_state=0)
    z = _standard(x)
    z = PCA(min(z.shape), random_state=0).fit_transform(z) if z.shape[1] > len(z) else z
    gappy = np.where(np.isnan(x), np.nan, _standard(x))
    return {
        "signal": _probed(
            RidgeCV(np.geomspace(1, 1e4, 9)) if test.is_number else linear, z, test.signal
        ),
        "site": max(_probed(linear, z, test.sites), _probed(forest, gappy, test.sites)),
    }


def invented(whole: Part, seed: int, method: str) -> Scores:
    """Fitted to all rows, with a random label: one that ignores the sites, and one that follows."""
    rng, count, found = np.random.default_rng(seed), whole.sites.max() + 1, {}
    few = whole.subjects is None or whole.subjects.max() < 20
    units = np.arange(len(whole.x)) if few else whole.subjects
    for name, share in (("random", 0.5), ("following", 0.85)):
        leaning = pandas.Series(np.where(rng.permutation(count) % 2, share, 1 - share)[whole.sites])
        y = rng.random(units.max() + 1) < leaning.groupby(units).mean().to_numpy()
        told = whole._replace(signal=y[units].astype(int), subjects=None if few else units)
        x = pandas.DataFrame(METHODS[method](told, told)).groupby(units).mean()
        moments = (m for at in (y, ~y) for m in (x[at].mean(), x[at].std(), x[at].count()))
        p = stats.ttest_ind_from_stats(*(moment.to_numpy() for moment in moments)).pvalue
        found[f"false, {name}"] = 100 * np.mean(p[np.isfinite(p)] < 0.05)
        reader = RidgeClassifier(x.shape[1])
        found[f"read, {name}"] = _probed(reader, _standard(x.to_numpy()), y.astype(int))
    return found


def cells(whole: Part, seed: int, method: str) -> Scores:
    """On 20 principal components of nine tenths of the cells, with no labels given."""
    part = whole.at(np.random.default_rng(seed).random(len(whole.x)) < 0.9)
    z = PCA(20, random_state=0).fit_transform(METHODS[method](part, part))
    y, sites, mixing = part.signal, np.eye(whole.sites.max() + 1)[part.sites], []
    for kind in np.flatnonzero(np.bincount(y) > 60):
        near = NearestNeighbors(n_neighbors=30).fit(z[y == kind]).kneighbors()[1]
        own = sites[y == kind]
        mixing.append((own.mean(0) ** 2).sum() * np.mean(1 / (own[near].mean(1) ** 2).sum(1)))
    near = NearestNeighbors(n_neighbors=30).fit(z).kneighbors()[1]
    found = KMeans(y.max() + 1, n_init=10, random_state=0).fit_predict(z)
    return {
        "ari": adjusted_rand_score(y, found),
        "purity": np.mean(y[near] == y[:, None]),
        "mixing": np.mean(mixing),
    }


def _abundances(whole: Part, method: str) -> np.ndarray:
    if method == "unbraid":
        return harmonised(whole, whole)
    if method == "raw":
        return whole.x
    x = (np.exp(METHODS[method](whole, whole)) - 1e-5).clip(0)
    return x / x.sum(1, keepdims=True)


def microbiome(whole: Part, seed: int, method: str) -> Scores:
    """A rank test within studies, a random forest, and the studies' share of the distances."""
    x, y, studies = _abundances(whole, method), whole.signal == 1, np.unique(whole.sites)
    sums = variances = 0
    for at in (whole.sites == study for study in studies):
        ranks = stats.rankdata(x[at], axis=0) / (at.sum() + 1)
        sums += (ranks[y[at]] - ranks.mean(0)).sum(0)
        variances += at.sum() * y[at].var() * ranks.var(0, ddof=1)
    p = np.nan_to_num(2 * stats.norm.sf(np.abs(sums) / np.sqrt(variances)), nan=1)
    squares = squareform(pdist(x, "braycurtis")) ** 2
    within = sum(squares[np.ix_(at := whole.sites == s, at)].sum() / at.sum() for s in studies)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    forest = RandomForestClassifier(300, random_state=seed)
    return {
        "species": float((stats.false_discovery_control(p) < 0.05).sum()),
        "auc": cross_val_score(forest, x, y, cv=folds, scoring="roc_auc").mean(),
        "study": 1 - within / (squares.sum() / len(x)),
    }


def fold_changes(whole: Part, seed: int, method: str) -> Scores:
    """Differences of the classes' means, beside limma's, which has the batch in its model."""
    classes, sites = (np.eye(part.max() + 1)[part] for part in (whole.signal, whole.sites))
    found, limma = (
        np.linalg.lstsq(design, x)[0][: classes.shape[1]]
        for design, x in (
            (classes, METHODS[method](whole, whole)),
            (np.c_[classes, sites], whole.x),
        )
    )
    found, limma = (part - part.mean(0) for part in (found, limma))
    slope = (found * limma).sum() / (limma**2).sum()
    return {"slope": slope, "off": 100 * np.linalg.norm(found - limma) / np.linalg.norm(limma)}
