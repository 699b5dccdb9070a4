"""Intervals hold the true score about 19 times in 20, and count subjects."""

import numpy as np
import pytest
from scipy import stats

from unbraid.metrics import intervals


@pytest.mark.parametrize("repeats", [1, 5])
def test_the_intervals_cover_the_truth_however_often_a_subject_is_measured(repeats):
    rng, subjects = np.random.default_rng(0), np.arange(60).repeat(repeats)
    y, covered = 1 * (subjects < 20), []
    for _ in range(200):
        score = rng.normal(size=60)[subjects] + 1.5 * (y - 0.5)
        low, high = intervals.balanced_accuracy_interval((score > 0) == y, y, subjects)
        _, *ends = intervals.auc_with_interval(np.c_[-score, score], y, subjects)
        covered.append(
            (low < stats.norm.cdf(0.75) < high, ends[0] < stats.norm.cdf(1.5 / 2**0.5) < ends[1])
        )
    assert np.mean(covered, 0) == pytest.approx(0.955, abs=0.035)


def test_a_perfect_auc_of_few_samples_is_not_sure():
    y = np.arange(10) % 2
    auc, low, high = intervals.auc_with_interval(np.eye(2)[y], y, np.arange(10))
    assert auc == high == 1 and 0.55 < low < 0.75


def test_the_interval_of_a_mean_error_is_students_over_the_subjects():
    errors = np.random.default_rng(0).gamma(5, size=12)
    expected = stats.ttest_1samp(errors, 0).confidence_interval()
    found = intervals.mean_interval(errors.repeat(3), np.arange(12).repeat(3))
    assert found == pytest.approx(tuple(expected))
