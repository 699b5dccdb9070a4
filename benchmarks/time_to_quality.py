"""The whole train command on Styled-MNIST: the default beside the paper's recipe. About 20 minutes.

python benchmarks/time_to_quality.py
"""

import json
import tempfile
from pathlib import Path

from measuring import unbraid

GMIG, ELBO = 0.305, -54.2  # the paper's
RUNS = [("paper", 0), ("fast", 3), ("fast", 4), ("fast", 5)]  # beta was chosen on other seeds

with tempfile.TemporaryDirectory() as scratch:
    seconds = []
    for preset, seed in RUNS:
        out = Path(scratch) / f"{preset}-{seed}"
        chosen = ["--method", "clear", "--preset", preset, "--seed", seed, "--device", "cpu"]
        seconds.append(unbraid("train", "styled-mnist", *chosen, "--out", out).cpu)
        scores = json.loads((out / "metrics.json").read_text())
        print(
            f"{preset}, seed {seed}: {seconds[-1]:.0f} CPU s, 1/{seconds[0] / seconds[-1]:.1f} of "
            f"the paper's; gMIG {scores['gmig']:.3f}, ELBO {scores['elbo']:.1f}, accuracy "
            f"{scores['accuracy']:.3f}; both reached: "
            f"{scores['gmig'] >= GMIG and scores['elbo'] >= ELBO}",
            flush=True,
        )
