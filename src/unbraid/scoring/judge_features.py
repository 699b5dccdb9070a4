"""Features of pictures and texts for the judge of swaps. They owe nothing to a run.

Each function takes samples, of which the first `fitted` set the scale or the vocabulary.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, conv2d

_FILTERS, _PLACES = 32, 6
_MAX_WORDS = 2000


def of_pictures(pictures: Sequence[Tensor], fitted: int) -> np.ndarray:
    """The strength of random filters' responses, in each part of the picture."""
    shape, generator = (_FILTERS, len(pictures[0]), 5, 5), torch.Generator().manual_seed(0)
    weight = torch.randn(shape, generator=generator)
    weight -= weight.mean((1, 2, 3), keepdim=True)
    weight[: _FILTERS // 4] = (
        weight[: _FILTERS // 4].abs() / 5
    )  # these see tone, and the rest edges
    parts = torch.stack(list(pictures)).split(64)
    pooled = (adaptive_avg_pool2d(conv2d(x, weight, padding=2).abs_(), _PLACES) for x in parts)
    x = torch.cat(list(pooled)).flatten(1).sqrt().numpy()
    return (x - x[:fitted].mean(0)) / (x[:fitted].std(0) + 0.01)


def of_texts(texts: Sequence[str], fitted: int) -> np.ndarray:
    """TF-IDF of the commonest words and pairs of words."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    counter = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), max_features=_MAX_WORDS)
    return counter.fit(texts[:fitted]).transform(texts).toarray()
