"""The shift that all classes share, against Cohen's d."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import unbraid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def found(pushes, usual=0.5, share=0.5, count=8000, seed=0, classes=False, gap=2):
    """Each class's logit has the deviation 1, and moves by its push at the site."""
    rng = np.random.default_rng(seed)
    y = 1 * (rng.random(count) < share)
    site = rng.random(count) < np.where(y, usual, 1 - usual)
    logits = gap * (y - 0.5) + np.array(pushes)[y] * (site - 0.5) + rng.normal(size=count)
    said = 1 * (logits > 0) if classes else expit(logits)
    return unbraid.audit(None, y, predictions=said, suspects={"s": site}).suspects.loc["s"]


@pytest.mark.parametrize("usual", [0.5, 0.8, 0.97])
def test_it_is_cohens_d_however_strong_the_confounding(usual):
    one = found([0.8, 0.8], usual)
    assert one["shift"] == pytest.approx(0.8, abs=0.12) and one.verdict == "leans"


@pytest.mark.parametrize(
    ("pushes", "share"), [([0.15, 0.15], 0.5), ([1, -0.3], 0.5), ([1, -1], 0.05), ([1, 0], 0.5)]
)
def test_a_small_push_or_one_that_differs_by_class_is_no_leaning(pushes, share):
    assert found(pushes, share=share).verdict == "depends"


def test_a_class_that_is_always_right_does_not_speak_against_a_leaning():
    rng = np.random.default_rng(0)
    y, site = np.arange(400) % 2, np.arange(400) // 2 % 2
    said = y * (rng.random(400) < np.where(site, 0.95, 0.5))
    assert unbraid.audit(None, y, predictions=said, suspects={"s": site}).leans_on == ["s"]


def test_a_suspect_that_only_one_class_has_can_be_leaned_on():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    drain = y * (rng.random(400) < 0.5)
    said = expit(y + 2 * drain + rng.normal(size=400))
    assert unbraid.audit(None, y, predictions=said, suspects={"s": drain}).leans_on == ["s"]


@given(st.integers(0, 999), st.floats(0.6, 0.9), st.floats(0.2, 0.5), st.booleans())
def test_a_clear_shortcut_is_named_whatever_the_mix(seed, usual, share, classes):
    assert found([2, 2], usual, share, 600, seed, classes).verdict == "leans"


def test_a_rare_mark_counts_in_full():
    rng = np.random.default_rng(0)
    y, marked = rng.integers(2, size=20_000), rng.random(20_000) < 0.01
    said = expit(2 * y - 1 + marked + rng.normal(size=20_000))
    one = unbraid.audit(None, y, predictions=said, suspects={"s": marked}).suspects.loc["s"]
    assert one["shift"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("push", "named"), [(1.5, ["s"]), (0, [])])
def test_one_level_that_pushes_one_of_many_classes_is_found(push, named):
    rng = np.random.default_rng(0)
    y, site = rng.integers(40, size=6000), rng.integers(10, size=6000)
    logits = 2 * np.eye(40)[y] + rng.normal(size=(6000, 40))
    logits[site == 3, 7] += push
    found = unbraid.audit(None, y, predictions=logits, suspects={"s": site})
    assert found.leans_on == named and (found.suspects["shift"]["s"] > 0.3) == bool(named)


def test_a_harder_site_that_has_mostly_one_class_is_seldom_a_leaning():
    def leans(seed):
        rng = np.random.default_rng(seed)
        site = np.where(np.arange(400) < 55, 0, rng.integers(1, 4, 400))
        y = np.where(site, np.arange(400) % 2, np.arange(400) >= 5)
        said = expit((2 * y - 1) * np.where(site, 2, 0.6) + rng.normal(size=400))
        return unbraid.audit(None, y, predictions=said, suspects={"s": site}).leans_on != []

    assert sum(map(leans, range(30))) <= 6
