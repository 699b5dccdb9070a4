"""The robustness index, against a loop over the samples."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cosine

from unbraid import UnbraidError
from unbraid.metrics import robustness_index


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(3, 9))
def test_it_agrees_with_a_loop(seed, count):
    rng = np.random.default_rng(seed)
    z, (y, sites), who = rng.normal(size=(24, 4)), rng.integers(3, size=(2, 24)), np.arange(24) // 3
    kinds = [
        (y[a] == y[b], sites[a] == sites[b])
        for a in range(24)
        for b in sorted(np.flatnonzero(who != who[a]), key=lambda b: cosine(z[a], z[b]))[:count]
    ]
    good, bad = kinds.count((True, False)), kinds.count((False, True))
    found = robustness_index(z, y, sites.astype(str), subjects=who, neighbours=count)
    assert found == pytest.approx(good / (good + bad))


@pytest.mark.parametrize("sites", [np.zeros(30), np.arange(30) % 2, np.arange(29)])
def test_sites_that_cannot_be_told_from_the_classes_are_refused(sites):
    with pytest.raises(UnbraidError, match="sites"):
        robustness_index(np.random.default_rng(0).normal(size=(30, 3)), np.arange(30) % 2, sites)
