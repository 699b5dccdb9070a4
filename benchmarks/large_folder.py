"""Trains twice on a made-up folder of 100,000 pictures, and prints the memory and the decoding.

python benchmarks/large_folder.py SCRATCH_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from measuring import unbraid
from PIL import Image

COUNT = 100_000


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for label in range(10):
        (place := folder / "pictures" / str(label)).mkdir(parents=True, exist_ok=True)
        for number in range(COUNT // 10):
            picture = np.empty((64, 64, 3), np.uint8)
            picture[:] = rng.integers(0, 160, 3)
            picture[6 * label : 6 * label + 8, rng.integers(24) : 56] = 255
            Image.fromarray(picture).save(place / f"{number}.jpg")
    for name, steps in (("first", []), ("again, 10 steps", ["--steps", 10])):
        command = ["train", folder / "pictures", "--out", folder / "run", "--overwrite", *steps]
        used = unbraid(*command, UNBRAID_CACHE=str(folder / "cache"))
        print(
            f"{name}: {used.wall:.0f} s, {used.private:.2f} GiB private, {used.resident:.2f} GiB "
            f"with mapped files, decoded: {'Decoding pictures' in used.said}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
