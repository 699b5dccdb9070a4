import numpy as np
import pandas
import pytest
from scipy.special import expit

from unbraid import Harmonizer, UnbraidError, UnbraidWarning
from unbraid.sites.harmonizing.columns.missing_codes import find_codes

SITES = np.arange(120) % 3


def latent(width=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(120, width)) + rng.normal(0, 0.6, (3, width))[SITES]


def poisson(means):
    return np.random.default_rng(1).poisson(means)


Z = latent()
TABLES = {
    "real": [Z, 30 + Z * 3, (120 + 15 * Z).round()],
    "positive": [np.exp(Z + 3), np.exp(Z + 18).round() * (Z > -1)],
    "fraction": [expit(2 * Z)],
    "percentage": [100 * expit(2 * Z)],
    "counts": [poisson(np.exp(Z / 2 - 0.3)), poisson(np.exp(Z + np.arange(12) / 2))],
    "composition": [1e6 * np.exp(Z) / np.exp(Z).sum(1, keepdims=True)],
}


@pytest.mark.parametrize(("kind", "x"), [(kind, x) for kind in TABLES for x in TABLES[kind]])
def test_each_kind_is_known(kind, x):
    found = list(Harmonizer().fit(x, sites=SITES).kinds_.values())
    assert found.count(kind) >= 10


@pytest.mark.parametrize("top", [1, 2, 4])
def test_answers_on_a_scale_and_genotypes_are_no_counts(top):
    codes = poisson(np.exp(Z)).clip(0, top)
    moved = Harmonizer().fit_transform(np.c_[codes, Z[:, :2]], sites=SITES)
    np.testing.assert_array_equal(moved[:, :12], codes)


def test_other_columns_may_stand_beside_counts_and_compositions():
    rng = np.random.default_rng(0)
    others = {"bmi": rng.normal(25, 3, 120), "stage": 1 + SITES + rng.integers(2, size=120)}
    for kind in ("counts", "composition"):
        table = pandas.DataFrame(TABLES[kind][0] / (1 if kind == "counts" else 1e6)).add_prefix("f")
        model = Harmonizer().fit(table.assign(**others), sites=SITES)
        assert (model.kinds_["f0"], model.kinds_["stage"]) == (kind, "unchanged")
        assert model.kinds_["bmi"] != kind


def test_a_kind_can_be_overruled():
    table = pandas.DataFrame(np.exp(Z)).add_prefix("gene")
    model = Harmonizer(kinds={"gene*": "real", "gene3": "unchanged"})
    moved = model.fit_transform(table, sites=SITES)
    assert moved["gene3"].equals(table["gene3"]) and moved.min(axis=None) < 0
    for kinds, said in [
        ({"gene1": "count"}, "Did you mean 'counts'"),
        ({"gen1": "real"}, "Did you mean 'gene1'"),
        ("fraction", "'gene0' runs from .* cannot be of the kind fraction"),
    ]:
        with pytest.raises(UnbraidError, match=said):
            Harmonizer(kinds=kinds).fit(table, sites=SITES)


def test_integers_come_back_as_integers():
    table = pandas.DataFrame(TABLES["counts"][1]).astype({0: "uint8", 1: "Int64"})
    table.iloc[0, 1] = None
    moved = Harmonizer().fit_transform(table, sites=SITES)
    assert {kind.kind for kind in moved.dtypes} == {"i"} and moved.isna().equals(table.isna())


@pytest.mark.parametrize("method", ["default", "combat"])
@pytest.mark.parametrize(
    ("x", "codes"),
    [
        (2.5 + Z / 5, [-99] * 6),
        (Z, [999]),
        (np.exp(Z), [-1, -1]),
        (Z, [-88, -99, 9999]),
        (Z, [-5555] * 3),
    ],
)
def test_a_code_for_a_missing_value_stays_and_counts_as_a_gap(method, x, codes):
    coded, gappy = x.copy(), x.copy()
    coded[: len(codes), 0], gappy[: len(codes), 0] = codes, np.nan
    with pytest.warns(UnbraidWarning, match=f"'{codes[0]}'.* taken for a missing value in '0'"):
        moved = Harmonizer(method).fit_transform(coded, sites=SITES)
    expected = Harmonizer(method).fit_transform(gappy, sites=SITES)
    np.testing.assert_allclose(moved, np.where(np.isnan(gappy), coded, expected), atol=1e-6)


