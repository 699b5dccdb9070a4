"""Start-up time, and how time and memory change with ten times the data.

python benchmarks/scaling.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas
from measuring import unbraid

from unbraid.data.digits import bundled_digits

USUAL = 60_000
rng = np.random.default_rng(0)


def write(folder: Path, count: int) -> dict[str, Path]:
    digits, labels = bundled_digits()
    rows = rng.integers(len(labels), size=count)
    np.savez(pictures := folder / f"{count}.npz", x=digits[rows], y=labels[rows])
    frame = pandas.DataFrame(rng.normal(size=(count, 20)).round(3)).add_prefix("f")
    frame.assign(label=frame["f0"] > 0).to_csv(table := folder / f"{count}.csv", index=False)
    return {"pictures": pictures, "table": table}


print(f"--help: {np.median([unbraid('--help').wall for _ in range(9)]):.2f} s")
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    small, large = (write(folder, count) for count in (USUAL, 10 * USUAL))
    for kind in small:
        run = folder / kind
        commands = {
            "train, 200 steps": (["train"], ["--steps", 200, "--out", run, "--overwrite"]),
            "predict": (["predict", run], ["--out", folder / "predictions.csv"]),
            "encode": (["encode", run], ["--out", folder / "codes.npz"]),
        }
        for name, (before, after) in commands.items():
            a, b = (unbraid(*before, data[kind], *after) for data in (small, large))
            print(
                f"{kind}, {name}: {a.cpu:.0f} to {b.cpu:.0f} CPU s ({b.cpu / a.cpu:.1f} times), "
                f"{a.private:.2f} to {b.private:.2f} GiB",
                flush=True,
            )
