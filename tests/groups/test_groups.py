import numpy as np
import pytest

from unbraid.core.errors import recording
from unbraid.core.grouping import log_priors
from unbraid.groups.clustering import describe_groups, find_groups, or_coarse, separation
from unbraid.groups.confounding import has_scattered_exceptions, measure_confounding
from unbraid.planning.labelling import fit_label_offsets
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from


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


def test_exceptions_are_scattered_where_a_shortcut_fails_and_not_where_looks_blend():
    rng, main = np.random.default_rng(0), 300 * np.eye(8, dtype=int)
    assert has_scattered_exceptions(main + rng.poisson(0.4, (8, 8)))
    assert not has_scattered_exceptions(main + 5 * np.roll(np.eye(8, dtype=int), 1, 0))
    assert not has_scattered_exceptions(main)


def test_separation_compares_groups_with_the_classes_within_them():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(2, size=(2, 8000))
    features = rng.normal(size=(8000, 5)) + np.outer(groups, [6, 0, 0, 0, 0])
    features[:, 1] += 2 * y
    # Cells of two groups lie 36 or 36 + 4 apart, squared, and those of one group 4.
    assert separation(features, groups, y) == pytest.approx(38 / 4, rel=0.1)
    assert separation(features, y, y) == np.inf


@pytest.mark.parametrize(
    ("apart", "strays", "guards"),
    [(0.2, 0, False), (0.2, 0.08, True), (0.7, 0, False), (0.7, 0.3, True)],
)
def test_groups_of_the_classes_own_colours_do_not_reach_training(apart, strays, guards):
    rng, y = np.random.default_rng(0), np.arange(600) % 4
    group = (y // 2) ^ (rng.random(600) < strays)
    tones = np.c_[0.1 + apart * group, 0.4 + 0.05 * (y % 2), 0.5 + 0 * y]
    x = (tones + rng.normal(0, 0.015, (600, 3)))[:, None, None] + rng.normal(
        0, 0.03, (600, 8, 8, 3)
    )
    plan = make_plan(dataset_from((255 * x.clip(0, 1)).astype(np.uint8), y), {})
    with recording() as said:
        labelling = fit_label_offsets(plan)
    assert len(labelling.groups.names) > 1 and (len(labelling.offsets) > 1) == guards
    assert any("may be what makes the classes" in line for line in said) != guards
