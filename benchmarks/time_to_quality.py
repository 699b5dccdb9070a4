"""The whole train command on Styled-MNIST: the default beside the paper's recipe. About 15 minutes.

python benchmarks/time_to_quality.py
"""

import json
import tempfile
from pathlib import Path

from measuring import unbraid

GMIG, ELBO = 0.305, -54.2  # the paper's
SEEDS = 3, 4, 5  # the settings were chosen on others
RECIPES = {
    "paper": (["--preset", "paper"], [0]),
    "default": ([], SEEDS),
    "short": (["--steps", 600, "--set", "method.beta=0.11"], SEEDS),  # aims at the paper's scores
    "one step": (["--steps", 1], [0]),  # what is not training
}

with tempfile.TemporaryDirectory() as scratch:
    seconds = []
    # It fills the cache, so that no recipe pays for drawing the styles.
    unbraid("train", "styled-mnist", "--method", "clear", "--steps", 1, "--out", f"{scratch}/first")
    for name, (flags, seeds) in RECIPES.items():
        for seed in seeds:
            out = Path(scratch) / f"{name}-{seed}"
            chosen = ["--method", "clear", *flags, "--seed", seed, "--device", "cpu"]
            seconds.append(unbraid("train", "styled-mnist", *chosen, "--out", out).cpu)
            scores = json.loads((out / "metrics.json").read_text())
            print(
                f"{name}, seed {seed}: {seconds[-1]:.0f} CPU s, 1/{seconds[0] / seconds[-1]:.1f} "
                f"of the paper's; gMIG {scores['gmig']:.3f}, ELBO {scores['elbo']:.1f}, accuracy "
                f"{scores['accuracy']:.3f}, style leakage {scores['style_leakage']:.2f}; both "
                f"reached: {scores['gmig'] >= GMIG and scores['elbo'] >= ELBO}",
                flush=True,
            )
