import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import scans
from scipy import stats
from sklearn.covariance import ledoit_wolf
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from unbraid import Harmonizer, UnbraidWarning
from unbraid.groups.whitening import Whitener
from unbraid.harmonizing.shrinkage import believed


def site_left(x, sites):
    return cross_val_score(RandomForestClassifier(20, random_state=0), x, sites, cv=2).mean()


def test_a_bent_covariate_that_differs_between_sites_is_kept_without_being_given():
    def made(seed):
        rng = np.random.default_rng(seed)
        sites = np.arange(900) % 3
        age = rng.uniform(0, 2, 900) + sites
        clean = np.outer(np.sin(age), [2, -2, 1, 3, 0, 1]) + rng.normal(0, 0.3, (900, 6))
        return clean + np.outer(sites - 1, [1, 2, -1, 0, 3, 1]), sites, age, clean

    (x, sites, age, _), (new, new_sites, _, clean) = made(0), made(1)
    errors = {}
    for method in ("default", "combat"):
        model = Harmonizer(method).fit(x, sites=sites, covariates=age)
        errors[method] = np.abs(model.transform(new, sites=new_sites) - clean).mean()
    assert errors["default"] < 0.05 and errors["combat"] > 3 * errors["default"]


def test_sites_that_change_each_class_in_its_own_way_are_taken_out_without_labels():
    rng = np.random.default_rng(0)
    y, sites = np.arange(1200) % 3, rng.integers(2, size=1200)
    own = rng.normal(0, 1.5, (2, 3, 8))[sites, y]
    x = (
        rng.normal(0, 6, (3, 8))[y]
        + own
        + rng.normal(size=(1200, 8)) * (1 + sites * (y == 0))[:, None]
    )
    left = {}
    for method in ("default", "combat"):
        model = Harmonizer(method).fit(x[:600], y[:600], sites=sites[:600])
        left[method] = site_left(moved := model.transform(x[600:], sites=sites[600:]), sites[600:])
        assert site_left(moved, y[600:]) > 0.97
    assert left["default"] < 0.6 and left["combat"] > 0.85


def test_zeros_stay_zeros_and_no_longer_mark_the_site():
    rng = np.random.default_rng(0)
    sites = np.arange(1000) % 2
    x = (rng.normal(size=(1000, 12)) + sites[:, None]).clip(0)
    moved = Harmonizer().fit(x[:500], sites=sites[:500]).transform(x[500:], sites=sites[500:])
    zeros = [(moved[site::2] == 0).mean() for site in (0, 1)]
    assert moved.min() == 0 and zeros == pytest.approx([0.32, 0.32], abs=0.04)
    assert site_left(moved, sites[500:]) < 0.6


def test_no_group_difference_is_invented():
    """The group follows the site and has no effect, and the columns are correlated."""
    found = {"default": [], "combat": []}
    for seed in range(12):
        rng = np.random.default_rng(seed)
        sites = np.arange(200) % 4
        group = rng.random(200) < np.where(sites % 2, 0.9, 0.1)
        x = rng.normal(size=(200, 30)) + rng.normal(size=(200, 1)) + rng.normal(size=(4, 30))[sites]
        for method, shares in found.items():
            moved = Harmonizer(method).fit_transform(x, sites=sites, covariates=group.astype(str))
            shares.append(np.mean(stats.ttest_ind(moved[group], moved[~group]).pvalue < 0.05))
    assert np.mean(found["default"]) < 0.06 and np.mean(found["combat"]) > 0.15


def test_no_covariate_is_written_into_the_columns():
    table = scans(300)
    x, noise = table.filter(like="region"), np.random.default_rng(0).normal(size=300)
    moved = Harmonizer().fit_transform(x, sites=table["site"], covariates=noise)
    assert cross_val_score(LinearRegression(), moved, noise).mean() < 0.02
    model = Harmonizer().fit(x, sites=table["site"], covariates=table["age"])
    each = (model.transform(x, sites=table["site"], covariates=age) for age in (table["age"], None))
    assert next(each).equals(next(each))


def test_sites_that_do_not_differ_are_left_nearly_alone():
    x = np.random.default_rng(0).normal(size=(600, 20))
    assert np.abs(Harmonizer().fit_transform(x, sites=np.arange(600) % 3) - x).mean() < 0.04


def test_the_style_of_one_site():
    rng = np.random.default_rng(0)
    sites = np.arange(2000) % 2
    x = np.where(sites[:, None], rng.normal(5, 3, (2000, 4)), rng.normal(0, 1, (2000, 4)))
    moved = Harmonizer(to=1).fit_transform(x, sites=sites)
    np.testing.assert_array_equal(moved[1::2], x[1::2])
    assert np.abs(moved[::2] - (5 + 3 * x[::2])).mean() < 0.25


