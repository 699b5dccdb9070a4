"""Start-up time, and how time and memory change with ten times the rows, or the columns.

python benchmarks/scaling.py [typical] [pictures] [rows] [columns]
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas
from measuring import unbraid

from unbraid.datasets.digits import bundled_digits

ROWS, COLUMNS, WIDE_ROWS = 60_000, 2000, 500
ON_ROWS = {
    "train, 200 steps": "train {data} --steps 200 --out {run}",
    "predict": "predict {run} {data} --out {run}.csv",
    "encode": "encode {run} {data} --out {run}.npz",
}
ON_COLUMNS = {
    "train": "train {data} --out {run}",
    "audit": "audit {data} --out {run}-audit",
    "evaluate": "evaluate {run} {data}",
    "predict": "predict {run} {data} --out {run}.csv",
    "encode": "encode {run} {data} --out {run}.npz",
    "swap": "swap {run} {data}-few.csv {data}-few.csv --out {run}.csv",
    "interpolate": "interpolate {run} {data}-few.csv {data}-few.csv --along style --out {run}.csv",
    "traverse": "traverse {run} --out {run}.csv",
    "report": "report {run}",
    "export": "export {run} --out {run}.onnx",
    "compare": "compare {data} --methods plain --seeds 1 --out {run}-study",
}
rng = np.random.default_rng(0)


def pictures(folder: Path, times: int) -> Path:
    digits, labels = bundled_digits()
    rows = rng.integers(len(labels), size=times * ROWS)
    np.savez(path := folder / "data.npz", x=digits[rows], y=labels[rows])
    return path


def table(folder: Path, rows: int, columns: int) -> Path:
    frame = pandas.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("f")
    frame = frame.assign(label=frame.iloc[:, : columns // 20].sum(axis=1) > 0)
    frame.to_csv(path := folder / "data.csv", index=False)
    frame[:4].to_csv(f"{path}-few.csv", index=False)
    return path


def table_with_sites(folder: Path) -> Path:
    """10,000 rows by 200 columns: six classes, half of each from a site of its own."""
    y = rng.integers(6, size=10_000)
    site = np.where(rng.random(len(y)) < 0.5, y, rng.integers(6, size=len(y)))
    by_class, by_site = rng.normal(size=(2, 6, 200))
    x = 0.2 * by_class[y] + 0.5 * by_site[site] + rng.normal(size=(len(y), 200))
    frame = pandas.DataFrame(x.round(3)).add_prefix("f").assign(label=y, style=site)
    frame.to_csv(path := folder / "data.csv", index=False)
    return path


def compare_sizes(title: str, write: Callable[[Path, int], Path], lines: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        places = [
            {"data": write(Path(folder), times), "run": Path(folder) / "run"}
            for folder, times in ((small, 1), (large, 10))
        ]
        for name, line in lines.items():
            a, b = (unbraid(*(word.format(**at) for word in line.split())) for at in places)
            print(
                f"{title}, {name}: {a.cpu:.0f} to {b.cpu:.0f} CPU s ({b.cpu / a.cpu:.1f} times), "
                f"{a.private:.2f} to {b.private:.2f} GiB",
                flush=True,
            )


wanted = sys.argv[1:] or ["typical", "pictures", "rows", "columns"]
print(f"--help: {np.median([unbraid('--help').wall for _ in range(9)]):.2f} s")
if "typical" in wanted:
    with tempfile.TemporaryDirectory() as at:
        data = table_with_sites(Path(at))
        for name, flags in (("with sites", ["--site", "style"]), ("without", [])):
            took = unbraid("train", data, *flags, "--out", Path(at) / name)
            print(f"10,000 by 200, {name}: {took.cpu:.0f} CPU s, {took.private:.2f} GiB")
if "pictures" in wanted:
    compare_sizes("pictures", pictures, ON_ROWS)
if "rows" in wanted:
    compare_sizes("long table", lambda at, n: table(at, n * ROWS, 20), ON_ROWS)
if "columns" in wanted:
    compare_sizes("wide table", lambda at, n: table(at, WIDE_ROWS, n * COLUMNS), ON_COLUMNS)
