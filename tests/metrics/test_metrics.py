import json
import math
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import SHARED, needs_shared
from scipy.special import expit
from scipy.stats import f_oneway, linregress, rankdata
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeRegressor

from unbraid import UnbraidError, UnbraidWarning, metrics
from unbraid.metrics import boosting, classification, few_rows, trees
from unbraid.metrics.explicitness import explicitness
from unbraid.metrics.neighbours import neighbour_information
from unbraid.metrics.points import checked
from unbraid.metrics.suite import score_factors

FACTORS = np.tile(np.indices((2, 4, 5)).reshape(3, -1).T, (12, 1))
PERFECT = FACTORS.astype(float)
NOISE = np.random.default_rng(0).normal(size=(len(FACTORS), 3))


@pytest.mark.parametrize("metric", ["mig", "modularity", "irs", "dci", "factor_vae", "beta_vae"])
def test_a_perfect_code_scores_one(metric):
    assert getattr(metrics, metric)(PERFECT[:, ::-1], FACTORS) == pytest.approx(1, abs=1e-6)


def test_a_copied_dimension_closes_its_factors_gap():
    code = np.c_[PERFECT, PERFECT[:, 1]]
    assert metrics.mig(code, FACTORS, details=True).per_factor == pytest.approx([1, 0, 1])
    assert metrics.sap(code, FACTORS, continuous=True) == pytest.approx(2 / 3)


