"""Judging a code by its held-out pairs, which needs no true factors."""

import numpy as np
import torch

from unbraid.core.errors import UnbraidError
from unbraid.core.seeds import at_most, stream
from unbraid.core.sequences import is_sequence
from unbraid.data.inputs import Inputs
from unbraid.networks.operators import TransportOperators
from unbraid.runs.run import Run
from unbraid.scoring.scores import Evaluation, PairCheck, dimensions_in_use

_MAX_PAIRS, _MIN_PAIRS = 1000, 10
_AT_ONCE = 200  # pictures, as a cap on memory


def check_pairs(run: Run, found: Evaluation, inputs: Inputs) -> PairCheck:
    """Counts the dimensions in which the scored pairs differ, beside chance and PCA."""
    from sklearn.decomposition import PCA

    dataset, used = found.dataset, dimensions_in_use(found.code)
    assert dataset.pairs is not None
    pairs = dataset.pairs.within(dataset.rows).rows
    if len(pairs) < _MIN_PAIRS or not len(used):
        lacking = f"{_MIN_PAIRS} held-out pairs" if len(used) else "a dimension that is in use"
        raise UnbraidError(f"Counting the dimensions in which pairs differ needs {lacking}.")
    rows = pairs[at_most(np.arange(len(pairs)), _MAX_PAIRS)].T.ravel()
    code, x = found.code[dataset.rows.searchsorted(rows)], inputs.vectors(rows)
    components = PCA(min(len(used), *x.shape), random_state=0).fit_transform(x)
    strangers = stream(run.config.seed, "strangers").permutation(len(rows))
    ours, by_chance, by_pca = map(
        _differences, (code[:, used], code[strangers][:, used], components)
    )
    shares = dict(zip(used.tolist(), (np.square(ours).mean(0) / 2).tolist(), strict=True))
    explained, possible = None, None
    if run.config.method.decodes and not is_sequence(inputs.take(rows[:1])):
        with torch.no_grad():
            copies = run.codes.trained.decoded(torch.from_numpy(code), None).flatten(1).numpy()
        missed, whole = (np.square(np.subtract(*np.split(v, 2))).sum() for v in (copies - x, x))
        operators = dict(run.codes.model.items()).get("operators")
        if isinstance(operators, TransportOperators):
            parts = np.array_split(
                np.arange(len(rows)).reshape(2, -1), 1 + len(rows) // _AT_ONCE, 1
            )
            given = [(torch.tensor(inputs.take(rows[n])), code[n]) for n in map(np.ravel, parts)]
            with torch.no_grad():
                left = sum(operators.left(x, torch.tensor(z)).sum().item() for x, z in given)
                least = sum(operators.least_left(x).sum().item() for x, _ in given)
            missed, possible = min(missed, left), float(1 - least / whole) if whole else None
        explained = float(1 - missed / whole) if whole else None
    counts = _count(ours), _count(by_chance), _count(by_pca)
    return PairCheck(len(rows) // 2, *counts, explained, shares, possible)


def _differences(values: np.ndarray) -> np.ndarray:
    """Gives (P, D) the differences between the halves, in standard deviations."""
    return np.subtract(*np.split(values / values.std(0).clip(1e-12), 2)).astype(float)


def _count(differences: np.ndarray) -> float:
    """Gives the mean participation ratio, which is n where n dimensions change, and equally."""
    squares = np.square(differences[differences.any(1)])
    return float((squares.sum(1) ** 2 / np.square(squares).sum(1)).sum() / max(1, len(squares)))
