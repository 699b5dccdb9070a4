"""How often the audit finds confounding that is there, and how often it finds some that is not.

python benchmarks/audit_verdicts.py DATA_FOLDER [FIRST_DRAW] [DRAWS]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from real_sets import SETS, opened

from unbraid.data.dataset import Dataset
from unbraid.evaluation.audit import audit_data
from unbraid.groups.confounding import contingency_table
from unbraid.studies.tables import as_markdown
from unbraid.training.devices import cpu_setup

_MAIN_SHARE, _MAX_PER_CLASS, _TRIES = 0.88, 300, 10


def drawn(dataset: Dataset, confounded: bool, seed: int) -> Dataset:
    """Up to three classes in as many styles: evenly, or with 88% of each in a style of its own.

    Of some random choices of classes and styles it takes the one that gives the most samples.
    """
    rng, rows = np.random.default_rng(seed), dataset.rows
    y, styles = dataset.labels.numbers[rows], dataset.styles.numbers[rows]
    counts = contingency_table(y, styles, (y.max() + 1, styles.max() + 1))
    size = min(3, *counts.shape)
    rest = (1 - _MAIN_SHARE) / (size - 1)
    shares = (
        np.where(np.eye(size), _MAIN_SHARE, rest) if confounded else np.full((size,) * 2, 1 / size)
    )
    choices = [[rng.permutation(n)[:size] for n in counts.shape] for _ in range(_TRIES)]
    room = [min(_MAX_PER_CLASS, (counts[np.ix_(*choice)] / shares).min()) for choice in choices]
    classes, sites = choices[np.argmax(room)]
    kept = [
        rng.permutation(rows[(y == classes[i]) & (styles == sites[j])])[: round(max(room) * share)]
        for (i, j), share in np.ndenumerate(shares)
    ]
    return dataset.only(np.concatenate(kept))


def main(folder: Path, first: int = 0, draws: int = 10) -> None:
    table = [["", "samples", "found", "found with sites", "false alarms", "false with sites"]]
    for name, real in SETS.items():
        alarms, sizes = np.zeros((2, 2), int), []
        for confounded, seed in np.ndindex(2, draws):
            data = drawn(opened(folder, name), bool(confounded), first + seed)
            found = audit_data(data, real.settings)
            verdicts = found.by_group.confounding.verdict, found.verdict
            alarms[1 - confounded] += [verdict != "none" for verdict in verdicts]
            sizes.append(len(data.rows))
        cells = [f"{count} of {draws}" for count in alarms.ravel()]
        table.append([name, f"{min(sizes)} to {max(sizes)}", *cells])
        print(table[-1], file=sys.stderr, flush=True)
    print(as_markdown(table))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with cpu_setup(1):
        main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
