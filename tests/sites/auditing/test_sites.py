"""Sites and subjects, from the flags and from Python, and what is said of them."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas
import pytest
import sklearn
from made_up import QUICK, bars, flags, patients, saved
from sklearn.model_selection import GroupKFold, cross_validate

import unbraid
from unbraid.sites.auditing.forecast import NoForecast, cells_at_risk, forecast
from unbraid.sites.predicting.candidates import Labelled
from unbraid.sources.in_memory import dataset_from


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_several_columns_make_one_site_which_predict_does_not_need(cli):
    table = patients()
    table.to_csv("a.csv")
    cli("train", "a.csv", "--site", "site", "--site", "blood", "--out", "run", *flags())
    run = unbraid.load("run").run_
    assert run.sites.groups.from_styles and "south / B" in run.sites.groups.names
    assert set(run.data.format.features) == {"marker", "weight", "cost", "smoker"}
    assert "worst_group_accuracy" in cli("evaluate", "run", "a.csv").out
    table.drop(columns=["site", "blood", "label"]).to_csv("new.csv")
    cli("predict", "run", "new.csv", "--out", "p.csv", "--prior", "training")
    assert len(pandas.read_csv("p.csv")) == len(table)


def test_an_archive_gives_its_styles_as_sites(cli):
    x, y, style = bars(60)
    saved("a.npz", x=x, y=y, style=style)
    cli("train", "a.npz", "--site", "style", "--out", "run", *flags())
    assert unbraid.load("run").run_.sites.groups.from_styles
    assert "--site style" in cli("train", "a.npz", "--site", "s", "--out", "b", status=2).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--site", "site", "--style", "blood"], "only one"),
        (["--site", "label"], "cannot be a site"),
        (["--site", "sites"], "Did you mean 'site'"),
        (["--subject", "blood", "--input", "blood"], "cannot be an input"),
    ],
)
def test_a_mistake_in_the_columns_is_named(cli, options, message):
    patients().to_csv("a.csv")
    assert message in cli("train", "a.csv", *options, "--out", "run", status=2).err


def visits(column):
    """Five visits of each of 40 people, whose label is a coin's toss."""
    rng, person = np.random.default_rng(0), np.arange(200) // 5
    table = pandas.DataFrame(rng.normal(size=(40, 30))[person] + rng.normal(0, 0.05, (200, 30)))
    table = table.add_prefix("x").assign(label=rng.integers(2, size=40)[person])
    return table.assign(**{column: [f"P{number}" for number in person]})


@pytest.mark.parametrize("column", ["patient", "MRN", "who"])
def test_repeated_subjects_are_noticed_and_then_kept_together(cli, column):
    (table := visits(column)).to_csv("a.csv")
    said = cli("train", "a.csv", "--out", "leaky", *flags(), status=2)
    assert f"--subject {column}" in said.err and f"--ignore {column}" in said.err
    said = cli("train", "a.csv", "--ignore", column, "--out", "leaky", *flags())
    assert f"--subject {column}" in said.err
    assert "do not trust" in Path("leaky/report.html").read_text(encoding="utf-8")
    said = cli("train", "a.csv", "--subject", column, "--out", "run", *flags())
    run = unbraid.load("run").run_
    assert "--subject" not in said.err and column not in run.data.format.features
    assert not set(table[column][run.split.train]) & set(table[column][run.split.held_out])
    assert run.sites.assessment.forecast.ours.value < 0.75  # the folds keep them together too
    assert unbraid.load("leaky").evaluate()["accuracy"] > 0.85


def test_a_measurement_that_is_named_like_an_id_is_no_subject():
    table = patients().assign(glcm_Id=np.arange(120) % 40 / 41 + 0.01)
    assert not dataset_from(table.drop(columns="label"), table["label"]).leak


def test_ids_that_do_not_repeat_give_no_warning(cli):
    patients().to_csv("a.csv")
    assert "subject" not in cli("train", "a.csv", "--out", "run", *flags()).err


