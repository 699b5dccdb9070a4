"""DINOv2's and BART's features in float32 and in bfloat16: their speed, and a probe's accuracy.

    python benchmarks/feature_speed.py DATA_FOLDER

RESULTS.md says what the folder must hold. It takes about seven minutes.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from real_sets import SETS, opened
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from unbraid.core.process import tune_process
from unbraid.planning.configuring import configure
from unbraid.planning.preparing import make_plan, prepare, split_data
from unbraid.studies.protocols import thinned

tune_process()
for name, own in (("pacs", {"data.side": 112}), ("reviews", {})):
    dataset, scores = opened(Path(sys.argv[1]), name), []
    chosen = SETS[name].settings | own | {"training.threads": 1, "training.device": "cpu"}
    with tempfile.TemporaryDirectory() as os.environ["UNBRAID_CACHE"]:
        make_plan(thinned(dataset, 10), chosen)  # loads the model, which is not timed
    for precision in ("float32", "bfloat16"):
        with tempfile.TemporaryDirectory() as os.environ["UNBRAID_CACHE"]:
            setup = configure(dataset, chosen | {"data.precision": precision})
            split, began = split_data(setup), time.process_time()
            plan = prepare(setup, split)
            rows = np.union1d(*split)
            rate = len(rows) / (time.process_time() - began)
            x = plan.inputs.vectors(rows)
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
        probe, y = LogisticRegression(C=0.01, max_iter=500), plan.dataset.labels.numbers[rows]
        scores.append(cross_val_score(probe, x, y, cv=folds))
        print(f"{name}, {precision}: {rate:.0f} a second; accuracy {scores[-1].mean():.4f}")
    gaps = scores[1] - scores[0]
    print(f"{name}: bfloat16 changes it by {gaps.mean():+.4f} ± {gaps.std(ddof=1):.4f}", flush=True)
