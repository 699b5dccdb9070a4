"""What `adapt` gains or costs when the target is a number, beside centring the new site.

python benchmarks/adapting_numbers.py DATA_FOLDER
"""

import sys
import warnings
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pandas
from harmonizing_sets import whole

import unbraid
from unbraid.studies.tables import as_markdown, spread

_TARGETS = {"nir_tablets": "value", "fcon1000": "age", "abide": "age"}


def splits(name: str, known: pandas.DataFrame) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks to train and to test on. No tablet is on both sides."""
    sites = known["style"]
    if name != "nir_tablets":
        yield from ((sites != site, sites == site) for site in sites.value_counts().index[:5])
        return
    tablets = pandas.factorize(known["sample"])[0]
    for seed, (old, new) in product(range(3), permutations(sites.unique())):
        trains = (np.random.default_rng(seed).random(tablets.max() + 1) < 2 / 3)[tablets]
        yield trains & (sites == old), ~trains & (sites == new)


def main(folder: Path) -> None:
    table = [["", "before", "centred", "adapted", "worst change"]]
    for name, target in _TARGETS.items():
        (x, known), errors = whole(folder, name), []
        for train, test in splits(name, known):
            y, sites = known[target], known["style"][train]
            model = unbraid.DisentanglerRegressor(steps=1, random_state=0)
            model.fit(x[train], y[train], sites=sites if sites.nunique() > 1 else None)
            centred = x[test] - x[test].mean() + x[train].mean()
            each = *map(model.predict, (x[test], centred)), model.adapt(x[test]).predict(x[test])
            errors.append([np.abs(guesses - y[test]).mean() for guesses in each])
        worst = max(after - before for before, _, after in errors)
        table.append([name, *(spread(list(e)) for e in np.transpose(errors)), f"{worst:+.2f}"])
    print(as_markdown(table))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
