"""The statistics of adapting, on arrays."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from unbraid.metrics.classification import recalls
from unbraid.sites.adapting.deciding import METHODS, Sites
from unbraid.sites.adapting.em import Arrivals, _left_out
from unbraid.sites.adapting.novelty import novelty
from unbraid.sites.adapting.rehearsal import LEAVE, Rehearsal, rehearse
from unbraid.sites.adapting.separation import Separation, cross_validated
from unbraid.sites.effects import SiteEffects

WIDTH = 12


class Trained:
    """Classes that lie `gap` apart, each along its own column, and a classifier for them."""

    def __init__(self, classes, gap, seed=0, count=900, width=WIDTH):
        self.rng, self.means = np.random.default_rng(seed), gap / 2**0.5 * np.eye(classes, width)
        self.y = y = np.arange(count) % classes
        self.x = x = self.drawn(y)
        self.model, sites = LogisticRegression().fit(x, y), 0 * y
        self.effects = SiteEffects.fit(x, y, sites, (1, classes))
        unseen = cross_validated(self.effects, x, y, sites, np.arange(count))
        self.separation = Separation.of(self.effects, unseen, y, sites, self.logits(x))

    def drawn(self, y, shift=0):
        return self.means[y] + self.rng.normal(size=(len(y), self.means.shape[1])) + shift

    def logits(self, x):
        return self.model.predict_log_proba(x).clip(-50)

    def tried(self, x, y, method="centring and EM", subjects=None):
        """The decision, and the balanced accuracy before and after."""
        new = Arrivals(self.effects.whitened(x), self.logits(x), np.ones(len(y), int))
        subjects = np.arange(len(y)) if subjects is None else subjects
        decision, _, fit = Sites(self.effects, self.separation, new, subjects).adapted(method)[1]
        both = new.logits, fit.logits(new.z, new.logits) if fit else new.logits
        return decision, *(recalls(logits.argmax(1), y).mean() for logits in both)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("gap", [1.6, 2.5])
def test_two_overlapping_classes_get_back_what_the_shift_took(gap, method):
    known, y = Trained(2, gap), np.arange(1000) % 2
    _, before, after = known.tried(known.drawn(y, 2.5 * np.eye(WIDTH)[0]), y, method)
    assert before < norm.cdf(gap / 2) - 0.12 and after > norm.cdf(gap / 2) - 0.04


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([2, 3, 6]), st.floats(1, 6), st.floats(0, 1.5))
def test_a_site_of_one_class_is_left_alone(seed, classes, gap, shift):
    known, y = Trained(classes, gap, seed, count=300), np.zeros(120, int)
    x = known.drawn(y, shift * known.rng.normal(size=WIDTH))
    _, before, after = known.tried(x, y)
    assert after == before


@settings(max_examples=25)
@given(st.integers(0, 999), st.sampled_from([2, 5]), st.floats(1, 5), st.sampled_from([40, 400]))
def test_uneven_classes_without_a_shift_lose_nothing(seed, classes, gap, count):
    known = Trained(classes, gap, seed, count=600)
    shares = np.geomspace(0.05, 1, classes)
    y = known.rng.choice(classes, count, p=shares / shares.sum())
    _, before, after = known.tried(known.drawn(y), y)
    assert after > before - 0.03


@pytest.mark.parametrize("share", [0, 0.05, 0.1])
def test_a_noisier_site_with_a_rare_class_loses_nothing(share):
    for seed in range(8):
        known, y = Trained(2, 2.5, seed, count=400), 1 * (np.arange(400) < 400 * share)
        _, before, after = known.tried(known.drawn(y, known.rng.normal(0, 0.83, (400, WIDTH))), y)
        assert after > before - 0.03


def test_subjects_at_every_site_do_not_discredit_the_classifier():
    known, rows = Trained(3, 4.0), np.arange(900)
    found = rehearse(known.separation, known.x, known.y, rows // 3 % 2, rows // 6, None)
    assert found.usual == "centring and EM"
    assert (
        rehearse(known.separation, known.x, known.y, known.y, rows, lambda _: known.x[:, :3]).usual
        == "EM"
    )


@pytest.mark.parametrize("subjects", [1, 4, 400])
def test_a_far_site_is_far_however_few_its_subjects(subjects):
    known, y = Trained(2, 2.0), np.arange(400) % 2
    z, who = known.effects.whitened(known.drawn(y, 3)), np.arange(400) % subjects
    found = novelty(known.effects, z, who)
    assert found.is_new and found.shift == pytest.approx(3, abs=0.3)


def test_the_rows_of_a_few_subjects_are_little_evidence():
    known, y = Trained(2, 2.0), np.arange(400) % 2
    x = known.drawn(y, 2 * np.eye(WIDTH)[0])
    assert known.tried(x, y)[0] == "adapted"
    assert known.tried(x, y, subjects=np.arange(400) % 4)[0] == "few"
    assert known.tried(x, y, subjects=0 * y)[0] == "adapted"  # the subject is the site


def test_the_separation_of_classes_is_what_new_rows_show():
    """With more columns than rows, the training means lie far apart by chance alone."""
    known = Trained(2, 2.0, count=200, width=400)
    y = np.arange(4000) % 2
    along = (known.effects.whitened(known.drawn(y)) @ known.effects.axes)[:, 0]
    true = abs(along[y == 0].mean() - along[y == 1].mean()) / along[y == 0].std()
    found = np.ptp(known.separation.means(known.effects)[0] @ known.effects.axes)
    naive = np.ptp(known.effects.classes @ known.effects.axes)
    assert found == pytest.approx(true, abs=0.35) and naive > 2 * true


def test_a_row_is_judged_by_means_and_a_covariance_without_it():
    rng, y = np.random.default_rng(0), np.arange(30) % 3
    x = rng.normal(size=(30, 4)) + 2 * np.eye(3, 4)[y]
    means = np.stack([x[y == k].mean(0) for k in range(3)])
    noise = x - means[y]
    root = np.linalg.inv(np.linalg.cholesky(noise.T @ noise / 30)).T
    squares, _ = _left_out(x @ root, means @ root, np.eye(3)[y], np.eye(3) / 10, 30)
    for row in range(30):
        rest = np.arange(30) != row
        apart = x[row] - [x[rest & (y == k)].mean(0) for k in range(3)]
        inverse = np.linalg.inv(noise[rest].T @ noise[rest] / 30)
        np.testing.assert_allclose(squares[row], (apart @ inverse * apart).sum(1))


def test_the_rehearsal_sees_the_gain_at_shifted_sites():
    known, sites = Trained(3, 4.0), np.arange(900) // 300
    x = known.x + 2.5 * np.eye(3, WIDTH)[sites] + 3 * np.eye(3, WIDTH, 5)[sites]

    def refitted(rows):
        return LogisticRegression().fit(x[rows], known.y[rows]).decision_function(x)

    found = rehearse(known.separation, x, known.y, sites, np.arange(900), refitted)
    assert found.gains.shape == (12, 3) and found.gains[::4, 1].min() > 0.05
    assert found.method != LEAVE


@pytest.mark.parametrize(
    ("gains", "accuracy", "method"),
    [
        ([], 1.0, "centring and EM"),
        ([], 0.0, "EM"),
        ([[0, 0, 0.005]], 0.9, "centring and EM"),
        ([[0.1, 0.02, 0.05]], 0.9, "centring"),
        ([[0.1] * 3, [0.1] * 3, [-0.1] * 3], 0.9, LEAVE),
    ],
)
def test_the_choice_fears_a_loss_more_than_it_likes_a_gain(gains, accuracy, method):
    assert Rehearsal(None, np.reshape(gains, (-1, 3)), accuracy).method == method


@pytest.mark.parametrize("length", [0.8, 1.5])
def test_few_long_classes_at_a_known_site_are_not_spread_over_the_others(length):
    """Training had only a few rows there, so centring takes the site to hold every class."""
    for seed in range(3):
        known, y = Trained(6, 5.0, seed), 1 * (np.arange(360) >= 60)
        sites = 1 * ((known.y == 5) & (np.arange(900) < 24))
        effects = SiteEffects.fit(known.x, known.y, sites, (2, 6))
        towards = known.means[5] + known.means[3] - 2 * known.means[1]
        x = known.drawn(y, known.rng.uniform(-length, 0.2, (360, 1)) * towards * y[:, None])
        new = Arrivals(effects.whitened(x), known.logits(x), np.ones(360, int))
        fit = (
            Sites(effects, known.separation, new, np.arange(360)).adapted("centring and EM")[1].fit
        )
        after = fit.logits(new.z, new.logits) if fit else new.logits
        assert (after.argmax(1) == y).mean() > (new.logits.argmax(1) == y).mean() - 0.03
