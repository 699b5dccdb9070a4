import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import scans
from scipy import stats
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score

from unbraid import Harmonizer, UnbraidWarning
from unbraid.sites.harmonizing.embedding import embedded
from unbraid.sites.harmonizing.evidence import evidence
from unbraid.sites.harmonizing.populations import _overlap
from unbraid.sites.harmonizing.regression import regress
from unbraid.sites.harmonizing.shrinkage import shrunk_shift
from unbraid.sites.whitening import Whitener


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


def test_a_column_that_the_chosen_site_lacks_is_still_evened_out():
    rng, sites = np.random.default_rng(0), np.arange(300) % 3
    x = rng.normal(size=(300, 4)) + 3 * sites[:, None]
    x[sites == 0, 0] = np.nan
    moved = Harmonizer(to=0).fit_transform(x, sites=sites)
    assert moved[1::3, 0].mean() == pytest.approx(moved[2::3, 0].mean(), abs=0.1)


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


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("counts", [False, True])
def test_a_new_site_of_one_class_stays_that_class(labelled, counts):
    rng, sites = np.random.default_rng(0), np.arange(400) % 4
    y = np.where(sites == 3, 1, rng.integers(2, size=400))
    z = rng.normal(size=(2, 60))[y] + rng.normal(0, 0.4, (4, 60))[sites]
    x, old = rng.poisson(np.exp(z + 3)) if counts else z + rng.normal(0, 0.5, z.shape), sites < 3
    model = Harmonizer().fit(x[old], y[old] if labelled else None, sites=sites[old])
    moved = model.transform(x, sites=sites)
    moved = np.log1p(1e4 * moved / moved.sum(1, keepdims=True)) if counts else moved
    assert np.std(moved[~old].mean(0) - moved[old & (y == 1)].mean(0)) < 0.15


@pytest.mark.parametrize("method", ["default", "combat"])
def test_a_site_that_has_drifted_is_estimated_as_under_a_new_name(method):
    rng, sites = np.random.default_rng(0), np.arange(300) % 3
    shifts = rng.normal(size=(3, 20))
    x, later = rng.normal(size=(300, 20)) + shifts[sites], rng.normal(size=(60, 20)) + shifts[1]
    model, same, other = Harmonizer(method).fit(x, sites=sites), [1] * 60, [9] * 60
    assert model.adapt(later, same).fitted_ is model.fitted_ is model.adapt(x, sites).fitted_
    later += rng.normal(size=20)
    drifted, new = (model.adapt(later, at).transform(later, sites=at) for at in (same, other))
    np.testing.assert_allclose(drifted, new)
    assert np.std(drifted.mean(0) - x.mean(0)) < 0.1


def test_a_covariate_that_only_names_the_site_gives_a_warning():
    table = scans(90)
    with pytest.warns(UnbraidWarning, match="hardly be told from the covariate 'tesla'"):
        tesla = {"tesla": np.where(table["site"] == "north", 3, 1.5)}
        Harmonizer().fit(table.filter(like="region"), sites=table["site"], covariates=tesla)


def test_a_class_with_a_site_to_itself_gives_a_warning():
    sites, y = np.arange(90) % 3, np.where(np.arange(90) % 3 == 2, "c", np.tile(["a", "b"], 45))
    with pytest.warns(UnbraidWarning, match="The class 'c' shares no site"):
        Harmonizer().fit(np.random.default_rng(0).normal(size=(90, 4)), y, sites=sites)


def test_a_covariate_that_is_given_twice_is_kept_once():
    table = scans(300)
    x, age = table.filter(like="region"), table[["age"]]
    once, twice = (
        Harmonizer().fit_transform(x, sites=table["site"], covariates=given)
        for given in (age, age.assign(months=12 * age["age"]))
    )
    np.testing.assert_allclose(once, twice, atol=2e-3)


