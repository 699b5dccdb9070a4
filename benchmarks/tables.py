"""Tables: accuracy beside a standardised logistic regression, and under a site shift.

python benchmarks/tables.py [FIRST_SEED]
"""

import sys
import time
from collections import defaultdict

import numpy as np
import pandas
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from unbraid import Disentangler

SEEDS = 5
SITE_METHODS = {
    "plain": ("plain", {}),
    "clear-debiased, found groups": ("clear-debiased", {}),
    "clear-debiased, given groups": ("clear-debiased", {"method.groups": "given"}),
}


def shifted(x: pandas.DataFrame, site: np.ndarray, seed: int) -> pandas.DataFrame:
    """Each column reads higher or lower at the second site, by about one standard deviation."""
    return x + np.outer(site, np.random.default_rng(seed).normal(size=x.shape[1]) * x.std())


def main(first: int = 0) -> None:
    scores, seeds = defaultdict(list), range(first, first + SEEDS)
    for name in ("breast_cancer", "wine"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        for seed in seeds:
            x0, x1, y0, y1 = train_test_split(x, y, test_size=0.3, stratify=y, random_state=seed)
            logistic = make_pipeline(StandardScaler(), LogisticRegression())
            scores[name, "logistic regression"].append(logistic.fit(x0, y0).score(x1, y1))
            began = time.process_time()
            scores[name, "default"].append(
                Disentangler(random_state=seed).fit(x0, y0).score(x1, y1)
            )
            scores[name, "its seconds"].append(time.process_time() - began)
    x, y = datasets.load_breast_cancer(return_X_y=True, as_frame=True)
    for seed in seeds:
        # The site follows the label in 95% of training, and is against it in all of the test.
        train, test = train_test_split(
            np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed
        )
        site = y.to_numpy() ^ (np.random.default_rng([seed, 1]).random(len(y)) < 0.05)
        site[test] = 1 - y[test]
        seen = shifted(x, site, seed)
        for name, (method, settings) in SITE_METHODS.items():
            model = Disentangler(
                method, settings=settings | {"data.held_out": 0}, random_state=seed
            )
            model.fit(seen.iloc[train], y[train], groups=site[train])
            scores["site shift", name].append(model.score(seen.iloc[test], y[test]))
    for (data, name), values in scores.items():
        print(f"{data:<15}{name:<30}{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