@pytest.mark.parametrize("is_later", [False, True])
def test_minus_one_among_logarithms_is_a_measurement(is_later):
    x = Z + np.r_[4.5, np.full(11, 2)]
    low = x.copy()
    low[0, 0] = -1
    fitted = Harmonizer().fit(x if is_later else low, sites=SITES)
    told = Harmonizer(missing_codes="none").fit(x if is_later else low, sites=SITES)
    np.testing.assert_allclose(*(one.transform(low, sites=SITES) for one in (fitted, told)))


@pytest.mark.parametrize("column", [(40 + 10 * Z[:, 0]).round(), 50 + Z[:, 0]])
def test_minus_one_is_a_code_beside_logarithms_among_whole_or_far_numbers(column):
    x = np.c_[column, Z + 2]
    x[0, 0] = -1
    with pytest.warns(UnbraidWarning, match="'-1' is taken for a missing value in '0'"):
        assert Harmonizer().fit_transform(x, sites=SITES)[0, 0] == -1


def test_a_code_that_only_later_rows_have_stays_too():
    rows = Z[:3].copy()
    rows[:, 0] = -999
    assert (Harmonizer().fit(Z, sites=SITES).transform(rows, sites=SITES[:3])[:, 0] == -999).all()


def test_a_code_among_the_measurements_must_be_named():
    x = 80 * Z
    x[:4, 0] = -99
    with pytest.raises(UnbraidError, match="holds -99 in 4 rows.*missing_codes=.-99"):
        Harmonizer().fit(x, sites=SITES)
    stay = [Harmonizer(missing_codes=c).fit_transform(x, sites=SITES) == -99 for c in (-99, "none")]
    assert [part.sum() for part in stay] == [4, 0]


def test_a_code_in_a_covariate_is_a_gap_and_a_high_dose_is_not():
    rng = np.random.default_rng(0)
    age, dose = rng.uniform(20, 60, 120) + 8 * SITES, rng.choice([0, 1, 3, 100], 120)

    def harmonised(covariate):
        return Harmonizer().fit_transform(
            Z + age[:, None] / 10 + dose[:, None] / 30, sites=SITES, covariates=covariate
        )

    coded, gappy = (np.where(np.arange(120) < 4, value, age) for value in (-99, np.nan))
    np.testing.assert_allclose(harmonised(coded), harmonised(gappy))
    assert not np.allclose(harmonised(dose), harmonised(np.where(dose == 100, np.nan, dose)))


@pytest.mark.parametrize("method", ["default", "combat"])
@pytest.mark.parametrize(("offset", "value"), [(8, 0), (0, 0), (8, 7.25)])
def test_a_column_that_one_site_did_not_measure_is_left_alone(method, offset, value):
    x = Z + offset
    x[SITES == 2, 0] = value
    with pytest.warns(UnbraidWarning, match="'0' has one value throughout the site '2'"):
        moved = Harmonizer(method).fit_transform(x, sites=SITES)
    assert (moved[SITES == 2, 0] == value).all()
    assert moved[SITES < 2, 0].mean() == pytest.approx(x[SITES < 2, 0].mean(), abs=0.05)


def test_combat_says_when_it_leaves_the_range():
    with pytest.warns(UnbraidWarning, match="ComBat has put .* values outside"):
        Harmonizer("combat").fit_transform(np.exp(2 * Z), sites=SITES)


@pytest.mark.parametrize("pile", [-4.0, 0.0, 4.0])
def test_a_value_that_many_rows_share_stays_and_is_not_crossed_at_an_end(pile):
    x = Z.copy()
    x[:, 0] = x[:, 0].clip(-3.9, 3.9)
    x[::5, 0] = pile
    moved = Harmonizer().fit_transform(x, sites=SITES)[:, 0]
    np.testing.assert_array_equal(moved == pile, x[:, 0] == pile)
    assert not pile or (moved * np.sign(pile) <= 4).all()


