"""Two runs at once beside the same two in a row, each with the threads it picks by itself.

python benchmarks/busy_machine.py
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import unbraid


def train(seed: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        chosen = ["--method", "clear", "--steps", 600, "--seed", seed, "--device", "cpu"]
        unbraid("train", "demo-digits", *chosen, "--out", out, threads=None)


seconds = {}
for at_once in (1, 2):
    began = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(train, range(2)))
    seconds[at_once] = time.monotonic() - began
print(
    f"In a row {seconds[1]:.0f} s, at once {seconds[2]:.0f} s: {seconds[2] / seconds[1]:.2f} "
    "times as long"
)
