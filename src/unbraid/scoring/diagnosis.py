"""Why a classifier or a code of pairs has failed, as far as the scored samples can show."""

import warnings
from collections import Counter

import numpy as np

from unbraid.core.seeds import at_most
from unbraid.metrics.classification import recalls
from unbraid.scoring.scores import Evaluation
from unbraid.splits.folds import row_folds
from unbraid.splits.splits import units_of

_CLEAR, _LIKELY = 3, 2  # standard errors above guessing
_GOOD = 0.9
_MAX_ROWS, _MAX_VALUES = 1000, 2**22
_FOLDS = 3
# Of the pairs' difference. Codes that lacked the factor mostly redrew under 0.17, and good ones
# over 0.37.
_LITTLE = 0.25
_READ = 0.5  # of what the transport operators could redraw
_FEWER, _ONE = 0.85, 1.2
_NOTHING = "Nothing was learned about the labels"


def diagnosis(found: Evaluation) -> str | None:
    """Names the cause that evidence supports, or None if the classifier clearly beats chance."""
    if "balanced_accuracy" not in found.scores or found.dataset.labels is None:
        return None
    labels, score = found.dataset.labels[found.dataset.rows], found.scores["balanced_accuracy"]
    units = np.unique(np.c_[labels.numbers, units_of(found.dataset, found.dataset.rows)], axis=0)
    chance, error = _guessing(units[:, 0])
    if (
        max(score, found.scores.get("subject_balanced_accuracy", 0)) > chance + _CLEAR * error
        or score >= _GOOD
    ):
        return None
    x, y, subjects = _some_inputs(found)
    if len(x) >= 10 and Counter(map(bytes, x)).most_common(1)[0][1] > _GOOD * len(x):
        return (
            f"{_NOTHING}, because the samples reach the network all alike. Check that the right "
            "files or columns were read, and that they are not blank."
        )
    if len(x) >= 10 and found.code.size and found.code.std(0).max() < 1e-4:
        return (
            f"{_NOTHING}, because training collapsed: the samples differ, but all get one code. "
            "Lower training.learning_rate or method.beta."
        )
    if found.code.size and (linear := _linear_score(x, y, subjects)) is not None:
        return (
            "The classifier does little better than guessing, though the labels are sound: "
            f"logistic regression reads them from the same samples with {linear:.0%} balanced "
            "accuracy. Train for more steps, or with a lower training.learning_rate."
        )
    sizes = np.unique(units[:, 0], return_counts=True)[1]
    # The standard error of the area by chance, as in the test of Mann and Whitney.
    by_chance = np.sqrt(
        (1 / sizes + 1 / (sizes.sum() - sizes).clip(1)).mean() / 12 / max(1, len(sizes) - 1)
    )
    if (area := found.scores.get("subject_roc_auc", 0.5)) > 0.5 + _LIKELY * by_chance:
        return (
            f"Single samples tell little, but their subjects' mean probabilities have a ROC AUC of "
            f"{area:.2f}. Pool them with `predict --per-subject`."
        )
    if (area := found.scores.get("roc_auc", 0.5)) > 0.5 + _CLEAR * by_chance:
        return (
            f"The signal is weak: the area under the ROC curve, {area:.2f}, is clearly above "
            "chance, but single predictions are little better than guessing."
        )
    if score > chance + _LIKELY * error or chance + _CLEAR * error > _GOOD:
        rarest = np.where(labels.counts, labels.counts, np.inf).argmin()
        return (
            "Too few samples were scored to tell this classifier from guessing: the class "
            f"{labels.names[rarest]!r} has {labels.counts[rarest]}. Add samples"
            + ", or raise data.held_out" * bool(found.inputs)
            + "."
        )
    return (
        f"{_NOTHING}, as far as these samples can show: neither the classifier nor logistic "
        "regression does better than guessing. The inputs may not hold what tells the classes "
        "apart, the labels may not belong to the samples, or it may take more data."
    )


def pair_fault(found: Evaluation) -> str | None:
    """Says so if the code misses what changes in pairs, or spreads it as widely as chance."""
    if not (pairs := found.pairs):
        return None
    explained, possible = max(0, pairs.explained or 0), pairs.possible or 0
    if possible > _LITTLE and explained < _READ * possible:
        return (
            f"Smooth changes explain {possible:.0%} of how held-out partners differ, but "
            f"their codes only {explained:.0%}. So much of it cannot be read from a new picture "
            "alone, as a shift cannot where the pictures share no layout. Align or crop them, or "
            "add sequences."
        )
    if pairs.explained is not None and pairs.explained < _LITTLE:
        return (
            "The code misses what changes within the pairs, or most of it. That may be noise, or "
            "too fine for the decoder to draw. More steps may help."
        )
    if len(pairs.rates) > 1 and pairs.dimensions > max(_ONE, _FEWER * pairs.by_chance):
        return (
            "The pairs did not separate any factors: partners differ in about as many dimensions "
            "as unrelated samples do. Check that partners differ in only a few things."
        )
    return None


def _guessing(labels: np.ndarray) -> tuple[float, float]:
    """Gives the balanced accuracy of guessing, and its standard error."""
    counts = np.unique(labels, return_counts=True)[1]
    chance = 1 / len(counts)
    return chance, np.sqrt((chance * (1 - chance) / counts).sum()) / len(counts)


def _some_inputs(found: Evaluation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    assert found.dataset.labels is not None
    if found.inputs is None:  # logistic regression was among the candidates
        return np.zeros((0, 0)), np.zeros(0, int), np.zeros(0, int)
    rows = found.dataset.rows
    width = found.inputs.vectors(rows[:1]).size
    rows = at_most(rows, int(np.clip(_MAX_VALUES // width, 100, _MAX_ROWS)))
    y = found.dataset.labels.numbers[rows]
    return found.inputs.vectors(rows), y, units_of(found.dataset, rows)


def _linear_score(x: np.ndarray, y: np.ndarray, subjects: np.ndarray) -> float | None:
    """Gives logistic regression's cross-validated balanced accuracy, if clearly above chance."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    common = np.bincount(y)[y] >= _FOLDS
    x, y, subjects = x[common], y[common], subjects[common]
    folds = row_folds(y, subjects, _FOLDS, 0)
    if len(folds) < _FOLDS or any(len(set(y[train])) < 2 for train, _ in folds):
        return None
    with warnings.catch_warnings(action="ignore"):  # it need not converge to show a signal
        model = LogisticRegression(class_weight="balanced", max_iter=50)
        score = float(recalls(cross_val_predict(model, x, y, cv=folds), y).mean())
    chance, error = _guessing(np.unique(np.c_[y, subjects], axis=0)[:, 0])
    return score if score > chance + _CLEAR * error else None