@pytest.mark.parametrize("width", [12, 148])
def test_laboratory_values_and_volumes_are_no_counts(width):
    rng = np.random.default_rng(0)
    means = rng.lognormal(5, 1, width) + 20
    x = (rng.normal(means, means / 7, (120, width)) * np.array([1, 1.3, 0.8])[SITES, None]).round()
    by_site = pandas.DataFrame(Harmonizer().fit_transform(x, sites=SITES)).groupby(SITES).mean()
    assert (by_site.std() / means).max() < 0.05  # it was 0.25


def test_a_repeated_code_among_counts_stays():
    x = TABLES["counts"][1].copy()
    x[:6, 0] = 999
    assert (Harmonizer().fit_transform(x, sites=SITES)[:6, 0] == 999).all()


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_each_composition_keeps_its_own_sum_whatever_stands_beside_it(gaps):
    rng, parts = np.random.default_rng(0), np.exp(Z)
    x = np.hstack([part / part.sum(1, keepdims=True) for part in (parts[:, :5], parts[:, 5:])])
    x[rng.random(x.shape) < gaps] = np.nan
    others = {"male": 1 * (rng.random(120) < 0.7), "total": 1.0, "bmi": rng.normal(25, 3, 120)}
    table = pandas.DataFrame(x).add_prefix("f").assign(share=rng.random(120), **others)
    moved = Harmonizer().fit_transform(table, sites=SITES)
    for columns in (np.s_[:5], np.s_[5:12]):
        np.testing.assert_allclose(*(part.iloc[:, columns].sum(axis=1) for part in (moved, table)))
    assert moved[["male", "total"]].equals(table[["male", "total"]])


@pytest.mark.parametrize("width", [30, 3000])
def test_few_rows_of_many_columns_are_no_composition(width):
    x = np.random.default_rng(0).normal(8, 1, (8, width))
    assert "composition" not in Harmonizer().fit(x, sites=np.arange(8) % 2).kinds_.values()


def test_rounding_leaves_no_part_of_a_shift_behind_and_makes_no_code():
    rng, sites = np.random.default_rng(0), np.arange(4000) % 2
    x = (88 + 5 * rng.normal(size=(4000, 30)) + rng.normal(0, 2, (2, 30))[sites]).round()
    moved = Harmonizer(missing_codes=99).fit_transform(x, sites=sites)
    assert not (moved % 1).any() and ((moved == 99) == (x == 99)).all()
    assert np.std(moved[::2].mean(0) - moved[1::2].mean(0)) < 0.15  # plain rounding leaves 0.4


@pytest.mark.parametrize("named", [None, -999.9])
def test_a_code_in_float32_stays(named):
    x = pandas.DataFrame(Z.astype(np.float32))
    x.iloc[:2, 0] = -999.9
    moved = Harmonizer(missing_codes=named).fit_transform(x, sites=SITES)
    assert (moved.iloc[:2, 0] == x.iloc[:2, 0]).all()


def test_outcomes_and_grades_in_a_clinical_table_are_no_counts():
    rng = np.random.default_rng(0)
    values = np.exp(latent(11) + 3).round()
    codes = np.array([rng.choice(3, 120, p=[0.5, 0.1, 0.4]) * (n % 2 < SITES) for n in range(3)]).T
    codes = codes / [1, 1, 2]
    moved = Harmonizer().fit_transform(np.c_[values, codes], sites=SITES)
    np.testing.assert_array_equal(moved[:, 11:], codes)


def test_ceilings_and_correlations_keep_their_limits():
    x = np.c_[(92 + 5 * Z[:, :6]).round().clip(max=100), np.tanh(Z[:, 6:])]
    moved = Harmonizer().fit_transform(x, sites=SITES)
    tied = (x[:, :6] == 100).sum(0) >= 6
    assert moved[:, :6][:, tied].max() == 100 and np.abs(moved[:, 6:]).max() < 1


def test_a_zero_with_a_rounding_error_is_no_code():
    x = np.random.default_rng(0).uniform(1, 3, (50, 2))
    x[:4] = -3.2e-16, -7.0
    assert find_codes(x).sum(0).tolist() == [0, 4]
