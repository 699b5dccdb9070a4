"""Runs another benchmark with the tuned constants of `sites/` moved at random.

python benchmarks/sensitivity.py DRAW benchmarks/real_data.py DATA_FOLDER OUT_FOLDER

Each constant is multiplied by its own factor between 1/2 and 2. Draw 0 moves none. Give each draw
its own OUT_FOLDER. A result that stays the same does not hang on the exact values.
"""

import runpy
import sys
from importlib import import_module

import numpy as np

CONSTANTS = {
    "effects": "_MIN_VARIANCE _LEAST _SHRINKAGE",
    "placement": "_ROUNDS _FREEDOM",
    "predicting.selection": "_MARGIN _SMALL_CELL _SURE _RIDGE _MIN_SHARE",
    "predicting.candidates": "_BATCH _SHRINKAGES PENALTIES",
    "adapting.adaptation": "_FAVOUR",
    "adapting.deciding": "MIN_ROWS SURE _STRAY",
    "adapting.em": "_ROUNDS _AXES _CELL_SHARE _RARE _DOUBT",
    "adapting.rehearsal": "_HARM _HARM_COUNTS _NOISE",
    "adapting.separation": "_FOLDS _LEAST_SLOPE",
    "harmonizing.components": "_WILD",
    "harmonizing.effects": "_ROUNDS _MAX_STEP _PRIOR_ROWS",
    "harmonizing.fitting": "_SIGNAL_AXES _MIN_REPLICATES _LEAST_NOISE",
    "harmonizing.outliers": "_FENCE _COUNTS_FENCE",
    "harmonizing.populations": "_AXES _SITE_AXES _MIN_ROWS _MIN_SHARE _VALLEY _APART _MIN_EVIDENCE",
    "harmonizing.shifts": "_MIN_FREE _NOISE_AXES _BIAS_COST",
    "harmonizing.spreads": "WILD _MIN_ROWS _MAX_RATIO",
}


def moved(value: float | tuple, factor: float) -> float | tuple:
    """Multiplies a number or a grid. A count stays whole."""
    if isinstance(value, tuple):
        return tuple(factor * one for one in value)
    return round(factor * value) if isinstance(value, int) else factor * value


if __name__ == "__main__":
    rng = np.random.default_rng(draw := int(sys.argv[1]))
    for place, names in CONSTANTS.items() if draw else ():
        module = import_module(f"unbraid.sites.{place}")
        for name in names.split():
            setattr(module, name, moved(getattr(module, name), 2 ** rng.uniform(-1, 1)))
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