def test_mig_of_half_a_factor():
    code = np.c_[PERFECT[:, 0], FACTORS[:, 1] // 2, np.zeros(len(FACTORS))]
    assert metrics.mig(code, FACTORS, details=True).per_factor == pytest.approx([1, 0.5, 0])


def test_one_dimension_for_two_factors():
    code = np.c_[FACTORS[:, 0] * 4 + FACTORS[:, 1], FACTORS[:, 2]]
    assert metrics.modularity(code, FACTORS) == pytest.approx(
        (1 - (math.log(2) / math.log(4)) ** 2 / 2 + 1) / 2
    )
    found = metrics.dci(code, FACTORS, details=True)
    assert found.score == pytest.approx(2 / 3 * (1 - math.log(2, 3)) + 1 / 3, abs=1e-3)
    assert [found.parts["completeness"], found.parts["informativeness"]] == pytest.approx(
        [1, 1], abs=1e-3
    )


def test_irs_of_a_sum():
    # Holding the five-valued factor leaves 0.5 of a reach of 2.5.
    assert metrics.irs((FACTORS[:, 0] + FACTORS[:, 2])[:, None], FACTORS) == pytest.approx(0.8)


def test_discrete_sap_of_a_binary_factor_is_one_less_chance():
    code = np.c_[10 * PERFECT[:, 0] - 5, np.zeros(len(FACTORS))]
    assert metrics.sap(code, FACTORS[:, :1], test=(code, FACTORS[:, :1])) == pytest.approx(0.5)


@pytest.mark.parametrize("metric", ["factor_vae", "beta_vae"])
def test_votes_on_noise_are_near_chance(metric):
    noise = np.random.default_rng(1).normal(size=(len(FACTORS) * 40, 3))
    assert getattr(metrics, metric)(noise, np.tile(FACTORS, (40, 1))) == pytest.approx(
        1 / 3, abs=0.04
    )


def test_infomec():
    clean = metrics.infomec(np.c_[PERFECT + 0.01 * NOISE, 1e-3 * NOISE], FACTORS, details=True)
    assert clean.parts == pytest.approx({"info_m": 1, "info_e": 1, "info_c": 1}, abs=0.04)
    code = np.c_[FACTORS[:, 0] * 4 + FACTORS[:, 1], FACTORS[:, 2]] + 0.01 * NOISE[:, :2]
    mixed = metrics.infomec(code, FACTORS, details=True)
    assert mixed.score == pytest.approx((3 / 4 - 1 / 3) / (2 / 3), abs=0.04)
    assert metrics.infomec(NOISE, FACTORS, details=True).parts["info_e"] == pytest.approx(
        0, abs=0.02
    )


def test_gmig():
    labels = FACTORS[:, 1]
    telling = labels[:, None] + 0.01 * NOISE[:, :1]
    assert metrics.gmig(np.c_[telling, NOISE[:, 1]], NOISE[:, 2:], labels) == pytest.approx(
        0.5, abs=0.04
    )
    assert metrics.gmig(NOISE[:, 1:], telling, labels.astype(str)) == pytest.approx(-1, abs=0.04)


MIXED = PERFECT @ np.random.default_rng(2).normal(size=(3, 3)) + NOISE


@pytest.mark.parametrize("column", [0, 1])
def test_boosting_starts_as_scikit_learns(monkeypatch, column):
    # Later the two may pick different splits of equal gain, and go their own ways.
    monkeypatch.setattr(boosting, "_ROUNDS", 2)
    code, factor = MIXED[:390], FACTORS[:390, column]
    ours = boosting.boost(code, factor, MIXED[390:], seed=0)
    theirs = GradientBoostingClassifier(n_estimators=2, random_state=0).fit(code, factor)
    assert ours.importance == pytest.approx(theirs.feature_importances_, abs=1e-9)
    np.testing.assert_array_equal(ours.test_guesses, theirs.predict(MIXED[390:]))


def test_from_the_same_scores_every_tree_gains_what_scikit_learns_does():
    target = FACTORS[:, 0].astype(float)
    theirs = GradientBoostingClassifier(random_state=0).fit(MIXED, target)
    presorted = trees.sorted_code(MIXED, MIXED[:0]), np.arange(3)
    for scores, (tree,) in zip(
        theirs.staged_decision_function(MIXED), theirs.estimators_[1:], strict=False
    ):
        before, gains = scores[:, 0].copy(), np.zeros(3)
        trees.add_tree(*presorted, target > 0, expit(before), 0.1, before, gains)
        expected = tree.tree_.compute_feature_importances(normalize=False).sum() * len(MIXED)
        assert gains.sum() == pytest.approx(expected, rel=1e-9)


@given(st.integers(0, 999), st.sampled_from([40, 700, 3000]), st.sampled_from([0, 1, 6]))
def test_the_bounds_never_pass_over_the_best_split(seed, rows, decimals):
    rng = np.random.default_rng(seed)
    code = np.c_[rng.normal(size=(rows, 3)).round(decimals), np.zeros(rows)]
    target, share = code[:, 0] + rng.normal(0, 3, rows) > 3, rng.beta(0.3, 2, rows)
    gains, moved = np.zeros(4), np.zeros(rows)
    trees.add_tree(trees.sorted_code(code, code[:0]), np.arange(4), target, share, 1, moved, gains)
    tree = DecisionTreeRegressor(max_depth=3, random_state=0).fit(code, target - share)
    expected = tree.tree_.compute_feature_importances(normalize=False).sum() * rows
    assert gains.sum() == pytest.approx(expected, rel=1e-9)
    leaf = np.unique(tree.apply(code), return_inverse=True)[1]
    newton = np.bincount(leaf, target - share) / np.bincount(leaf, share * (1 - share))
    assert moved == pytest.approx(newton[leaf])


@given(st.integers(0, 999), st.sampled_from([3, 10]), st.sampled_from([30, 400]))
def test_neighbour_information_is_scikit_learns(seed, neighbours, rows):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.choice([0, 1, 3], rows, p=[0.2, 0.3, 0.5]), 4]  # the last is alone
    code = labels[:, None] * [1, 0.2, 0, 1] + rng.normal(size=(rows + 1, 4)) * [1, 1, 1, 0]
    expected = mutual_info_classif(code, labels, n_neighbors=neighbours, random_state=seed)
    found = neighbour_information(code, labels, neighbours, seed)
    assert found[:3] == pytest.approx(expected[:3], abs=1e-12)
    assert found[3] == pytest.approx(expected[3], abs=2e-3)  # ties are broken near float's limit