def test_a_new_site_of_older_people_stays_older():
    old, new = scans(600), scans(200, 1, ("west",))
    new = new[new["age"] > 45]
    x = old.filter(like="region")
    model = Harmonizer().fit(x, sites=old["site"], covariates=old[["age"]])
    reader = LinearRegression().fit(model.transform(x, sites=old["site"]), old["age"])
    adapted = model.adapt(new[x.columns], new["site"], covariates=new[["age"]])
    read = reader.predict(adapted.transform(new[x.columns], sites=new["site"]))
    assert read.mean() == pytest.approx(new["age"].mean(), abs=1)
    assert "west" not in model.fitted_.sites


def test_a_covariate_that_only_names_the_site_gives_a_warning():
    table = scans(90)
    with pytest.warns(UnbraidWarning, match="hardly be told from the covariate 'tesla'"):
        tesla = {"tesla": np.where(table["site"] == "north", 3, 1.5)}
        Harmonizer().fit(table.filter(like="region"), sites=table["site"], covariates=tesla)


@given(
    st.integers(0, 999),
    st.integers(6, 70),
    st.integers(1, 12),
    st.sampled_from(["default", "combat"]),
    st.sampled_from([1e-6, 1, 1e6]),
)
def test_any_table_keeps_its_gaps_and_each_row_stands_alone(seed, count, width, method, unit):
    rng = np.random.default_rng(seed)
    sites, y = np.r_[0, 1, rng.integers(4, size=count - 2)], rng.integers(3, size=count)
    x = unit * (rng.normal(size=(count, width)) + rng.normal(0, 2, (4, 3, width))[sites, y])
    x[4:, 1::2] = x[4:, 1::2].clip(0)
    x[4:][rng.random((count - 4, width)) < rng.random() / 2] = np.nan
    x[sites == 2, -1] = np.where(np.arange(count) < 4, x[:, -1], np.nan)[sites == 2]
    model = Harmonizer(method).fit(x, y, sites=sites, covariates=rng.normal(size=count))
    moved = model.transform(x, sites=sites)
    np.testing.assert_array_equal(np.isfinite(moved), np.isfinite(x))
    assert np.nanmax(np.abs(moved)) < 20 * np.nanmax(np.abs(x))
    np.testing.assert_allclose(
        model.transform(x[3:4], sites=sites[3:4]), moved[3:4], atol=1e-6 * unit
    )


def test_the_whitener_is_that_of_ledoit_and_wolf():
    rng = np.random.default_rng(0)
    for count in (15, 200):
        x = rng.normal(size=(count, 30)) + rng.normal(size=(count, 1))
        x /= np.sqrt(np.square(x).mean(0))
        root = Whitener.fit(x).inverse(np.eye(30))
        np.testing.assert_allclose(
            root.T @ root, ledoit_wolf(x, assume_centered=True)[0], atol=1e-8
        )


def test_shrinkage_finds_the_factor_of_a_normal_prior():
    estimates = np.random.default_rng(0).normal(0, 2, 4000)  # a variance of 3, and 1 of noise
    assert believed(estimates**2, 1.0).mean() == pytest.approx(0.75, abs=0.06)
    assert believed(estimates**2, 4.0).mean() < 0.03


def test_codes_stay_and_a_few_values_do_not_pull_a_site_with_many():
    rng = np.random.default_rng(0)
    sites, y = np.arange(800) % 4, rng.integers(2, size=800)
    x = rng.normal(size=(800, 5)) + y[:, None] / 2 + rng.normal(0, 0.5, (4, 2, 5))[sites, y]
    x[:, 0] = rng.integers(1, 5, 800) + (sites == 0)
    x[:, 1] = np.where((sites == 0) | (np.arange(800) < 8), x[:, 1] + 3 * (sites > 0), np.nan)
    model = Harmonizer().fit(x, y, sites=sites)
    moved = model.transform(x, sites=sites)
    np.testing.assert_array_equal(moved[:, 0], x[:, 0])
    assert abs(np.mean(moved[::4, 1] - x[::4, 1])) < 0.15
    assert len(model.fitted_.model.common) == 1  # the classes overlap, so they are treated alike


def test_a_wild_value_stays_in_its_column():
    rng = np.random.default_rng(0)
    sites = np.arange(600) % 2
    x = rng.normal(size=(600, 10)) + 3 * sites[:, None] * rng.normal(size=(600, 1))
    model, rows = Harmonizer().fit(x, sites=sites), x[:2].copy()
    rows[:, 0] = 1e6
    assert np.abs(model.transform(rows, sites=[0, 1])[:, 1:]).max() < 15
