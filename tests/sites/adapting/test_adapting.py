import warnings

import numpy as np
import pandas
import pytest
from made_up import QUICK, SHARED, bars, clusters, flags, needs_shared, reviews

from unbraid import Disentangler, DisentanglerRegressor, UnbraidError, UnbraidWarning, load
from unbraid.runs.folder import RunFolder
from unbraid.sites.effects import Variances, fit_cells

LINEAR = {"classifier.select": "lda"}


def classes_at_sites(site_count, per_cell, class_spread, site_spread):
    rng = np.random.default_rng(0)
    y, sites = np.indices((4, site_count, per_cell))[:2].reshape(2, -1)
    of_class = rng.normal(0, class_spread, (4, 20))[y]
    of_site = rng.normal(0, site_spread, (site_count, 20))[sites]
    return of_class + of_site + rng.normal(size=(len(y), 20)), y, sites


@pytest.fixture(scope="module")
def model():
    return Disentangler(settings=LINEAR).fit(*clusters(450), sites=np.arange(450) // 3 % 2)


def test_the_cells_posterior_is_that_of_the_whole_gaussian_model():
    rng, prior = np.random.default_rng(0), Variances(2.0, 0.5, 0.1)
    counts = np.array([[5, 0, 2], [1, 9, 0]])
    sums = counts[..., None] * rng.normal(size=(2, 3, 4))
    site, label = np.indices((2, 3)).reshape(2, -1, 1)
    covariance = 2.0 * (label == label.T) + 0.5 * (site == site.T) + 0.1 * np.eye(6)
    posterior = np.linalg.inv(np.linalg.inv(covariance) + np.diag(counts.ravel()))
    fit = fit_cells(counts, sums, prior)
    np.testing.assert_allclose(fit.means.reshape(6, 4), posterior @ sums.reshape(6, 4), atol=1e-6)
    np.testing.assert_allclose(fit.errors, [posterior[:3, :3], posterior[3:, 3:]], atol=1e-6)


def test_a_shift_that_lays_one_class_on_another_is_undone(model, tmp_path):
    (x, _), (later, y) = clusters(150, 0.8, seed=1), clusters(300, 0.8, seed=2)
    adapted = model.adapt(x)
    assert model.score(later, y) < 0.75 and adapted.score(later, y) > 0.97
    (found,) = adapted.adaptation_.itertuples()
    assert found.changed == (adapted.predict(x) != model.predict(x)).sum() and found.shift > 0.3
    assert not hasattr(model, "adaptation_")
    adapted.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict_proba(later), adapted.predict_proba(later))
    assert model.adapt(x + 2).score(*clusters(300, seed=3)) > 0.97  # the old sites still work


def test_each_site_gets_its_own_correction_and_earlier_ones_stay(model):
    (east, y), (west, _) = clusters(150, 0.8, seed=1), clusters(150, -0.8, seed=2)
    adapted = model.adapt(east, ["east"] * 150).adapt(west, ["west"] * 150)
    for name, x in (("east", east), ("west", west)):
        assert (adapted.predict(x, sites=[name] * 150) == y).mean() > 0.97
    np.testing.assert_array_equal(
        adapted.predict_proba(east, sites=[1] * 150), model.predict_proba(east)
    )


def test_unseen_combinations_at_known_sites_gain():
    x, y, sites = classes_at_sites(site_count=4, per_cell=60, class_spread=1, site_spread=1.2)
    seen = sites == y // 2
    model = Disentangler(settings=LINEAR).fit(x[seen], y[seen], sites=sites[seen])
    new = ~seen & (sites < 2)
    rest = np.flatnonzero(sites < 2)
    guesses = model.adapt(x[rest], sites[rest]).predict(x[new], sites=sites[new])
    assert (guesses == y[new]).mean() > model.score(x[new], y[new]) + 0.1


@pytest.mark.parametrize("shift", [0, 0.3, 0.6])
@pytest.mark.parametrize(
    ("count", "classes"), [(20, (0, 1, 2)), (150, (0,)), (150, (0, 2)), (60, (0, 0, 0, 0, 1))]
)
def test_it_costs_nothing_with_few_rows_or_few_classes(model, count, classes, shift):
    x, y = clusters(count, shift, classes, seed=4)
    assert model.adapt(x).score(x, y) >= model.score(x, y) - 0.02