@pytest.mark.parametrize("routing", [False, True])
def test_sites_and_subjects_reach_fit_in_cross_validation(routing):
    table, subjects = patients(), np.arange(120) // 2
    params = {"sites": table["site"], "subjects": subjects}
    groups = {"params": params | {"groups": subjects}} if routing else {"groups": subjects}
    with sklearn.config_context(enable_metadata_routing=routing):
        found = cross_validate(
            unbraid.Disentangler(settings=QUICK),
            table[["marker", "weight"]],
            table["label"],
            cv=GroupKFold(2),
            return_estimator=True,
            **{"params": params} | groups,
        )
    assert found["test_score"].min() > 0.9
    for model in found["estimator"]:  # a subject's two rows are neighbours in each fold too
        assert not set(model.run_.split.train // 2) & set(model.run_.split.held_out // 2)
    assert [model.run_.sites.groups.names for model in found["estimator"]] == [
        ("north", "south")
    ] * 2


def test_groups_that_do_not_train_say_so():
    x, y, style = bars(30)
    with pytest.warns(unbraid.UnbraidWarning, match="pass them as sites="):
        unbraid.Disentangler(settings=QUICK).fit(x, y, groups=style)
    with warnings.catch_warnings(action="error", category=unbraid.UnbraidWarning):
        unbraid.Disentangler(settings=QUICK).fit(x, y, sites=style)


def test_the_audit_gives_one_finding(cli):
    table = patients(400)
    table = table[(table["label"] == "sick") | (table["site"] == "north") | (table.index % 20 == 0)]
    table.assign(smoker=table["smoker"].where(table["site"] == "north")).to_csv("a.csv")
    said = cli("audit", "a.csv", "--site", "site", "--out", "audit").out
    rare = ((table["label"] == "well") & (table["site"] == "south")).sum()
    assert "confounded with the 2 sites" in said and "No confounding" not in said
    assert f"'well' in 'south': {rare} of" in said
    signal = json.loads(Path("audit/audit.json").read_text())["site_signal"]
    assert signal["accuracy"] == 1 and list(signal["parts"])[:2] == [
        "whether smoker is missing",
        "weight",
    ]
    assert "marker" not in signal["parts"]  # it differs between the sites only through the label


@pytest.mark.parametrize(
    ("counts", "basis", "cells"),
    [
        ([[50, 50], [50, 50]], "all", [[1, 1], [1, 1]]),
        ([[90, 10], [10, 90]], "rare", [[0, 1], [1, 0]]),
        ([[95, 5], [50, 50], [60, 40]], "rare", [[0, 1], [1, 0], [0, 0]]),
        ([[50, 0], [50, 50], [0, 50]], "unseen", [[1, 0], [1, 1], [0, 1]]),
    ],
)
def test_what_a_forecast_rests_on(counts, basis, cells):
    found = cells_at_risk(np.array(counts))
    assert (found[0], found[1].tolist()) == (basis, cells)


def test_no_forecast_where_each_site_is_one_class():
    with pytest.raises(NoForecast, match="only one class"):
        cells_at_risk(np.array([[50, 0], [0, 50]]))


@pytest.mark.parametrize("visits", [1, 10])
def test_the_interval_holds_a_second_test_as_often_as_it_says(visits):
    rng, y, covered = np.random.default_rng(0), np.repeat([0, 1], [20, 80]), 0
    rows = np.arange(100).repeat(visits)  # a subject's visits are all right, or all wrong
    for _ in range(200):
        logits = np.eye(2)[y ^ (rng.random(100) > np.where(y, 0.9, 0.6))][rows]
        tested = Labelled(logits, y[rows], 0 * rows, rows, 2)
        found = forecast("rare", tested, logits, logits[None]).ours
        again = rng.binomial([20, 80], [0.6, 0.9]) / [20, 80]
        covered += found.low <= again.mean() <= found.high
    assert 180 <= covered <= 198


def test_no_forecast_leaves_out_the_classes_that_are_most_at_risk():
    y, sites = np.repeat([0, 0, 1, 1, 2, 3], 20), np.repeat([0, 1, 0, 1, 2, 3], 20)
    x = np.c_[y == 1, np.eye(4)[sites]] + np.random.default_rng(0).normal(0, 0.1, (120, 5))
    found = unbraid.Disentangler(settings=QUICK).fit(x, y, sites=sites).run_.sites.assessment
    assert found.forecast is None and "only one style" in found.no_forecast


def test_a_few_samples_give_no_all_clear():
    sites, y = np.repeat([0, 0, 1], [8, 2, 6]), np.repeat([0, 1, 1], [8, 2, 6])
    x = np.random.default_rng(0).normal(size=(16, 3))
    assert "too few samples to tell" in unbraid.audit(x, y, sites=sites).summary


def test_gaps_predict_only_when_asked():
    y = np.arange(100) % 2
    x = np.random.default_rng(0).normal(size=(100, 2))
    x[y == 1, 0] = np.nan
    x[y == 0, 0] -= x[y == 0, 0].mean()
    for asked in (False, True):
        settings = QUICK | {"classifier.gaps": asked, "classifier.select": "logistic"}
        assert (unbraid.Disentangler(settings=settings).fit(x, y).score(x, y) > 0.9) == asked


@pytest.mark.parametrize("more", [{"method.content_size": 1}, {"method.name": "beta-tcvae"}])
def test_selection_needs_a_content_that_can_hold_the_classes(more):
    x, y, _ = bars(30)
    with pytest.raises(unbraid.UnbraidError, match="needs 2 dimension"):
        unbraid.Disentangler(settings={"classifier.select": "lda"} | more).fit(x[:, 3], y)


def test_pixels_are_calibrated_on_rows_that_do_not_train_and_forecast_from_rare_ones():
    x, y, style = bars(900)
    kept = (style == y) | (np.arange(900) % 7 == 0)
    model = unbraid.Disentangler(steps=40).fit(x[kept], y[kept], sites=style[kept])
    assert model.run_.config.classifier.calibrate
    assert model.run_.sites.assessment.forecast.basis == "rare"
    unseen = unbraid.Disentangler(settings=QUICK).fit(*bars(90, confounded=True)[:2])
    assert "training many times" in unseen.run_.sites.assessment.no_forecast


def test_what_a_site_leaves_unmeasured_is_shown_as_clusters():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    site = np.where(rng.random(400) < 0.9, y, 1 - y)
    x = rng.normal(size=(400, 6))
    x[site == 1, :3] = np.nan
    found = unbraid.audit(x, y)
    assert found.verdict == "unknown" and "2 clusters go with the label" in found.summary
    assert sorted(found.counts.sum(axis=1)) == sorted(np.bincount(site))


@pytest.mark.parametrize("role, word", [("y", "classes"), ("sites", "sites")])
@pytest.mark.parametrize(
    "one, other, warned",
    [
        ("Z\u00fcrich", "Zu\u0308rich", True),
        ("no disease", "no\xa0disease", True),
        ("North", "north.", True),
        ("CD4+", "CD4-", False),
        ("a", "A", False),
    ],
)
def test_a_name_typed_in_two_ways_is_pointed_out(role, word, one, other, warned):
    x = np.random.default_rng(0).normal(size=(80, 3))
    given = {"y": ["up", "down"] * 40, "sites": ["east"] * 40 + ["west"] * 40}
    given[role] = [one, one, other, other] * 20
    with warnings.catch_warnings(record=True, action="always") as caught:
        unbraid.audit(x, given["y"], sites=given["sites"])
    said = [str(each.message) for each in caught if "spell them alike" in str(each.message)]
    assert len(said) == warned
    assert all(word in text and repr(one) in text and repr(other) in text for text in said)


def test_the_best_baseline_stands_beside_the_forecast():
    y = np.arange(100) % 2
    right, rows = np.eye(2)[y], Labelled(np.zeros((100, 1)), y, 0 * y, np.arange(100), 2)
    assert forecast("all", rows, right, np.array([-right, right, -right])).plain.value == 1
