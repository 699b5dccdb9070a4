"""Writes data in styles unlike Styled-MNIST's six, to check that debiasing is not fitted to those.

python benchmarks/other_styles.py digits digits.npz
python benchmarks/other_styles.py pneumoniamnist.npz scanners.npz
"""

import sys

import numpy as np
from scipy import ndimage

from unbraid.datasets.digits import mnist_digits
from unbraid.sources.opening import open_data

rng = np.random.default_rng(0)
ROWS, COLUMNS = np.mgrid[:28, :28]
DIGIT_STYLES = {
    "blurred": lambda x: ndimage.gaussian_filter(x, (0, 1.3, 1.3)),
    "noisy": lambda x: 0.7 * x + rng.normal(0.16, 0.14, x.shape),
    "thick": lambda x: ndimage.grey_dilation(x, (1, 3, 3)),
    "shaded": lambda x: 0.6 * x + COLUMNS / 69,
    "chequered": lambda x: 0.65 * x + 0.35 * ((ROWS // 4 + COLUMNS // 4) % 2),
    "embossed": lambda x: 0.5 + 0.6 * (x - np.roll(x, (1, 1), (1, 2))),
}
SCANNERS = {
    "as taken": lambda x: x,
    "dark": lambda x: x**2.2,
    "washed out": lambda x: 0.5 * x + 0.4,
    "grainy": lambda x: x + rng.normal(0, 0.06, x.shape),
}


def main(source: str, out: str) -> None:
    if source == "digits":
        pictures, labels = (array[:36_000] for array in mnist_digits())
        styles = DIGIT_STYLES
    else:
        data = open_data(source)
        pictures, labels, styles = data.samples[data.rows], data.labels.spelled(), SCANNERS
    names, x = rng.choice(list(styles), len(labels)), pictures / 255
    for name, style in styles.items():
        x[names == name] = style(x[names == name])
    np.savez(out, x=(255 * x.clip(0, 1)).round().astype(np.uint8), y=labels, style=names)


if __name__ == "__main__":
    main(*sys.argv[1:])
