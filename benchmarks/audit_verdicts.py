"""How often the audit of pictures finds a shortcut that is there, and how often one that is not.

python benchmarks/audit_verdicts.py DATA_FOLDER [FIRST_DRAW] [DRAWS]

No site is named. With sites the verdict is a test on their counts.
"""

import io
import sys
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from planted import SHORTCUTS

import unbraid
from unbraid.studies.tables import as_markdown

_SIZES, _AGREE, _SIDE = (300, 600, 1200), 0.95, 56
# Each with the source whose pictures get shortcuts planted in them, or None for any.
_ZIPS = {
    "blood": ("pictures/blood.zip", "barcelona"),
    "mitoses": ("pictures/mitoses.zip", None),
    "pacs": ("pacs/pacs160.zip", "art_painting"),
    "office": ("pictures/office_caltech.zip", None),
}


@cache
def pictures(folder: Path, name: str, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N, H, W, C) bytes, with the classes and the sources."""
    if name == "x-rays":
        found = np.load(folder / "medical/pneumoniamnist_balanced.npz")
        return found["train_images"][..., None], (y := found["train_labels"][:, 0]), 0 * y
    with zipfile.ZipFile(folder / _ZIPS[name][0]) as files:
        paths = [path for path in files.namelist() if path.endswith(".jpg")]
        each = (Image.open(io.BytesIO(files.read(path))).convert("RGB") for path in paths)
        x = np.array([one.resize((side, side), Image.LANCZOS) for one in each])
    sources, classes = np.array([path.split("/")[-3:-1] for path in paths]).T
    return x, np.unique(classes, return_inverse=True)[1], sources


def is_found(x: np.ndarray, y: np.ndarray) -> bool:
    return unbraid.audit(x, y).verdict not in ("none", "unknown")


def planted(folder: Path, name: str, size: int, kind: str | None, seed: int) -> bool:
    """The classes are cut into two sides, and one side mostly gets the shortcut."""
    (x, y, sources), rng = pictures(folder, name, _SIDE), np.random.default_rng(seed)
    source = _ZIPS.get(name, (None, None))[1]
    pool = rng.permutation(np.flatnonzero(sources == source) if source else len(y))
    classes = rng.permutation(y.max() + 1)
    while (np.bincount(y[pool])[classes[:-1]].sum() >= size) and len(classes) > 2:
        classes = classes[:-1]
    rows = np.concatenate([pool[y[pool] == k][: size // len(classes)] for k in classes])
    x, y = x[rows] / 255, y[rows]
    if kind:
        marked = np.isin(y, classes[::2]) == (rng.random(len(y)) < _AGREE)
        x[marked] = SHORTCUTS[kind](x[marked], rng)
    return is_found((255 * x.clip(0, 1)).round().astype(np.uint8), y)


def real(folder: Path, name: str, size: int, confounded: bool, seed: int) -> bool | None:
    """Two classes from two sources: evenly, or mostly one each. None if no pair has enough."""
    (x, y, sources), rng = pictures(folder, name, 96), np.random.default_rng(seed)
    main = _AGREE if confounded else 0.5
    wanted = np.round(size / 2 * np.array([main, 1 - main, 1 - main, main])).astype(int)
    for _ in range(200):
        classes, sites = (rng.permutation(np.unique(part))[:2] for part in (y, sources))
        cells = [np.flatnonzero((y == k) & (sources == s)) for k in classes for s in sites]
        if all(len(cell) >= count for cell, count in zip(cells, wanted, strict=True)):
            each = zip(cells, wanted, strict=True)
            rows = np.concatenate([rng.permutation(cell)[:count] for cell, count in each])
            return is_found(x[rows], y[rows])
    return None


def main(folder: Path, first: int = 0, draws: int = 10) -> None:
    def row(name: str, size: int, cases: list[list[bool | None]]) -> list[str]:
        cells = [f"{sum(found)} of {len(found)}" if None not in found else "" for found in cases]
        print(name, size, cells, file=sys.stderr, flush=True)
        return [name, str(size), *cells]

    table, seeds = [["", "pictures", *SHORTCUTS, "false alarms"]], range(first, first + draws)
    twice = range(first, first + 2 * draws)
    for name, sizes in (("x-rays", _SIZES), *((name, _SIZES[:1]) for name in _ZIPS)):
        for size in sizes:
            cases = [[planted(folder, name, size, kind, n) for n in seeds] for kind in SHORTCUTS]
            clean = [planted(folder, name, size, None, n) for n in twice]
            table.append(row(name, size, [*cases, clean]))
    print(as_markdown(table))
    table = [["", "pictures", "found", "false alarms"]]
    for name in ("blood", "mitoses"):
        for size in (200, 300):
            cases = [(True, seeds), (False, twice)]
            found = [[real(folder, name, size, how, n) for n in some] for how, some in cases]
            table.append(row(name, size, found))
    print(as_markdown(table))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
