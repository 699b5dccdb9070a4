"""The conditional permutation test, against an exhaustive count and a textbook's analysis."""

from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from unbraid.data.predictions import Predictions
from unbraid.sites.leaning.dependence import dependence, holm
from unbraid.sites.leaning.suspects import Suspect

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def found(logits, y, suspect, who=None, count=400):
    shares = expit(logits)
    predictions = Predictions(np.c_[1 - shares, shares], y, ("no", "yes"))
    who = np.arange(len(y)) if who is None else who
    return dependence(predictions, Suspect.of(1.0 * suspect).design, who, count)


def test_the_p_value_is_the_share_of_all_arrangements_within_the_classes():
    y, site = np.repeat([0, 1], 4), np.array([0, 0, 0, 1, 0, 1, 1, 1])
    logits = np.array([-2, -1, 0.1, -0.5, 0.6, 1, 0.4, 3])
    shares, centred = expit(logits), site - np.repeat([0.25, 0.75], 4)
    orders = product(permutations(range(4)), permutations(range(4, 8)))
    exact = np.mean(
        [abs(centred @ shares[[*a, *b]]) >= abs(centred @ shares) - 1e-12 for a, b in orders]
    )
    assert found(logits, y, site, count=5000).p == pytest.approx(exact, abs=0.08)


def test_the_effect_is_the_adjusted_partial_r2_of_a_linear_model():
    rng = np.random.default_rng(0)
    y, site = np.arange(80) % 2, rng.integers(3, size=40).repeat(2)
    logits = y + 0.5 * site + rng.normal(size=80)
    errors = [
        np.linalg.lstsq(design, expit(logits))[1][0] / (80 - design.shape[1])
        for design in (np.eye(2)[y], np.c_[y, np.eye(3)[site]])
    ]
    assert found(logits, y, site).effect == pytest.approx(1 - errors[1] / errors[0])


@pytest.mark.parametrize("design", ["alone", "whole", "uneven", "within", "mixed classes"])
def test_confounding_alone_gives_uniform_p_values_and_leaning_small_ones(design):
    def p_value(seed, lean):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=60)
        site = rng.random(60) < 0.2 + 0.5 * y
        sizes = {"alone": 1, "uneven": np.where(site, 1, 12)}.get(design, 6)
        who = np.repeat(np.arange(60), sizes)
        y, site = y[who], site[who]
        site = rng.random(len(y)) < 0.2 + 0.5 * y if design == "within" else site
        y = 1 * (rng.random(len(y)) < 0.25 + 0.5 * site) if design == "mixed classes" else y
        logits = 2 * y - 1 + rng.normal(0, 0.7, 60)[who] + rng.normal(size=len(y))
        return found(logits + lean * (site - 0.5), y, site, who).p

    assert stats.kstest([p_value(seed, 0) for seed in range(150)], "uniform").pvalue > 0.001
    assert max(p_value(seed, 3) for seed in range(5)) < 0.01


def test_a_curved_link_with_a_true_number_is_no_leaning():
    def p_value(seed, lean):
        rng = np.random.default_rng(seed)
        y = rng.normal(size=120)
        age = 2 * np.tanh(2 * y) + rng.normal(0, 0.5, 120)
        answers = np.tanh(y) + rng.normal(0, 0.3, 120) + lean * age
        design = Suspect.of(age).design
        return dependence(Predictions(answers[:, None], y), design, np.arange(120), 400).p

    assert np.mean([p_value(seed, 0) < 0.05 for seed in range(150)]) < 0.1
    assert p_value(0, 0.5) < 0.01


@pytest.mark.parametrize("share", [0.5, 0.2])
def test_a_site_that_is_only_harder_has_no_effect(share):
    rng = np.random.default_rng(0)
    y, site = 1 * (rng.random(2000) < share), np.arange(2000) % 2
    assert found((2 * y - 1) * (3 - 2 * site) + rng.normal(size=2000), y, site).effect < 0.005


def test_tiles_of_two_slides_a_patient_give_no_false_alarms():
    def p_value(seed):
        rng, slides = np.random.default_rng(seed), np.arange(900) // 15
        y, scanner = slides // 2 % 2, rng.integers(2, size=60)[slides]
        logits = 2 * y - 1 + rng.normal(size=60)[slides] + rng.normal(size=900)
        return found(logits, y, scanner, slides // 2).p

    assert np.mean([p_value(seed) < 0.05 for seed in range(100)]) < 0.11


def test_a_long_tailed_truth_gives_no_false_alarms():
    def p_value(seed):
        logs, first, second = np.random.default_rng(seed).normal(0, [[1.5], [0.1], [0.3]], (3, 300))
        predictions = Predictions((logs + first)[:, None], np.exp(logs))
        return dependence(predictions, Suspect.of(logs + second).design, np.arange(300), 400).p

    assert np.mean([p_value(seed) < 0.05 for seed in range(60)]) < 0.12


def test_a_column_that_the_truth_decides_or_that_never_varies_cannot_be_tested():
    y = np.arange(40) % 2
    for suspect in (y, 0 * y):
        assert np.isnan(found(np.random.default_rng(0).normal(size=40), y, suspect)).all()


def test_a_perfect_model_leans_on_nothing():
    y = np.arange(40) % 2
    assert found(9.0 * y, y, np.arange(40) % 3)[:2] == (0, 1)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(4, 40), st.integers(1, 20), st.integers(1, 30))
def test_any_small_design_gives_a_share_and_a_probability(seed, count, subjects, levels):
    rng = np.random.default_rng(seed)
    who = np.unique(rng.integers(subjects, size=count), return_inverse=True)[1]
    y, site = np.arange(count) % 2, rng.integers(levels, size=count)
    effect, p, least, shift = found(rng.normal(size=count).round(), y, site, who, 100)
    assert np.isnan(effect) or (0 <= effect <= 1 and 0 <= least <= p <= 1 and 0 <= shift <= 10)


def test_holms_method_on_a_worked_example():
    adjusted = holm(np.array([0.04, np.nan, 0.005, 0.03, 0.01]))
    np.testing.assert_allclose(adjusted, [0.06, np.nan, 0.02, 0.06, 0.03])
