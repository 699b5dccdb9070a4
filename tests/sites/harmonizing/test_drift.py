"""Drift with the run order, and sites that are made of several columns."""

import numpy as np
import pandas
import pytest
from scipy import stats

import unbraid
from unbraid import Harmonizer, UnbraidError, UnbraidWarning
from unbraid.readers.columns.covariates import order_from
from unbraid.runs.site_files import pack_harmonization, unpack_harmonization
from unbraid.sites.harmonizing.crossing import for_last, from_others

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SITES, ORDER = np.repeat(np.arange(3), 80), np.tile(np.arange(80), 3)
IS_CONTROL = ORDER % 8 == 3


def drift(rng, width=50):
    shapes = np.c_[ORDER / 40 - 1, np.sin(ORDER / 13)]
    return np.einsum("nk,nkf->nf", shapes, rng.normal(size=(3, 2, width))[SITES])


def left(moved, truth):
    rest = pandas.DataFrame(moved - truth)
    return (rest - rest.groupby(SITES).transform("mean")).std().mean()


def test_curved_drift_goes_from_rows_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    x = (truth := rng.normal(size=(240, 50))) + drift(rng)
    x[rng.random(x.shape) < 0.1] = np.nan
    model = Harmonizer().fit(x[::2], sites=SITES[::2], order=ORDER[::2])
    model.fitted_ = unpack_harmonization(pack_harmonization(model.fitted_))
    assert left(model.transform(x, sites=SITES, order=ORDER), truth) < 0.4
    with pytest.warns(UnbraidWarning, match="drift is left in"):
        assert left(model.transform(x, sites=SITES), truth) > 0.75


@pytest.mark.parametrize("shared", [0, 1])
def test_without_drift_little_changes(shared):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(240, 50)) + shared * rng.normal(size=(240, 1))
    assert left(Harmonizer().fit_transform(x, sites=SITES, order=ORDER), x) < 0.15 * x.std()


def test_a_label_that_follows_the_order_is_kept_and_drift_is_not_taken_for_it():
    rng, y = np.random.default_rng(2), 1 * (ORDER >= 40)
    effect, slopes = 1.0 * (np.arange(50) < 10), rng.normal(size=50)
    x = 0.3 * rng.normal(size=(240, 50)) + y[:, None] * effect + ORDER[:, None] / 40 * slopes
    moved = Harmonizer().fit_transform(x, y, sites=SITES, order=ORDER)
    before, after = (z[y == 1].mean(0) - z[y == 0].mean(0) - effect for z in (x, moved))
    assert after.std() < before.std() / 3
    assert abs(after[:10].mean()) < 0.15


def test_controls_tell_drift_from_something_real_that_follows_the_order():
    rng, who = np.random.default_rng(3), np.where(IS_CONTROL, -1, np.arange(240))
    real = (ORDER[:, None] / 20 - 2) * (np.arange(50) < 10) + rng.normal(size=(240, 50))
    truth = real * ~IS_CONTROL[:, None] + rng.normal(0, 0.1, (240, 50))
    x = truth + drift(rng)
    told, untold = (
        Harmonizer().fit_transform(x, sites=SITES, order=ORDER, subjects=s) for s in (who, None)
    )
    assert left(told[:, :10], truth[:, :10]) < 0.3 < 1 < left(untold[:, :10], truth[:, :10])


def test_controls_that_all_come_first_are_not_extrapolated():
    rng, who = np.random.default_rng(4), np.where(ORDER < 6, -1, np.arange(240))
    x = rng.normal(size=(240, 50)) * (0.2 + (who >= 0)[:, None])
    x += (ORDER[:, None] - 6).clip(max=0) * 0.2  # as while a column is conditioned
    assert left(Harmonizer().fit_transform(x, sites=SITES, order=ORDER, subjects=who), x) < 0.3


def test_a_random_label_stays_without_an_effect():
    false = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(240, 100)) + drift(rng, 100), rng.random(240) < 0.5
        moved = Harmonizer().fit_transform(x, y, sites=SITES, order=ORDER)
        false.append(np.mean(stats.ttest_ind(moved[y], moved[~y]).pvalue < 0.05))
    assert np.mean(false) < 0.07


def test_a_new_site_loses_its_own_drift():
    rng = np.random.default_rng(5)
    x = (truth := rng.normal(size=(240, 50))) + drift(rng)
    model = Harmonizer().fit(x[:160], sites=SITES[:160], order=ORDER[:160])
    assert left(model.transform(x, sites=SITES, order=ORDER), truth) < 0.35


def test_times_serve_as_an_order_and_words_do_not():
    x = drift(np.random.default_rng(6)) + np.random.default_rng(7).normal(size=(240, 50))
    times = pandas.Timestamp("2024-03-01") + pandas.to_timedelta(ORDER * 20, "min")
    by_number, *others = (
        Harmonizer().fit_transform(x, sites=SITES, order=order)
        for order in (ORDER, pandas.Series(times), times.strftime("%Y-%m-%dT%H:%M").tolist())
    )
    for moved in others:
        np.testing.assert_allclose(moved, by_number, atol=1e-6)
    with pytest.raises(UnbraidError, match="holds 'early'"):
        Harmonizer().fit(x, sites=SITES, order=["early", *ORDER[1:]])
    with pytest.raises(UnbraidError, match="order has the shape"):
        Harmonizer().fit(x, sites=SITES, order=ORDER[1:])


