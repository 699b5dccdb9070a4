"""The candidates against independent fits, and the choice among them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import softmax
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestCentroid
from torch import nn

import unbraid
from unbraid.codes.content import Content
from unbraid.codes.frozen import FixedContent
from unbraid.metrics.classification import calibration_error, macro_auroc
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sites.predicting import candidates
from unbraid.sites.predicting.candidates import Candidate, Labelled, fit_candidates
from unbraid.sites.predicting.classifier import inverse_temperature, offset_strength
from unbraid.sites.predicting.features import Features
from unbraid.sites.predicting.selection import _Test
from unbraid.sources.in_memory import dataset_from


def shifted(count=300, agree=0.95, seed=0):
    """Column 0 tells the class weakly, and column 1 the site, which follows the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count)
    site = np.where(rng.random(count) < agree, y, 1 - y)
    x = rng.normal(size=(count, 4)) + np.c_[2 * y, 4 * site, 0 * y, 0 * y]
    return x.astype(np.float32), y, site


def labelled(x, y, groups):
    return Labelled(x - x.mean(0), y, groups, np.arange(len(y)), y.max() + 1)


def test_logistic_regression_is_scikit_learns():
    x, y, site = shifted()
    data = labelled(x, y + site, site)  # three classes of unequal size
    theirs = LogisticRegression(C=1 / (0.05 * len(y)), class_weight="balanced", tol=1e-8)
    expected = theirs.fit(data.x, data.y).predict_proba(data.x)
    found = softmax(candidates.logistic(data, 0.05, 0)[0](data.x), 1)
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_lda_is_the_textbooks():
    data = labelled(*shifted())
    means = np.stack([data.x[data.y == k].mean(0) for k in (0, 1)])
    inverse = np.linalg.inv(np.cov((data.x - means[data.y]).T, bias=True) + 0.3 * np.eye(4))
    distances = np.stack([((data.x - m) @ inverse * (data.x - m)).sum(1) for m in means], 1)
    (scorer,) = fit_candidates([Candidate("lda", 0.3, 0)], data)
    np.testing.assert_allclose(softmax(scorer(data.x), 1), softmax(-distances / 2, 1), atol=1e-4)


@pytest.mark.parametrize(("family", "penalty"), [("lda", 0.03), ("logistic", 0.2), ("mlp", 0.05)])
def test_at_full_strength_a_candidate_leaves_the_shortcut(family, penalty):
    (x, y, site), (new, truth, _) = shifted(1000), shifted(1000, agree=0, seed=1)
    both = [Candidate(family, penalty, strength) for strength in (0, 1)]
    scorers = fit_candidates(both, labelled(x, y, site))
    plain, debiased = ((f(new - x.mean(0)).argmax(1) == truth).mean() for f in scorers)
    assert plain < 0.45 and debiased > 0.7  # column 0 alone allows 0.84


@given(st.integers(2, 6), st.integers(0, 4), st.integers(3, 12), st.integers(0, 99))
def test_the_content_gives_back_the_scorers_probabilities(classes, spare, width, seed):
    rng, size = np.random.default_rng(seed), classes - 1 + spare
    x = rng.normal(3, 2, (40, width + 1)).astype(np.float32)
    features = Features.fit(x, np.arange(width), max_width=8)
    shapes = [(min(width, 8), classes), (classes,), (min(width, 8), 5), (5,), (5, classes)]
    scorer = candidates.Scorer(*(rng.normal(size=shape) for shape in shapes))
    encoder = FixedContent(nn.Linear(width + 1, 2 * size + 2), width + 1, size)
    logits = scorer(features(x))
    maps = Content.fit(logits, size)
    encoder.adopt(maps.of(features.absorbed(scorer, width + 1)))
    content = encoder(torch.from_numpy(x))[:, :size].detach()
    again = content.numpy() @ maps.back + maps.centre
    np.testing.assert_allclose(softmax(again, 1), softmax(logits, 1), atol=2e-3)
    assert content.var(0, correction=0).mean() == pytest.approx(1, abs=0.02)


def test_calibration_finds_the_true_temperature_and_offset():
    rng = np.random.default_rng(0)
    logits, offsets = rng.normal(0, 2, (2, 6000, 3))
    draw = rng.gumbel(size=logits.shape)
    y = (logits + draw).argmax(1)
    assert inverse_temperature(4 * logits, y) == pytest.approx(0.25, rel=0.1)
    assert offset_strength(
        logits, offsets, (logits + 0.6 * offsets + draw).argmax(1)
    ) == pytest.approx(0.6)
    assert (
        calibration_error(softmax(logits, 1), y)
        < 0.02
        < 0.2
        < calibration_error(softmax(9 * logits, 1), y)
    )