def test_hundreds_of_classes_are_kept():
    rng, y = np.random.default_rng(0), np.arange(1200) // 8
    sites = (y // 50 + (rng.random(1200) < 0.25)) % 3
    clean = (rng.normal(size=(150, 12)) + 2 * (np.arange(150) // 50)[:, None])[y]
    clean += rng.normal(0, 0.3, clean.shape)
    x = clean + rng.normal(size=(3, 12))[sites]
    for method in ("default", "combat"):
        assert (Harmonizer(method).fit_transform(x, y.astype(str), sites=sites) - clean).std(
            0
        ).max() < 0.1


def test_a_few_values_do_not_pull_a_site_with_many():
    rng, sites = np.random.default_rng(0), np.arange(800) % 4
    x = rng.normal(size=(800, 5)) + rng.normal(0, 0.5, (4, 5))[sites]
    x[:, 1] = np.where((sites == 0) | (np.arange(800) < 8), x[:, 1] + 3 * (sites > 0), np.nan)
    assert abs(np.mean(Harmonizer().fit_transform(x, sites=sites)[::4, 1] - x[::4, 1])) < 0.15


def test_a_wild_value_stays_in_its_column():
    rng = np.random.default_rng(0)
    sites, y = np.arange(600) % 2, rng.integers(2, size=600)
    x = rng.normal(size=(600, 10)) * (1 + 2 * sites[:, None]) + 2 * y[:, None]
    model, rows = Harmonizer().fit(x, y, sites=sites), x[:2].copy()
    rows[:, 0] = 1e6
    assert np.abs(model.transform(rows, sites=[0, 1])[:, 1:]).max() < 15


def test_the_factor_of_counts_is_that_of_poisson_regression_and_depth_stays():
    rng, sites = np.random.default_rng(0), np.arange(400) % 2
    y, depth = rng.random(400) < 0.2 + 0.6 * sites, rng.lognormal(sites, 0.3)
    z = (
        rng.normal(5, 1, 40)
        + np.outer(y, rng.normal(size=40))
        + np.outer(sites, rng.normal(size=40))
    )
    x = rng.poisson(depth[:, None] * np.exp(z))
    moved, totals = Harmonizer(to=0).fit_transform(x, y, sites=sites), x.sum(1)
    for column in range(5):
        peer = PoissonRegressor(alpha=0, tol=1e-8, solver="newton-cholesky")
        peer.fit(np.c_[sites, y], x[:, column] / totals, totals)
        factor = moved[1::2, column].sum() / x[1::2, column].sum()
        assert np.log(factor) == pytest.approx(-peer.coef_[0], abs=0.06)
    assert moved[1::2].sum() == pytest.approx(x[1::2].sum(), rel=0.15)


@given(st.integers(0, 999), st.booleans())
def test_the_regression_is_weighted_least_squares(seed, same_weights):
    rng = np.random.default_rng(seed)
    x, design = rng.normal(size=(80, 4)), rng.normal(size=(80, 2))
    weights = rng.uniform(0.2, 2, (80, 1 if same_weights else 4))
    groups, sites = np.arange(80) % 5, rng.permutation(80) % 3
    effects, shifts, slopes = regress(x, weights, groups, sites, design)
    whole = np.c_[np.eye(5)[groups], np.eye(3)[sites], design]
    for column, own in enumerate(np.broadcast_to(weights, x.shape).T):
        expected = LinearRegression().fit(whole, x[:, column], own).predict(whole)
        fitted = effects[groups] + shifts[sites] + design @ slopes
        np.testing.assert_allclose(fitted[:, column], expected, atol=1e-3)


def test_evidence_for_a_random_label_is_as_rare_as_its_level_however_columns_correlate():
    sites, found = np.arange(40) % 2, []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(40, 50)) + (seed % 3) * rng.normal(size=(40, 1))
        found.append(evidence(x, sites, np.arange(40), [rng.normal(size=(40, 1))])[0].any())
    assert np.mean(found) <= 0.02


def test_shrinkage_finds_the_factor_of_a_normal_prior_and_moves_nothing_far():
    shift = np.random.default_rng(0).normal(0, 2, 2000)  # a variance of 3, and 1 of noise
    ones, none = np.ones(2000), np.zeros((0, 2000))
    noise = Whitener(ones, none.T, np.ones(1))
    shift[0] = 15
    found = shrunk_shift(shift, ones, noise, ones, none, np.zeros(0))
    assert stats.linregress(shift[1:], found[1:]).slope == pytest.approx(0.75, abs=0.08)
    assert found[0] == 13


def test_the_whitener_is_that_of_ledoit_and_wolf():
    rng = np.random.default_rng(0)
    for count in (15, 200):
        x = rng.normal(size=(count, 30)) + rng.normal(size=(count, 1))
        x /= np.sqrt(np.square(x).mean(0))
        root = Whitener.fit(x).inverse(np.eye(30))
        np.testing.assert_allclose(
            root.T @ root, ledoit_wolf(x, assume_centered=True)[0], atol=1e-8
        )


def test_the_embedding_takes_out_what_a_site_does_to_each_type():
    rng = np.random.default_rng(0)
    y, sites = rng.integers(3, size=600), rng.integers(2, size=600)
    x = rng.normal(0, 2, (3, 40))[y] + rng.normal(0, 0.6, (2, 3, 40))[sites, y]
    z = embedded(x + rng.normal(size=x.shape), sites, False)
    means = np.array([[z[(y == k) & (sites == s)].mean(0) for k in range(3)] for s in range(2)])
    assert np.linalg.norm(means[0] - means[1], axis=1).max() < 1.2  # it was about 5.4
    assert np.linalg.norm(means[0] - np.roll(means[0], 1, 0), axis=1).min() > 12


@pytest.mark.parametrize("counts", [False, True])
def test_a_wild_value_does_not_move_its_site(counts):
    rng, sites = np.random.default_rng(0), np.arange(600) % 3
    x = rng.normal(size=(600, 40)) + rng.normal(size=(3, 40))[sites]
    x = 1.0 * rng.poisson(np.exp(x / 2 + np.linspace(4, 9, 40))) if counts else x
    wild = x.copy()
    wild[0, 0] = 1e5 + 1
    tame, moved = (Harmonizer().fit_transform(part, sites=sites)[1:, 0] for part in (x, wild))
    assert np.abs(moved - tame).mean() < 0.1 * tame.std()


def test_a_rare_class_that_lies_far_out_is_kept_whole():
    rng, sites = np.random.default_rng(0), np.r_[np.arange(600) % 2, [2] * 40]
    y = rng.random(640) < np.where(sites == 2, 0.8, 0.02)
    x = rng.normal(size=(640, 6)) + 40 * y[:, None] + rng.normal(size=(3, 6))[sites]
    moved = Harmonizer().fit_transform(x, y, sites=sites)
    assert np.abs(moved[y & (sites == 2)].mean(0) - moved[~y].mean(0) - 40).max() < 1


def test_adapting_sees_no_drift_in_correlated_noise_and_keeps_what_replicates_showed():
    rng, person = np.random.default_rng(0), np.r_[np.arange(20).repeat(2), np.arange(20, 140)]
    sites, own = np.arange(160) % 2, person >= 20

    def people(count):
        return rng.normal(size=(count, 1)) + rng.normal(0, 0.4, (count, 20))

    x = people(140)[person] + (sites * (1 - 3 * own))[:, None] + rng.normal(0, 0.1, (160, 20))
    model = Harmonizer().fit(x, sites=sites, subjects=person)
    assert all(model.adapt(people(n) - 2, [1] * n).fitted_ is model.fitted_ for n in [5, 60] * 10)
    drift = rng.normal(size=20)
    moved = model.adapt(people(200) - 2 + drift, [1] * 200).transform(
        x + np.outer(sites, drift), sites=sites
    )
    assert abs((moved[1:40:2] - moved[:40:2]).mean()) < 0.4  # the site's own people lie 3 off


@pytest.mark.parametrize("labelled", [False, True])
def test_sparse_markers_make_no_batch_effect_where_only_the_mixtures_differ(labelled):
    rng, sites = np.random.default_rng(0), np.arange(800) % 2
    y = rng.random(800) < 0.1 + 0.8 * sites
    means = np.where(y[:, None] == np.arange(60) % 2, 25, 0.15)
    x = rng.negative_binomial(2, 2 / (2 + means))
    moved = Harmonizer().fit_transform(x, y if labelled else None, sites=sites)
    assert np.abs(moved - x).sum() < 0.04 * x.sum()


def test_clusters_that_are_matched_wrongly_give_way_to_centring():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 3)) + 8 * np.outer(y := np.arange(600) // 2 % 2, [1, 0, 0])
    sites = np.arange(600) % 2
    assert _overlap(z, sites, y) and not _overlap(z, sites, y + sites)