def crossed(rng, rows, width=60):
    scanner, protocol = np.repeat(np.indices((6, 5)).reshape(2, -1), rows, 1)
    truth = rng.normal(size=(len(scanner), width))
    effects = rng.normal(size=(6, width))[scanner] + rng.normal(size=(5, width))[protocol]
    return truth, truth + effects, np.c_[scanner, protocol]


def test_additive_shifts_are_predicted_from_the_other_combinations():
    rng, units = np.random.default_rng(8), np.ones(60)
    truth, x, levels = crossed(rng, 1)
    shifts = x - truth - (x - truth).mean(0)
    np.testing.assert_allclose(from_others(shifts, levels, units), shifts, atol=0.05)
    np.testing.assert_allclose(for_last(shifts[:-1], levels, units), shifts[-1], atol=0.05)


@pytest.mark.filterwarnings("ignore:The site .* has under")
def test_crossed_columns_are_corrected_better_than_their_pasted_names():
    truth, x, sites = crossed(np.random.default_rng(9), 3)
    pasted = [f"{a} {b}" for a, b in sites]
    apart, together = (Harmonizer().fit_transform(x, sites=s) - truth for s in (sites, pasted))
    assert apart.std(0).mean() < 0.95 * together.std(0).mean()


def test_one_row_of_a_new_combination_is_corrected_by_its_levels():
    truth, x, sites = crossed(np.random.default_rng(10), 12)
    model = Harmonizer().fit(x[:-12], sites=sites[:-12])
    model.fitted_ = unpack_harmonization(pack_harmonization(model.fitted_))
    centre = (model.transform(x[:-12], sites=sites[:-12]) - truth[:-12]).mean(0)
    assert (model.transform(x[-1:], sites=sites[-1:]) - truth[-1] - centre).std() < 0.4


def test_a_classifier_keeps_the_columns_of_its_sites_apart():
    _, x, sites = crossed(np.random.default_rng(11), 6, 8)
    model = unbraid.Disentangler().fit(x, np.arange(180) % 2, sites=sites)
    assert ("5", "4") in model.run_.sites.harmonization.parts


@pytest.mark.parametrize("role", ["y", "covariates"])
def test_patients_before_and_after_treatment_are_no_controls(role):
    rng, after = np.random.default_rng(0), 1 * (ORDER >= 40)
    who = 40 * SITES + np.where(after, rng.permutation(40)[ORDER % 40], ORDER)
    x = rng.normal(size=(120, 20))[who] + rng.normal(0, 0.3, (240, 20)) + 2 * after[:, None]
    told = {role: np.array(["before", "after"])[after]}
    with pytest.warns(UnbraidWarning, match="the run order explains 7.%"):
        moved = Harmonizer().fit_transform(x, sites=SITES, subjects=who, order=ORDER, **told)
    assert moved[after == 1].mean() - moved[after == 0].mean() == pytest.approx(2, abs=0.2)


@pytest.mark.filterwarnings("ignore:Within the sites, the run order")
@pytest.mark.parametrize("effect", [0, 2])
def test_classes_that_were_run_in_blocks_get_no_false_findings(effect):
    rng, y, column = np.random.default_rng(0), 1 * (ORDER >= 40), np.arange(200)
    x = (
        rng.normal(size=(240, 200))
        + drift(rng, 200) * (column % 2)
        + effect * np.outer(y, column < 20)
    )
    moved = Harmonizer().fit_transform(x, y, sites=SITES, order=ORDER)
    found = stats.ttest_ind(moved[y == 0], moved[y == 1]).pvalue < 0.05
    assert found[20:].mean() < 0.08 and (found[:20].mean() > 0.8) == bool(effect)


def test_times_and_durations_may_have_gaps():
    minutes = pandas.Series(pandas.to_timedelta([0, None, 2], unit="min"))
    for given in (minutes, minutes + pandas.Timestamp("2024-03-01")):
        places = order_from(given, 3)
        assert places[2] - places[0] == 120 and np.isnan(places[1])


def test_one_row_for_each_combination_keeps_what_is_its_own():
    rng, day, operator = np.random.default_rng(0), np.arange(120) // 6, np.arange(120) % 6
    x = (own := rng.normal(size=(120, 20))) + 2 * rng.normal(size=(20, 20))[day]
    model = Harmonizer().fit(x, sites=np.c_[day, operator])
    assert (
        np.corrcoef(model.transform(x, sites=np.c_[day, operator]).ravel(), own.ravel())[0, 1] > 0.8
    )
    with pytest.warns(UnbraidWarning, match="too few to harmonise"):
        model.adapt(x[:1], np.array([[99, 0]]))


def test_drift_goes_where_every_sample_is_run_four_times_in_a_row():
    rng, who = np.random.default_rng(0), np.arange(240) // 4
    truth = 0.5 * rng.normal(size=(60, 50))[who] + rng.normal(0, 0.3, (240, 50))
    moved = Harmonizer().fit_transform(
        x := truth + drift(rng), sites=SITES, subjects=who, order=ORDER
    )
    assert left(moved, truth) < 0.4 < 0.75 < left(x, truth)