def test_calibration_error_and_auc_by_hand():
    shares, y = (
        np.array([[0.95, 0.05], [0.95, 0.05], [0.65, 0.35], [0.35, 0.65]]),
        np.array([0, 1, 1, 1]),
    )
    # The weights are 1/2, 1/6, 1/6, 1/6. One bin is right 3/4 of the time, the other 1/2.
    assert calibration_error(shares, y) == pytest.approx(2 / 3 * 0.2 + 1 / 3 * 0.15)
    assert macro_auroc(shares, y) == pytest.approx(2.5 / 3)


def test_with_sites_the_default_survives_their_reversal_and_foresees_that():
    (x, y, site), (new, truth, _) = shifted(800), shifted(2000, agree=0, seed=1)
    model = unbraid.Disentangler().fit(x, y, sites=site)
    forecast, score = model.run_.sites.assessment.forecast, model.score(new, truth)
    plain = LogisticRegression().fit(x, y).score(new, truth)
    assert score > 0.72 > 0.4 > plain and forecast.basis == "rare"
    assert forecast.ours.low < score < forecast.ours.high
    assert forecast.plain.low < plain < forecast.plain.high
    same, labels, _ = shifted(3000, seed=2)
    assert calibration_error(model.predict_proba(same), labels) < 0.05
    assert (model.predict(same, "training") == labels).mean() > 0.93


def test_a_curved_boundary_selects_the_hidden_layer():
    x, y = make_circles(600, noise=0.08, factor=0.5, random_state=0)
    model = unbraid.Disentangler().fit(x[:400], y[:400])
    assert model.score(x[400:], y[400:]) > 0.95


def test_neither_the_autoencoder_nor_held_out_labels_move_the_predictions():
    x, y, site = shifted(120)

    def shares(steps, labels):
        settings = {"classifier.steps": 10, "method.groups": "given"}
        data = replace(dataset_from(x, labels, site), parts=2 * (np.arange(120) >= 90))
        return fit(make_plan(data, settings | {"training.steps": steps})).predict_proba(data)

    np.testing.assert_allclose(shares(1, y), shares(30, np.r_[y[:90], 1 - y[90:]]), atol=1e-6)


def test_many_classes_get_a_content_that_holds_them_all():
    y = np.arange(200) % 20
    x = np.eye(20)[y] + np.random.default_rng(0).normal(0, 0.05, (200, 20))
    model = unbraid.Disentangler(settings={"classifier.steps": 5}).fit(x, y)
    assert model.transform(x).shape == (200, 19) and model.score(x, y) == 1


def test_hundreds_of_small_classes_do_as_well_as_their_nearest_mean():
    rng, y = np.random.default_rng(0), np.arange(750) % 150
    x, new = rng.normal(size=(150, 20))[y] + rng.normal(0, 0.5, (2, 750, 20))
    model = unbraid.Disentangler().fit(x, y)
    assert model.score(new, y) > NearestCentroid().fit(x, y).score(new, y) - 0.03


def test_clusters_in_a_table_are_taken_for_sites_only_on_request():
    (x, y, site), (new, truth, other) = shifted(800), shifted(2000, agree=0, seed=1)
    x[:, 2:] += 6 * site[:, None]
    new[:, 2:] += 6 * other[:, None]
    asked = unbraid.Disentangler(settings={"method.groups": "found"}).fit(x, y)
    assert asked.score(new, truth) > 0.7


def test_a_panel_of_markers_is_signal_and_no_site():
    rng, y = np.random.default_rng(0), np.arange(2600) % 2
    x = rng.normal(size=(2600, 30)) + 0.4 * y[:, None] * (np.arange(30) >= 24)
    x[:, :8] += 3 * (rng.random(2600) < np.where(y, 0.85, 0.15))[:, None]
    model = unbraid.Disentangler().fit(x[:600], y[:600])
    plain = LogisticRegression().fit(x[:600], y[:600]).score(x[600:], y[600:])
    assert model.score(x[600:], y[600:]) > plain - 0.01
    forecast = model.run_.sites.assessment.forecast
    assert forecast.basis == "all" and forecast.plain.low < plain < forecast.plain.high
    assert len(model.run_.sites.groups.names) > 1 and not model.run_.sites.debiased
    found = unbraid.audit(x[:600], y[:600])
    assert found.verdict == "unknown" and "2 clusters go with the label" in found.summary


@given(st.integers(0, 99))
def test_the_brier_score_and_its_gradient_are_those_of_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    logits, offsets, y = rng.normal(size=(3, 20, 4)), rng.normal(size=(20, 4)), np.arange(20) % 4
    test, mixture = _Test.of(logits, offsets, y, y), rng.random(3)

    def plain(weights):
        shares = softmax(sum(map(np.multiply, weights, logits)) + offsets, 1)
        return np.mean([np.square(p - np.eye(4)[k]).sum() for p, k in zip(shares, y, strict=True)])

    score, gradient = test.brier_score(mixture)
    assert score == pytest.approx(plain(mixture), abs=1e-5)
    np.testing.assert_allclose(gradient, approx_fprime(mixture, plain), atol=1e-4)
