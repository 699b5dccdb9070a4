import json

import numpy as np
import pandas
import pytest
from made_up import bars
from scipy.ndimage import gaussian_filter

import unbraid
from unbraid.datasets.digits import bundled_digits
from unbraid.report.findings import forecast_lines
from unbraid.scoring.audit import audit_data
from unbraid.sources.in_memory import dataset_from


@pytest.mark.parametrize(("confounded", "verdict"), [(True, "strong"), (False, "none")])
def test_the_audit_finds_the_styles_without_being_told(confounded, verdict):
    x, y, style = bars(600, confounded=confounded)
    found = audit_data(dataset_from(x, y, style))
    assert sorted(found.by_group.counts.tolist()) == sorted(found.by_style.counts.tolist())
    assert found.by_group.confounding.verdict == verdict
    assert found.by_group.confounding.gaps.sum() == 3 * confounded


@pytest.mark.parametrize("step", [1, 5, 20, 50])
def test_the_audit_stays_calm_on_plain_digits(step):
    x, y = bundled_digits()
    assert audit_data(dataset_from(x[::step], y[::step])).verdict == "unknown"


@pytest.mark.parametrize("first", [4, 5, 9])
def test_the_top_of_a_six_is_no_mark(first):
    x, y = bundled_digits()
    assert audit_data(dataset_from(x[first::10], y[first::10])).shortcut is None


def chests(count, seed=0):
    """Smooth pictures, in which the class brightens two blobs a little."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    x = gaussian_filter(rng.normal(size=(count, 28, 28)), (0, 2, 2)) + 0.45
    x[:, 8:20, 5:23] += 0.06 * (y + rng.normal(size=count))[:, None, None]
    return x + rng.normal(0, 0.06, (count, 1, 1)), y, (y == 1) == (rng.random(count) < 0.95)


def planted(kind, count=300, colour=False, seed=0):
    (x, y, marked), rng = chests(count, seed), np.random.default_rng(1)
    if kind == "scanner":
        x[marked] = x[marked].clip(0) ** 1.8 + rng.normal(0, 0.03, x[marked].shape)
    for row in np.flatnonzero(marked) if kind == "marker" else ():
        top, left = rng.integers(1, 4, 2) + (0, 20)
        x[row, top : top + 4, left] = x[row, top + 3, left : left + 3] = 1
    x = x[..., None] * [1, 0.8, 0.7] if colour else x
    return (255 * x.clip(0, 1)).astype(np.uint8), y, marked


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("kind", ["scanner", "marker"])
def test_a_planted_shortcut_is_found_picture_by_picture(kind, colour):
    x, y, marked = planted(kind, colour=colour)
    found = audit_data(dataset_from(x, y))
    expected = pandas.crosstab(marked, y).to_numpy().tolist()
    assert found.verdict == "strong"
    assert sorted(found.shortcut.table.counts.tolist()) == sorted(expected)
    assert (found.shortcut.box is not None) == (kind == "marker")


def test_the_page_shows_where_the_mark_is(tmp_path):
    found = unbraid.audit(*planted("marker")[:2], out=tmp_path)
    assert "a mark at the top right" in found.summary
    assert "The mean picture of each kind" in (tmp_path / "audit.html").read_text()
    top, left, bottom, right = json.loads((tmp_path / "audit.json").read_text())["shortcut"]["box"]
    assert top < 4 / 28 < bottom and left < 23 / 28 < right


@pytest.mark.parametrize("seed", range(3))
def test_without_a_shortcut_it_says_what_it_looked_for(seed):
    found = unbraid.audit(*planted(None, seed=seed)[:2])
    assert found.verdict == "unknown" and "a mark at one place" in found.summary
    assert "no confounding" not in found.summary.lower()


def test_the_forecast_is_for_pictures_on_which_the_mark_misleads(tmp_path):
    x, y, _ = planted("marker", count=1200)
    model = unbraid.Disentangler("plain", steps=60, settings={"method.augment": 0}).fit(x, y)
    lines, forecast = forecast_lines(model.run_), model.run_.sites.assessment.forecast
    assert lines[0].startswith("Nothing is known about other sites")
    assert lines[1].startswith("On the rarest combinations of class and look")
    assert forecast.ours.value < 0.7 < 0.85 < model.evaluate()["balanced_accuracy"]
    model.save(tmp_path)
    assert "A mark that goes with the label" in (tmp_path / "report.html").read_text()


def test_patients_at_random_sites_are_not_called_confounded():
    rng, patient = np.random.default_rng(0), np.arange(1000) // 50
    x, by_tile, by_patient = rng.normal(size=(1000, 4)), 0, 0
    for _ in range(10):
        y, sites = (rng.permutation(20)[patient] % count for count in (2, 3))
        by_tile += unbraid.audit(x, y, sites=sites).verdict != "none"
        by_patient += unbraid.audit(x, y, sites=sites, subjects=patient).verdict != "none"
    assert by_tile >= 7 and by_patient == 0
    y = (patient := np.arange(1000) // 10) % 2
    sites = y ^ (patient < 10)
    assert unbraid.audit(x, y, sites=sites, subjects=patient).verdict == "strong"
    model = unbraid.Disentangler(steps=1).fit(x, y, sites=sites, subjects=patient)
    assert np.sum(model.run_.sites.assessment.sites.subjects) == len(model.run_.split.train) / 10


def test_features_that_gather_by_class_get_no_verdict():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    guessed = np.where(rng.random(600) < 0.9, y, rng.integers(3, size=600))
    x = 8 * np.eye(3, 10)[guessed] + rng.normal(size=(600, 10))
    assert unbraid.audit(x, y).verdict == "unknown"
