"""The reviewer's statistics, beside plain calculations of each."""

import numpy as np
import pandas
import pytest
from scipy import stats

from unbraid.data.dataset import Categories
from unbraid.sites.describing.agreement import agreement
from unbraid.sites.describing.balance import balances, gaps_by_site
from unbraid.sites.describing.effect_sizes import effect_sizes
from unbraid.sites.describing.variables import ORDER, SITE, all_variables
from unbraid.sites.describing.variance import REST, SHARED, variance_shares
from unbraid.sites.harmonizing.observations import Observations


def study(seed, gaps=0.0, count=120):
    rng = np.random.default_rng(seed)
    sites = rng.integers(3, size=count)
    y = 1 * (rng.random(count) < 0.2 + 0.3 * sites)
    x = (
        rng.normal(size=(count, 6))
        + rng.normal(size=(3, 6))[sites]
        + y[:, None] * rng.normal(size=6)
    )
    return np.where(rng.random(x.shape) < gaps, np.nan, x), sites, y


def least_squares(column, *categories):
    known = ~np.isnan(column)
    ones = [np.eye(c.max() + 1)[c][:, 1:] for c in categories]
    design = np.hstack([np.ones((len(column), 1)), *ones])[known]
    slopes, _, rank, _ = np.linalg.lstsq(design, column[known])
    return slopes, np.square(column[known] - design @ slopes).sum(), known.sum() - rank


@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_a_share_of_the_variance_is_omega_squared_from_each_columns_own_rows(seed, gaps):
    x, sites, y = study(seed, gaps)
    shares = variance_shares([x, 3 * x], {SITE: sites.astype(str), "y": y.astype(str)})
    total = sum(least_squares(column)[1] for column in x.T)
    for name, others in ((SITE, y), ("y", sites)):
        gained = 0
        for column in x.T:
            (_, left, free), (_, more, freer) = (
                least_squares(column, *terms) for terms in ((sites, y), (others,))
            )
            gained += more - left - (freer - free) * left / free
        assert shares[name] == pytest.approx([gained / total] * 2)


def test_a_label_that_is_the_site_shares_all_and_a_random_one_explains_nothing():
    x, sites, _ = study(0, count=600)
    random = np.random.default_rng(1).integers(100, size=600).astype(str)
    shares = variance_shares([x], {SITE: sites.astype(str), "y": sites.astype(str), "r": random})
    assert max(shares[SITE], shares["y"], shares["r"]) < 0.01
    assert shares[SHARED] > 0.2 and shares[SHARED] + shares[REST] == pytest.approx(1, abs=0.01)


def test_drift_counts_though_it_rises_at_one_site_and_falls_at_another():
    sites, order = np.arange(400) // 200, np.arange(400.0)
    x = ((order % 200 - 100) * (2 * sites - 1))[:, None] / 200 * 12**0.5
    x = x + np.random.default_rng(0).normal(size=(400, 20))
    table = Observations(x, Categories.of(sites), order=order)
    assert variance_shares([x], all_variables(table, {}))[ORDER] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_effects_are_those_of_a_linear_model_with_and_without_the_site(gaps):
    x, sites, y = study(0, gaps)
    found = effect_sizes(x, 2 * x, sites, {"y": y.astype(str), "site": sites.astype(str)})
    assert list(found) == ["y"]  # the other varies within no site
    for column, before, after in zip(x.T, *found["y"], strict=True):
        slopes, left, free = least_squares(column, y, sites)
        expected = np.array([slopes[1], 2 * least_squares(column, y)[0][1]]) / (left / free) ** 0.5
        assert (before, after) == pytest.approx(expected, abs=5e-3)


def test_a_numbers_effect_is_that_of_one_standard_deviation():
    rng, sites = np.random.default_rng(0), np.arange(3000) % 2
    age = rng.normal(50, 10, 3000)
    x = 2 * rng.normal(size=(3000, 2)) + age[:, None] * [0.1, -0.2]
    found = effect_sizes(x + sites[:, None], x / 2, sites, {"age": age})["age"]
    assert found.before == pytest.approx([0.5, -1], abs=0.05)
    assert (found.slope, found.correlation) == pytest.approx((0.5, 1), abs=0.01)


def test_agreement_has_the_icc_of_shrout_and_fleiss():
    ratings = np.array(
        [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    )
    found = agreement(ratings.reshape(-1, 1) * 1.0, np.arange(24) % 4, np.arange(24) // 4)
    assert found.subjects == 6 and found.icc == pytest.approx(0.17, abs=0.005)


def test_a_subject_finds_itself_and_counts_once_however_often_it_was_run():
    x, sites, subjects = np.array([0, 1, 10, 11, 20, 9.0]), np.arange(6) % 2, np.arange(6) // 2
    rows = [0, 0, 0, 1, 2, 3, 4, 5]
    found = agreement(x[rows, None], sites[rows], subjects[rows])
    others = [11, 9, 9, 1, 19, 9]
    assert found.distance == pytest.approx(np.mean([1, 1, 11]) / np.mean(others))
    assert found.found == pytest.approx(4 / 6)
    assert agreement(x[:, None], sites, np.arange(6)) is None


def test_covariates_are_summed_up_and_tested_with_each_subject_once():
    x, sites, y = study(0)
    age, sex, twice = x[:, 0], np.array(["f", "m"])[y], np.arange(120).repeat(2)
    table = Observations(x[twice], Categories.of(sites[twice]), subjects=Categories.of(twice))
    found = balances(table, {"age": age[twice], "sex": sex[twice]})
    assert (
        found["age"].cells[1] == f"{age[sites == 1].mean():.1f} ± {age[sites == 1].std(ddof=1):.1f}"
    )
    assert (
        found["sex"].cells[0] == f"f {1 - y[sites == 0].mean():.0%}, m {y[sites == 0].mean():.0%}"
    )
    assert found["age"].p == pytest.approx(stats.f_oneway(*(age[sites == s] for s in range(3)))[1])
    assert found["sex"].p == pytest.approx(stats.chi2_contingency(pandas.crosstab(sites, y))[1])
    for name, values in (("age", age), ("sex", 1.0 * y)):
        _, left, free = least_squares(values, sites)
        assert found[name].share == pytest.approx(1 - left / free / values.var(ddof=1))


def test_only_gaps_that_go_with_the_site_are_named():
    x, sites, _ = study(0, 0.2)
    x[sites == 2, 4] = np.nan
    found = gaps_by_site(Observations(x, Categories.of(sites)), "abcdef")
    assert found.columns == ["e"]
    assert found.shares == pytest.approx([np.isnan(x[sites == s]).mean() for s in range(3)])
