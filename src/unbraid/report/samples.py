"""Choosing samples to show, and maps of the codes."""

from collections import Counter

import numpy as np

from unbraid.core.seeds import stream
from unbraid.data.dataset import Dataset, spelling
from unbraid.data.inputs import Rendered

MAPPED_SAMPLES = 1000


def varied_rows(dataset: Dataset, count: int) -> np.ndarray:
    """Picks samples that cover as many classes and styles as they can, however well they do."""
    rows, columns = dataset.rows, (dataset.labels, dataset.styles)
    labels, styles = (c.numbers[rows].tolist() if c else [0] * len(rows) for c in columns)
    candidates = stream(0, "showcase").permutation(len(rows))[:2000].tolist()
    of_label, of_style, chosen = Counter[int](), Counter[int](), list[int]()
    while candidates and len(chosen) < count:
        best = min(candidates, key=lambda n: (of_label[labels[n]], of_style[styles[n]]))
        candidates.remove(best)
        chosen.append(best)
        of_label[labels[best]] += 1
        of_style[styles[best]] += 1
    return rows[sorted(chosen, key=lambda n: labels[n])]


def code_map(code: np.ndarray) -> np.ndarray:
    """Maps codes to (N, 2) by t-SNE. Those too few, too narrow or all alike stay as they are."""
    from sklearn.manifold import TSNE

    if len(code) < 8 or code.shape[1] < 2 or np.ptp(code, axis=0).max() < 1e-6:
        return np.pad(code, ((0, 0), (0, 1)))[:, :2]
    perplexity = min(30, (len(code) - 1) / 3)
    return TSNE(perplexity=perplexity, max_iter=450, angle=0.7, random_state=0).fit_transform(code)


_MAX_LETTERS, _MAX_COLUMNS = 300, 30


def brief(sample: Rendered) -> str | dict[str, str]:
    """Cuts a text or a row to what a page can show."""
    if isinstance(sample, dict):
        return {name: spelling(value)[:40] for name, value in list(sample.items())[:_MAX_COLUMNS]}
    text = str(sample)
    return text[:_MAX_LETTERS] + "…" * (len(text) > _MAX_LETTERS)