def test_poor_evidence_changes_nothing_and_says_so(model):
    x = clusters(12, 0.5)[0]
    with pytest.warns(UnbraidWarning, match="left as it is, because under 15"):
        np.testing.assert_array_equal(model.adapt(x).predict_proba(x), model.predict_proba(x))
    x = clusters(150, 0.8, classes=(0,))[0]
    with pytest.warns(UnbraidWarning, match="cannot be ruled out"):
        np.testing.assert_array_equal(model.adapt(x).predict_proba(x), model.predict_proba(x))


def test_predict_warns_only_of_data_unlike_any_that_the_model_has_met(model):
    far = clusters(100, seed=1)[0] + 1
    with pytest.warns(UnbraidWarning, match="none of the training sites.*adapt"):
        model.predict(far)
    adapted = model.adapt(far)
    with warnings.catch_warnings(action="error"):
        adapted.predict(far)
        for count in (1, 10, 300):
            model.predict(clusters(count, seed=count)[0])


def test_the_command_reads_no_label_and_leaves_the_old_run(cli, tmp_path):
    def saved(name, x, y, site):
        pandas.DataFrame(x).add_prefix("f").assign(kind=y, lab=site).to_csv(
            tmp_path / name, index=False
        )
        return tmp_path / name

    old = saved("old.csv", *clusters(), np.where(np.arange(300) < 150, "a", "b"))
    x, y = clusters(90, 0.8, seed=1)
    run = tmp_path / "run"
    cli("train", old, "--label", "kind", "--site", "lab", "--out", run, *flags(LINEAR))
    before, results = {file: file.read_bytes() for file in run.iterdir()}, []
    for name, labels in (("true", y), ("false", y[::-1])):
        new = saved(f"{name}.csv", x, labels, "<c>")
        assert "'<c>' look like none" in cli("predict", run, new, "--out", tmp_path / "p.csv").err
        said = cli("adapt", run, new, "--out", tmp_path / name).out
        assert "'<c>' has 90 samples, unlike any" in said and "predictions changed" in said
        assert (
            "Warning" not in cli("predict", tmp_path / name, new, "--out", tmp_path / "p.csv").err
        )
        results.append(pandas.read_csv(tmp_path / "p.csv"))
    assert results[0].equals(results[1]) and (results[0]["prediction"] == y).mean() > 0.97
    assert before == {file: file.read_bytes() for file in run.iterdir()}
    assert "&lt;c&gt;" in (tmp_path / "true" / "report.html").read_text()
    assert "another --out" in cli("adapt", run, new, "--out", run, "--overwrite", status=2).err
    assert (
        "adapted run"
        in cli("export", tmp_path / "true", "--out", tmp_path / "m.onnx", status=2).err
    )
    for name, file in (("true", "adaptation.npz"), ("false", "cells.npz")):
        (tmp_path / name / file).unlink()
        said = cli("predict", tmp_path / name, new, "--out", tmp_path / "p.csv", status=2).err
        assert "missing" in said and file in said


def test_an_adapt_that_was_killed_names_its_own_remedy(model, tmp_path):
    run = model.adapt(clusters(150, 0.8)[0]).run_
    RunFolder(tmp_path).begin(run.config, run.data)
    with pytest.raises(UnbraidError, match="Repeat its adapt command with overwrite=True"):
        load(tmp_path)


def test_a_regressor_gains_on_another_instrument_and_leaves_other_people_alone(tmp_path):
    rng = np.random.default_rng(0)
    loadings, instrument = rng.normal(size=(2, 30))

    def measured(targets, shift=0):
        return targets[:, None] * loadings + rng.normal(size=(len(targets), 30)) + shift

    y, new = rng.normal(size=(2, 400))
    model = DisentanglerRegressor(steps=2).fit(measured(y), y)
    x = measured(new, 6 * instrument + 0.7 * loadings)
    model.adapt(x).save(tmp_path)
    before, after = (np.abs(one.predict(x) - new).mean() for one in (model, load(tmp_path)))
    assert after < before / 2
    assert load(tmp_path).evaluate(x, new)["mae"] == pytest.approx(after, abs=1e-4)
    home = measured(new)
    np.testing.assert_allclose(load(tmp_path).predict(home), model.predict(home))
    older, narrow = measured(new + 1), measured(new[new > 0.5], 6 * instrument)
    for x in (older, narrow):
        np.testing.assert_array_equal(model.adapt(x).predict(x), model.predict(x))


