"""What the harmoniser learns from subjects that were measured at several sites."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from unbraid import Harmonizer, UnbraidWarning
from unbraid.runs.site_files import pack_harmonization, unpack_harmonization
from unbraid.sites.harmonizing.replicates.site_maps import Regression

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def twice(count):
    """The subjects and sites of so many subjects at two sites."""
    return np.tile(np.arange(count), 2), np.repeat([0, 1], count)


def with_factors(rng, truth, who, sites, factors=2, noise=0.3):
    loadings = rng.normal(size=(factors, truth.shape[1]))
    unwanted = rng.normal(size=(len(who), factors)) @ loadings
    return truth[who] + unwanted + rng.normal(0, noise, unwanted.shape) + sites[:, None], loadings


def error(found, truth):
    return (found - truth - (found - truth).mean(0)).std()


def spectra(rng, count, sites):
    """Mixtures of four peaks, which each instrument shifts and scales."""
    amounts, places = rng.normal(3, 1, (count, 4)), np.linspace(0, 1, 60)

    def at(site):
        peaks = np.exp(-((places - [[0.2], [0.4], [0.6], [0.8]] - 0.01 * site) ** 2) / 0.005)
        return amounts @ peaks * (1 + 0.05 * site) + rng.normal(0, 0.01, (count, 60))

    return [at(site) for site in range(sites)]


def test_the_regression_agrees_with_its_formula():
    rng = np.random.default_rng(0)
    z, targets, weights = rng.normal(size=(9, 14)), rng.normal(size=(9, 14)), rng.random(9)
    fit, centred = Regression.fit(z, targets, weights), z - weights @ z / weights.sum()
    gram = centred.T * weights @ centred
    gram += 0.3 * np.trace(gram) / 9 * np.eye(14)
    expected = np.linalg.solve(gram, centred.T * weights @ targets)
    np.testing.assert_allclose(np.matmul(*fit.factorised(0.3)), expected, atol=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.15])
def test_unwanted_factors_go_from_subjects_that_it_has_not_seen(gaps):
    rng, (who, sites) = np.random.default_rng(0), twice(200)
    x, _ = with_factors(rng, truth := rng.normal(size=(200, 80)), who, sites)
    x[rng.random(x.shape) < gaps] = np.nan
    known, new = who < 60, who >= 60
    models = (
        Harmonizer().fit(x[known], sites=sites[known], subjects=s) for s in (None, who[known])
    )
    left = (model.transform(x[new], sites=sites[new]) - truth[who[new]] for model in models)
    untold, told = (np.nanstd(one - np.nanmean(one, 0)) for one in left)
    assert told < 0.65 < 1.3 < untold


@pytest.mark.parametrize("width", [3, 40])
def test_noise_in_single_columns_is_not_smoothed(width):
    rng, (who, sites) = np.random.default_rng(1), twice(300)
    truth = rng.normal(size=(300, 1)) + 0.3 * rng.normal(size=(300, width))
    x = truth[who] + rng.normal(size=(600, width))
    assert (Harmonizer().fit_transform(x, sites=sites, subjects=who) - x).std() < 0.1


def test_an_effect_along_an_unwanted_direction_keeps_its_size_if_it_is_named():
    rng, (who, sites) = np.random.default_rng(2), twice(300)
    x, (loadings,) = with_factors(rng, rng.normal(size=(300, 50)), who, sites, 1)
    x += (y := who % 2)[:, None] * loadings
    moved = Harmonizer().fit_transform(x, y, sites=sites, subjects=who)
    before, after = ((z[y == 1].mean(0) - z[y == 0].mean(0)) @ loadings for z in (x, moved))
    assert after / before == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("told", [False, True])
def test_a_real_effect_does_not_spread_to_other_columns(told):
    (who, sites), false, found = twice(60), [], []
    y, real = np.arange(60) % 2, np.arange(150) < 15
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, _ = with_factors(rng, rng.normal(size=(60, 150)) + y[:, None] * real, who, sites)
        moved = Harmonizer().fit_transform(x, y[who] if told else None, sites=sites, subjects=who)
        means = moved.reshape(2, 60, -1).mean(0)
        significant = stats.ttest_ind(means[y == 0], means[y == 1]).pvalue < 0.05
        false.append(significant[~real].mean())
        found.append(significant[real].mean())
    assert np.mean(false) < 0.07
    assert np.mean(found) > 0.85


@pytest.mark.parametrize("seed", [1, 2])
def test_populations_do_not_carry_an_effect_to_other_columns(seed):
    rng, (who, sites), real = np.random.default_rng(seed), twice(120), np.arange(100) < 10
    kinds, axes = rng.integers(12, size=120), rng.normal(size=(6, 100))
    means = rng.normal(0, 0.4, (12, 6)) @ axes + rng.normal(0, 0.1, (12, 100))
    x = (means[kinds] + rng.normal(0, 0.1, (120, 100)))[who] + sites[:, None]
    x += rng.normal(0, 0.3, (240, 3)) @ axes[:3] + rng.normal(0, 0.1, x.shape)
    model = Harmonizer().fit(x, sites=sites, subjects=who)
    assert all(word in " ".join(model.findings_) for word in ("populations", "direction(s)"))
    before, after = (model.transform(x + size * real, sites=sites) for size in (0, 0.1))
    assert (after - before).mean(0)[~real].std() < 0.01


def test_unnamed_batches_within_a_site_are_pointed_out():
    rng, batches = np.random.default_rng(0), np.repeat(np.arange(5), 24)
    materials, sites = np.arange(120) % 4, np.array([*"aabcd"])[batches]
    x = rng.normal(size=(4, 60))[materials] + rng.normal(size=(5, 60))[batches]
    x += rng.normal(0, 0.2, x.shape)
    with pytest.warns(UnbraidWarning, match="site 'a' form groups that no other site has"):
        Harmonizer().fit(x, sites=sites)
    assert "no other site" not in " ".join(Harmonizer().fit(x, sites=batches).findings_)


def test_a_map_from_a_few_pairs_undoes_what_a_shift_cannot():
    home, other = spectra(np.random.default_rng(3), 200, 2)
    x, sites = np.r_[home[:100], other[:25]], np.repeat([0, 1], [100, 25])
    told = Harmonizer(to=0).fit(x, sites=sites, subjects=np.r_[:100, :25])
    untold = Harmonizer(to=0).fit(x, sites=sites)
    errors = [error(m.transform(other[100:], sites="1"), home[100:]) for m in (told, untold)]
    assert errors[0] < errors[1] / 2
    np.testing.assert_array_equal(told.transform(home, sites="0"), home)


@pytest.mark.parametrize("stored", [True, False])
def test_a_new_site_joins_through_shared_samples(stored):
    first, second, new = spectra(np.random.default_rng(4), 200, 3)
    who, sites = np.r_[:100, :25], np.repeat([0, 1], [100, 25])
    model = Harmonizer(to=0).fit(np.r_[first[:100], second[:25]], sites=sites, subjects=who)
    model.fitted_ = unpack_harmonization(pack_harmonization(model.fitted_))
    if stored:
        joined = model.adapt(new[:20], "2", subjects=np.arange(20))
    else:  # the known site's rows come along
        both = np.r_[first[40:60], new[40:60]]
        joined = model.adapt(both, np.repeat([0, 2], 20), subjects=np.tile(np.arange(40, 60), 2))
    alone = model.adapt(new[:20], "2")
    left = [(m.transform(new[100:], sites="2") - first[100:]).std() for m in (joined, alone)]
    assert left[0] < 0.6 * left[1]


def test_three_shared_samples_keep_what_sets_a_new_sites_people_apart():
    rng, (who, sites) = np.random.default_rng(5), twice(30)
    truth, effect = rng.normal(size=(30, 40)), 2.0 * (np.arange(40) < 10)
    x = truth[who] + sites[:, None] + rng.normal(0, 0.1, (60, 40))
    model = Harmonizer(to=0).fit(x, sites=sites, subjects=who)
    people = np.r_[truth[:3], rng.normal(size=(50, 40)) + effect]
    new = people + rng.normal(size=40) + rng.normal(0, 0.1, people.shape)
    joined = model.adapt(new, "2", subjects=[0, 1, 2, *[None] * 50])
    missed = (joined.transform(new, sites="2") - people).mean(0)
    assert abs(missed[:10].mean()) < 0.25
    assert missed.std() < 0.2


@pytest.mark.parametrize("is_later", [False, True])
def test_three_noisy_travellers_keep_a_large_difference_in_a_few_columns(is_later):
    rng, (who, sites) = np.random.default_rng(6), twice(30)
    truth, effect = rng.normal(size=(30, 200)), 4.0 * (np.arange(200) < 10)
    people = np.r_[truth[who], truth[:3], rng.normal(size=(7, 200)) + effect]
    who, sites = np.r_[who, :3, 100:107], np.r_[sites, [2] * 10]
    x = people + rng.normal(size=(3, 200))[sites] + rng.normal(0, 0.7, people.shape)
    fitted = sites < 2 if is_later else sites < 3
    model = Harmonizer().fit(x[fitted], sites=sites[fitted], subjects=who[fitted])
    model = model.adapt(x[-10:], "2", subjects=who[-10:]) if is_later else model
    missed = model.transform(x, sites=sites) - people
    assert abs((missed[-7:].mean(0) - missed[:60].mean(0))[:10].mean()) < 0.4


@pytest.mark.parametrize("called", ["QC", None])
@pytest.mark.parametrize(("materials", "runs"), [(1, 5), (8, 1)])
def test_replicates_separate_a_class_from_the_batch_that_it_fills(called, materials, runs):
    rng, count = np.random.default_rng(6), materials * runs
    effect, shift = 1.5 * (np.arange(60) < 15), rng.normal(size=60)
    who = np.tile(np.r_[np.arange(count) // runs, 100:140], 2)
    sites, shared = np.repeat([0, 1], 40 + count), who < 100
    who = who + 40 * (sites * ~shared)
    x = rng.normal(size=(180, 60))[who] + rng.normal(0, 0.2, (len(who), 60))
    x += sites[:, None] * (shift + ~shared[:, None] * effect)
    y = np.where(shared, called, np.array(["healthy", "ill"])[sites])
    with pytest.warns(UnbraidWarning, match=f"Only the {materials} subject"):
        moved = Harmonizer().fit_transform(x, y, sites=sites, subjects=who)
    found, unshifted = (
        z[y == "ill"].mean(0) - z[y == "healthy"].mean(0)
        for z in (moved, x - sites[:, None] * shift)
    )
    assert (found - unshifted).std() < 0.2
    assert found[:15].mean() == pytest.approx(1.5, abs=0.2)


def test_the_cells_of_a_donor_at_two_sites_keep_their_variety():
    rng, (donors, sites) = np.random.default_rng(7), (np.repeat(v, 30) for v in twice(12))
    x = rng.normal(size=(720, 3)) @ rng.normal(size=(3, 40)) + rng.normal(size=(720, 40))
    x += 0.3 * rng.normal(size=(12, 40))[donors]
    moved = Harmonizer().fit_transform(x + sites[:, None], sites=sites, subjects=donors)
    assert error(moved, x) < 0.2


KINDS = {
    "real": lambda z, rng: z,
    "positive": lambda z, rng: np.exp(z) * (z > -2),
    "fraction": lambda z, rng: expit(z).round(3),
    "counts": lambda z, rng: 1.0 * rng.poisson(np.exp(z / 2 + 2)),
    "composition": lambda z, rng: np.exp(z) / np.exp(z).sum(1, keepdims=True),
}


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(KINDS)),
    st.sampled_from([3, 7, 30]),
    st.sampled_from([1, 4, 25]),
    st.sampled_from([None, 0]),
)
@pytest.mark.filterwarnings("ignore::unbraid.UnbraidWarning")
def test_values_stay_possible_and_the_rows_order_changes_nothing(seed, kind, count, width, to):
    rng, (who, sites) = np.random.default_rng(seed), twice(count)
    order = rng.permutation(2 * count)
    z = with_factors(rng, rng.normal(size=(count, width + 1)), who, sites)[0]
    x = KINDS[kind](z + order[:, None] / count, rng)
    if kind != "composition":
        x[rng.random(x.shape) < 0.1] = np.nan

    def harmonised(at):
        told = {"sites": sites[at], "subjects": who[at], "order": order[at]}
        return Harmonizer(to=to, kinds=kind).fit_transform(x[at], **told)

    moved = harmonised(np.s_[:])
    np.testing.assert_array_equal(np.isnan(moved), np.isnan(x))
    np.testing.assert_allclose(harmonised(order), moved[order], atol=1e-6)
    if kind != "real":
        assert (moved[x == 0] == 0).all()
        assert not (moved < 0).any()
    if kind == "counts":
        assert not (moved % 1 > 0).any()
    if kind in ("fraction", "composition"):
        assert not (moved > 1).any()
    if kind == "composition":
        np.testing.assert_allclose(moved.sum(1), 1)


def test_plates_that_share_only_a_control_keep_what_their_compounds_do():
    """A week's three plates hold the same compounds, which act alike and unlike other weeks'."""
    rng, plate, well = np.random.default_rng(0), np.arange(180) // 10, np.arange(180) % 10
    week, is_control = plate // 3, well < 6
    subjects = np.where(is_control, 0, 1 + 4 * week + well - 6)
    acts = 3 * rng.normal(size=(6, 40))[week] + rng.normal(size=(25, 40))[subjects]
    true = acts * ~is_control[:, None]
    x = true + rng.normal(size=(6, 40))[week] + rng.normal(0, 0.3, (180, 40))
    moved = Harmonizer().fit_transform(x, sites=np.c_[week, plate], subjects=subjects)
    assert (moved - true).std(0).mean() < 0.4 < 0.9 < (x - true).std(0).mean()


@pytest.mark.parametrize("role", ["y", "covariates"])
def test_shared_subjects_who_were_treated_since_keep_the_treatments_effect(role):
    rng, who, sites = np.random.default_rng(0), np.arange(120) % 40, np.arange(120) // 40
    treated = np.where(sites == 2, 1, (who + sites) % 2)
    true = 0.5 * rng.normal(size=(40, 20))[who] + 2 * treated[:, None] * (np.arange(20) < 10)
    x, old = true + rng.normal(size=(3, 20))[sites] + rng.normal(0, 0.2, true.shape), sites < 2
    model = Harmonizer().fit(x[old], sites=sites[old], subjects=who[old], **{role: treated[old]})
    assert bool(model.fitted_.references) == (role == "covariates")
    if role == "covariates":
        model = model.adapt(x[~old], sites[~old], covariates=treated[~old], subjects=who[~old])
        errors = model.transform(x, sites=sites) - true
        assert np.abs(errors[~old].mean(0) - errors[old].mean(0)).max() < 0.3


@pytest.mark.parametrize("labelled", [False, True])
def test_a_material_beside_only_the_reference_keeps_its_difference(labelled):
    """Each batch has three runs of the reference, and three of one of three other materials."""
    rng, batch = np.random.default_rng(0), np.arange(90) // 6
    material = np.where(np.arange(90) % 6 < 3, 0, 1 + batch % 3)
    true = (2 * rng.normal(size=(4, 100)) * (rng.random((4, 100)) < 0.1))[material]
    x = true + rng.normal(size=(15, 100))[batch] + rng.normal(0, 0.4, true.shape)
    subjects = (1 + batch) * (material > 0)
    moved = Harmonizer().fit_transform(
        x, material if labelled else None, sites=batch, subjects=subjects
    )
    true, moved = true - true.mean(0), moved - moved.mean(0)
    assert (true * moved).sum() / np.square(true).sum() == pytest.approx(1, abs=0.08)


def test_two_shared_samples_alone_join_a_site():
    rng, (who, sites) = np.random.default_rng(0), twice(30)
    true, shift = rng.normal(size=(30, 20)), 2 * rng.normal(size=(3, 20))
    model = Harmonizer().fit(
        true[who] + shift[sites] + rng.normal(0, 0.1, (60, 20)), sites=sites, subjects=who
    )
    model = model.adapt(true[:2] + shift[2], [2, 2], subjects=[0, 1])
    assert (model.transform(true + shift[2], sites=[2] * 30) - true - shift[:2].mean(0)).std() < 0.2
    assert "from 2 row(s) without their labels, guided by 2" in model.findings_[-1]
