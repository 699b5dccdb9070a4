"""The whole score command beside scikit-learn's default boosting for DCI alone. About ten minutes.

    python benchmarks/score_speed.py [CODES.npz]

Without a file it scores a made-up code of dSprites' factors: partly mixed, with idle dimensions.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import unbraid
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingClassifier

from unbraid.datasets.sprites import SIZES
from unbraid.metrics.points import train_and_test


def made_up(path: Path) -> Path:
    rng, sizes = np.random.default_rng(0), np.array(list(SIZES.values()))
    factors = rng.integers(sizes, size=(15_000, len(sizes)))
    mixing = np.eye(5, 10) + 0.15 * rng.normal(size=(5, 10)) * (np.arange(10) < 7)
    code = factors / sizes @ mixing + 0.02 * rng.normal(size=(len(factors), 10))
    np.savez(path, code=code.astype(np.float32), factors=factors)
    return path


def reference(path: Path) -> tuple[float, float]:
    """DCI and its informativeness, on the same 10,000 and 5,000 points."""
    with np.load(path) as file:
        train, test = train_and_test("DCI", file["code"], file["factors"], None, 0, 2)
    fits = [GradientBoostingClassifier(random_state=0).fit(train.code, f) for f in train.levels.T]
    importance = np.stack([fit.feature_importances_ for fit in fits], 1)
    by_dimension = 1 - entropy(importance + 1e-11, base=len(fits), axis=1)
    right = [fit.score(test.code, factor) for fit, factor in zip(fits, test.levels.T, strict=True)]
    return np.average(by_dimension, weights=importance.sum(1)), np.mean(right)


with tempfile.TemporaryDirectory() as scratch:
    codes = Path(sys.argv[1]) if sys.argv[1:] else made_up(Path(scratch) / "codes.npz")
    first, ours = (unbraid("score", codes, "--json", NUMBA_CACHE_DIR=scratch) for _ in range(2))
    began = time.process_time()
    dci, informativeness = reference(codes)
    seconds = time.process_time() - began
scores = json.loads(ours.said.splitlines()[-1])
print(
    f"scikit-learn, DCI alone: {seconds:.0f} CPU s; DCI {dci:.4f}, informativeness "
    f"{informativeness:.4f}"
)
print(
    f"unbraid score: {ours.cpu:.1f} CPU s, 1/{seconds / ours.cpu:.1f} of that "
    f"(1/{seconds / first.cpu:.1f} the first time, which compiles); DCI {scores['dci']:.4f}, "
    f"informativeness {scores['dci_informativeness']:.4f}"
)