@pytest.mark.parametrize("width", [1, 2, 5, 30])
def test_a_real_difference_in_the_target_is_not_taken_for_an_instrument(width):
    rng = np.random.default_rng(0)
    y, loadings = rng.normal(size=(2, 400)) + [[0], [1.5]], rng.normal(size=width)
    old, new = y[..., None] * 1.5 * loadings / np.linalg.norm(loadings) + rng.normal(
        size=(2, 400, width)
    )
    model = DisentanglerRegressor(steps=1).fit(old, y[0])
    np.testing.assert_array_equal(model.adapt(new).predict(new), model.predict(new))


def test_a_column_that_only_names_the_site_does_not_stop_adapting():
    x, y, sites = classes_at_sites(site_count=4, per_cell=60, class_spread=0.7, site_spread=0.2)
    x = np.c_[x + (sites == 3)[:, None] * 2.0, np.array([1, 1.25, 2.5, 2])[sites]]
    old, new = (sites < 3) & (np.random.default_rng(0).random(len(y)) < 0.7), sites == 3
    model = Disentangler(settings=LINEAR).fit(x[old], y[old], sites=sites[old])
    adapted = model.adapt(x[new])
    assert adapted.score(x[new], y[new]) > model.score(x[new], y[new]) + 0.1
    assert adapted.adaptation_["shift"].item() < 3


def test_another_mix_of_overlapping_classes_is_no_drift():
    rng, sites = np.random.default_rng(0), np.arange(1000) % 2
    y = np.r_[rng.random(600) < np.where(sites[:600], 0.8, 0.2), np.ones(400)].astype(int)
    x = rng.normal(size=(1000, 6)) + 0.6 * y[:, None] + sites[:, None] * rng.normal(size=6)
    model = Disentangler(settings=LINEAR).fit(x[:600], y[:600], sites=sites[:600])
    before, after = (
        [site.shift for site in one.run_.sites.harmonization.model.sites]
        for one in (model, model.adapt(x[600:], sites[600:]))
    )
    np.testing.assert_array_equal(before, after)


@needs_shared
def test_a_drifted_batch_of_gas_loses_nothing():
    table = pandas.read_csv(SHARED / "data/tables/gas.csv.gz")
    old = table[table["style"] < "batch04"].sample(1200, random_state=0)
    new = table[table["style"] == "batch04"]
    model = Disentangler(steps=1).fit(old.iloc[:, 2:], old["label"], sites=old["style"])
    x, y = new.iloc[:, 2:], new["label"]
    assert model.adapt(x).score(x, y) >= model.score(x, y) > 0.8


def test_pictures_and_texts_can_be_adapted_too(tiny_bart, tiny_backbone):
    (x, y, _), (texts, verdicts, _) = bars(90), reviews(80)
    for samples, labels, backbone in (
        (x, y, None),
        (x, y, tiny_backbone),
        (texts, verdicts, tiny_bart),
    ):
        model = Disentangler(backbone=backbone, settings=QUICK).fit(samples[:50], labels[:50])
        adapted = model.adapt(samples[50:])
        changed = (adapted.predict(samples[50:]) != model.predict(samples[50:])).sum()
        assert adapted.adaptation_[["samples", "changed"]].to_numpy().tolist() == [
            [len(labels) - 50, changed]
        ]
        assert (adapted.adaptation_["decision"] == "pixels").all() == (backbone is None)


def test_a_mix_of_sites_without_their_names_costs_nothing():
    """Each class trained at one site, and the sites lie further apart than the classes."""
    x, y, sites = classes_at_sites(site_count=2, per_cell=100, class_spread=1.2, site_spread=2)
    seen = (sites == y // 2) | (np.arange(800) % 10 == 0)
    model = Disentangler(settings=LINEAR).fit(x[seen], y[seen], sites=sites[seen])
    assert model.adapt(x[~seen]).score(x[~seen], y[~seen]) >= model.score(x[~seen], y[~seen]) - 0.02


def test_a_site_that_adapting_could_not_help_is_still_warned_of():
    x, y = clusters(300)
    new = x[y == 0] + 3
    with pytest.warns(UnbraidWarning, match="'ambiguous'"):
        adapted = Disentangler().fit(x, y).adapt(new)
    with pytest.warns(UnbraidWarning, match="look like none.*train with some of them"):
        adapted.predict(new)