@pytest.mark.parametrize("column", [0, 1, 2])
def test_explicitness_is_that_of_scikit_learns_regression(column):
    code, factor = MIXED[:333], np.minimum(FACTORS[:333, column], 2)
    model = LogisticRegression(C=np.inf, class_weight="balanced").fit(code, factor)
    expected = 1 - log_loss(factor, model.predict_proba(code)) / math.log(factor.max() + 1)
    assert explicitness(code, factor) == pytest.approx(expected, abs=1e-6)


def test_a_constant_code_scores_nothing_and_stays_finite():
    scores = score_factors(np.full((len(FACTORS), 4), 0.1), FACTORS).scores
    assert np.isfinite(list(scores.values())).all()
    for name in (
        "mig",
        "sap",
        "sap_continuous",
        "irs",
        "modularity",
        "factor_vae",
        "dci",
        "info_m",
        "info_c",
    ):
        assert scores[name] == pytest.approx(0, abs=1e-6), name


def test_one_dimension_still_gives_the_scores_that_need_no_second():
    found = score_factors(PERFECT[:, :1], FACTORS)
    assert found.scores["irs"] == pytest.approx(1)
    assert "mig" not in found.scores
    assert "MIG compares dimensions" in found.missing[0]


def test_a_constant_factor_is_left_out():
    found = metrics.mig(PERFECT, np.c_[np.ones(len(FACTORS)), FACTORS], details=True)
    assert found.score == pytest.approx(1)
    assert np.isnan(found.per_factor).tolist() == [True, False, False, False]


def test_continuous_factors_are_binned():
    factors = np.random.default_rng(0).uniform(size=(4000, 2))
    with pytest.warns(UnbraidWarning, match="continuous"):
        assert metrics.mig(factors, factors) > 0.85


@pytest.mark.parametrize(
    ("code", "factors", "message"),
    [
        (PERFECT[:9], FACTORS, "9 rows"),
        (np.where(PERFECT == 4, np.nan, PERFECT), FACTORS, "row 4, column 2"),
        (PERFECT, 0 * FACTORS, "factors that vary"),
    ],
)
def test_bad_arrays(code, factors, message):
    with pytest.raises(UnbraidError, match=message):
        metrics.mig(code, factors)


def few(rows=20, dimensions=10, sizes=(3, 6, 10), seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, dimensions)), rng.integers(0, sizes, (rows, len(sizes)))


@pytest.mark.parametrize(
    ("metric", "scales"),
    [
        (metrics.beta_vae, [1] * 10),
        (metrics.factor_vae, [1] * 10),
        (metrics.irs, [1] * 10),
        (metrics.dci, [1] * 10),
        (partial(metrics.infomec, details=True), [1] * 10),
        (metrics.mig, [1, 0]),  # no second dimension cancels the bias of the first
    ],
)
def test_noise_on_twenty_rows_gets_no_score(metric, scales):
    noise, factors = few(dimensions=len(scales))
    with pytest.raises(UnbraidError, match="from noise: 20 rows are too few.*at least 500"):
        metric(noise * scales, factors)


@pytest.mark.parametrize("continuous", [False, True])
def test_a_chance_match_on_six_rows_gets_no_sap(continuous):
    code = np.c_[[-90, -70, 10, -10, 70, 90], np.zeros(6)]
    factor = [0, 0, 0, 1, 1, 1]
    with pytest.raises(UnbraidError, match="SAP cannot tell this code from noise"):
        metrics.sap(code, factor, continuous=continuous, test=(code[::5], factor[::5]))


def test_the_scores_that_few_rows_do_not_raise_still_come():
    found = score_factors(*few())
    assert not {"beta_vae", "factor_vae", "irs", "info_e"} & found.scores.keys()
    assert found.scores["mig"] < 0.1
    assert any(reason.startswith("The BetaVAE score cannot") for reason in found.missing)


