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
