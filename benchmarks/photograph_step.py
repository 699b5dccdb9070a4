"""The two steps that learn to draw 64x64 photographs, beside a matrix product on the same core.

python benchmarks/photograph_step.py

A step's cost is the difference between a longer fit and a shorter one, over the steps between them.
"""

import time

import numpy as np
import torch
from textbook import print_beside_products
from torch.utils.flop_counter import FlopCounterMode

from unbraid.core.process import tune_process
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from

TIMED, COUNTED = 60, 2  # steps
PICTURES = np.random.default_rng(0).integers(256, size=(128, 64, 64, 3), dtype=np.uint8)
SHORT = {"training.steps": 2, "drawing.steps": 2, "classifier.steps": 1}


def seconds(steps: dict[str, int]) -> float:
    settings = {"network.kind": "photograph", "training.threads": 1, "training.device": "cpu"}
    plan = make_plan(dataset_from(PICTURES, np.arange(128) % 4), settings | SHORT | steps)
    began = time.process_time()
    fit(plan)
    return time.process_time() - began


def operations(steps: dict[str, int]) -> int:
    with FlopCounterMode(display=False) as counter:
        seconds(steps)
    return counter.get_total_flops()


if __name__ == "__main__":
    tune_process()
    torch.set_num_threads(1)
    fewest = operations({})  # which also warms up
    for key in ("training.steps", "drawing.steps"):
        each = (seconds({key: SHORT[key] + TIMED}) - seconds({})) / TIMED
        count = (operations({key: SHORT[key] + COUNTED}) - fewest) / COUNTED
        print_beside_products(f"{key}, {1000 * each:.0f} ms each", count / each)