@pytest.mark.parametrize("metric", ["mig", "irs", "beta_vae"])
def test_a_perfect_code_on_twenty_rows_keeps_its_score_with_a_warning(metric):
    grid = np.indices((4, 5)).reshape(2, -1).T
    with pytest.warns(UnbraidWarning, match="too high: on 20 rows"):
        assert getattr(metrics, metric)(grid, grid) == pytest.approx(1)


@pytest.mark.parametrize(
    ("sizes", "dimensions", "enough"), [((2, 3), 2, 500), ((2, 40), 2, 1000), ((2, 3), 32, 800)]
)
def test_the_rows_needed_grow_with_the_values_and_the_dimensions(sizes, dimensions, enough):
    code, factors = few(enough, dimensions, sizes)
    code[:, :2] = factors
    with pytest.warns(UnbraidWarning, match=f"at least {enough:,}"):
        metrics.irs(code[1:, :] * (np.arange(dimensions) < 2), factors[1:])
    with warnings.catch_warnings(action="error"):
        assert metrics.irs(code * (np.arange(dimensions) < 2), factors) > 0.9


def test_a_code_is_told_from_noise_as_scipys_tests_tell_it():
    verdicts = []
    for seed in range(30):
        code, factors = few(30, 2, (3, 4), seed)
        code[:, 0] += seed / 10 * (factors[:, 0] == 1) if seed % 2 else seed / 30 * factors[:, 1]
        chances = []
        for ranks in rankdata(code, axis=0).T:
            for factor in factors.T:
                chances.append(f_oneway(*(ranks[factor == v] for v in set(factor))).pvalue)
                chances.append(linregress(factor, ranks).pvalue)
        verdicts.append(min(chances) < 0.01 / 8)
        assert few_rows._follows_a_factor(checked("", code, factors)) == verdicts[-1]
    assert 5 < sum(verdicts) < 25


def test_classification_scores():
    labels, guesses, styles = np.array([[0, 0, 0, 2], [0, 0, 2, 2], [0, 1, 1, 1]])
    assert classification.recalls(guesses, labels) == pytest.approx([2 / 3, 1])
    assert classification.worst_group_accuracy(guesses, labels, styles) == 0.5
    first = np.array([0.9, 0.8, 0.1, 0.4])
    expected = ((1 + 1 + 3 / 4) / 3 + 1 / 2) / 2
    assert classification.macro_aupr(np.c_[first, 0 * first, 1 - first], labels) == pytest.approx(
        expected
    )


def test_leakage_sees_a_label_that_no_line_separates():
    labels = (NOISE[:, 0] * NOISE[:, 1] > 0).astype(int)
    assert classification.leakage(NOISE, labels) > 0.8
    assert abs(classification.leakage(NOISE, FACTORS[:, 1])) < 0.1


@needs_shared
@pytest.mark.parametrize("case", ["aligned", "rotated", "partial", "duplicated", "warped", "noise"])
def test_the_values_of_disentanglement_lib(case):
    folder = SHARED / "reference" / "metrics"
    with np.load(folder / "cases.npz") as arrays:
        code, factors, train, test = (
            arrays[f"{case}__{key}"] for key in ("codes", "factors", "train_idx", "test_idx")
        )
    known, held = (code[train], factors[train]), (code[test], factors[test])
    dci = metrics.dci(*known, test=held, details=True).parts
    ours = {
        "mig": metrics.mig(*known),
        "modularity": metrics.modularity(*known),
        "irs": metrics.irs(*known),
        "sap_continuous": metrics.sap(*known, continuous=True),
        "sap_discrete": metrics.sap(*known, test=held),
        "dci_informativeness_test": dci["informativeness"],
    } | {f"dci_{name}": value for name, value in dci.items()}
    for name in ("factor_vae", "beta_vae"):
        found = getattr(metrics, name)(code, factors, details=True)
        ours |= {f"{name}_eval": found.score, f"{name}_train": found.parts["train_accuracy"]}
    for name, expected in json.loads((folder / "expected.json").read_text())["cases"][case][
        "metrics"
    ].items():
        assert ours[name] == pytest.approx(expected["value"], abs=expected["tol"]), name
