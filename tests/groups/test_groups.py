import numpy as np
import pytest

from unbraid.groups.clustering import describe_groups, find_groups, or_coarse
from unbraid.groups.confounding import measure_confounding
from unbraid.groups.groups import log_priors


def test_distinct_clouds_are_found_and_one_cloud_is_left_whole():
    rng = np.random.default_rng(0)
    cloud, labels = rng.normal(size=(1500, 4)), rng.integers(3, size=1500)
    truth = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
    apart = cloud + 15 * np.eye(4)[truth]
    np.testing.assert_array_equal(find_groups(apart, labels, 0).assign(apart), truth)
    np.testing.assert_array_equal(describe_groups(apart, truth).assign(apart), truth)
    assert set(find_groups(cloud, labels, 0).groups) == {0}
    assert len(set(find_groups(cloud, labels, 0, merge=False).groups)) > 5


@pytest.mark.parametrize(
    ("counts", "verdict", "accuracy"),
    [
        ([[50, 50], [50, 50]], "none", 0.5),
        ([[4, 1], [1, 4]], "none", 0.8),
        ([[600, 400], [400, 600]], "mild", 0.6),
        ([[990, 10], [10, 990]], "strong", 0.99),
        ([[900, 0], [0, 100], [0, 0]], "coincide", 1),
        ([[900, 100]], "none", 0.5),
        ([[0, 200, 200], [1000, 800, 800]], "mild", 0.4),
        ([[0, 10, 10], [990, 990, 990]], "none", 1.01 / 3),
    ],
)
def test_verdicts(counts, verdict, accuracy):
    confounding = measure_confounding(np.array(counts))
    assert (confounding.verdict, confounding.accuracy) == (verdict, pytest.approx(accuracy))


def test_offsets_are_smoothed_log_priors():
    shares = np.exp(log_priors(np.array([[9, 0], [3, 4]]), floor=0.01))
    expected = np.array([[9.75 / 10, 0.25 / 10], [3.75 / 8, 4.25 / 8]]) + [0.015, 0.005]
    np.testing.assert_allclose(shares, expected, rtol=1e-6)


@pytest.mark.parametrize("agree", [0.88, 0.5])
def test_styles_that_blend_are_cut_only_where_that_shows_confounding(agree):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    style = np.where(rng.random(400) < agree, y, 1 - y)
    features = np.outer(2.2 * style + rng.normal(size=400), np.ones(20))
    features += rng.normal(size=(400, 20))
    joined = find_groups(features, y, 0)
    groups = or_coarse(joined, features, y, 0).assign(features)
    assert joined.groups.max() == 0 and len(set(groups)) == (4 if agree > 0.5 else 1)
