"""The scores of cells' neighbours."""

import numpy as np
import pytest

from unbraid.metrics.mixing import mixing

BATCHES, TYPES = np.arange(600) % 3, np.arange(600) // 150


def test_the_scores_are_those_of_scib_metrics():
    """The figures are from scib-metrics 0.5.10, called as in benchmarks/mixing.py."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 8)) + 0.6 * rng.normal(size=(3, 8))[BATCHES]
    z += 0.8 * rng.normal(size=(4, 8))[TYPES]
    for unit in (1, 1e-6, 1e6):
        scores = mixing(unit * z, BATCHES, TYPES)
        assert scores == pytest.approx((0.469279, 0.559604, 0.526071), abs=1e-5)


def test_batches_that_lie_apart_do_not_mix_and_one_type_has_no_score():
    z = np.random.default_rng(0).normal(size=(600, 2)) + 100 * BATCHES[:, None]
    assert mixing(z, BATCHES, 0 * TYPES) == (pytest.approx(0), None, None)
