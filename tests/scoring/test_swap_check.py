import numpy as np
import pytest
import torch
from made_up import QUICK, bars

from unbraid import Disentangler
from unbraid.codes.model import CodeModel
from unbraid.report import wording
from unbraid.scoring.evaluation import evaluate
from unbraid.scoring.swap_check import Judged, SwapCheck, check_swaps

X, Y, STYLE = bars(900)


@pytest.fixture(scope="module")
def model():
    return Disentangler(settings=QUICK).fit(X, Y, groups=STYLE)


@pytest.mark.parametrize(
    ("class_from", "style_from", "kept", "carried", "said"),
    [
        (0, 1, 1, 1, None),
        (1, 1, 0, 1, "do not keep the class."),
        (0, 0, 1, 1 / 3, "do not carry the style."),
        (1, 0, 0, 1 / 3, "do not keep the class or carry the style."),
    ],
)
def test_swaps_of_known_quality(
    model, monkeypatch, tmp_path, class_from, style_from, kept, carried, said
):
    """Each swap is a real picture, with the class and the style of one of its two givers."""
    run, codes = model.run_, torch.from_numpy(model.encode(X).code)

    def draw(self, code, *_):
        parts = slice(16), slice(16, None)
        givers = [(code[:, None, p] - codes[:, p]).norm(dim=2).argmin(1) for p in parts]
        wanted = zip(Y[givers[class_from]], STYLE[givers[style_from]], strict=True)
        return [torch.tensor(X[(y == Y) & (s == STYLE)][:1] / 255).float() for y, s in wanted]

    monkeypatch.setattr(CodeModel, "draw", draw)
    check = check_swaps(run, evaluate(run))
    assert (check.content.real, check.style.real) == pytest.approx((1, 1), abs=0.05)
    assert (check.content.swaps, check.style.swaps) == pytest.approx((kept, carried), abs=0.12)
    monkeypatch.setattr("unbraid.report.explorer.code_map", lambda code: code[:, :2])
    model.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert ("Each row keeps the content" in page) == (said is None)
    assert said in page if said else "often do not" not in page


def test_a_judge_that_cannot_read_real_samples_decides_nothing():
    said = wording.swaps(SwapCheck(Judged(0.1, 0.55, 0.5, 400), None))
    assert not said["fail"] and not said["work"]
    assert "is not known" in said["lines"][0] and "style was not checked" in said["lines"][1]


def test_few_swaps_get_the_benefit_of_the_doubt():
    # The bar is 0.5 + 0.8 * 0.4 = 0.82, and the standard errors are 0.066 and 0.021.
    assert [Judged(0.78, 0.9, 0.5, count).fails for count in (40, 400)] == [False, True]


def test_too_few_samples_and_tables_are_not_judged():
    for x in (X[:60], np.random.default_rng(0).normal(size=(200, 3))):
        run = Disentangler("clear", settings=QUICK).fit(x, Y[: len(x)]).run_
        assert check_swaps(run, evaluate(run)) is None


@pytest.mark.parametrize("named", [True, False])
def test_swaps_into_combinations_that_the_judge_has_not_seen_are_not_judged(named):
    kept = (Y == STYLE) | (np.arange(len(Y)) < 20)
    model = Disentangler(settings=QUICK).fit(
        X[kept], Y[kept], groups=STYLE[kept] if named else None
    )
    said = wording.swaps(check_swaps(model.run_, evaluate(model.run_)))
    assert not said["fail"] and "cannot be judged" in said["lines"][0]
