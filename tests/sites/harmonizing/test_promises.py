"""What the default harmoniser promises, on made-up tables of many shapes."""

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from unbraid import Harmonizer, UnbraidWarning
from unbraid.data.dataset import Categories
from unbraid.sites.harmonizing.observations import Observations
from unbraid.sites.harmonizing.preparing import first_rows

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
SEEDS = st.integers(0, 10**6)


def centred(x, sites):
    return x - pandas.DataFrame(x).groupby(sites).transform("mean").to_numpy()


def closed(x, total):
    return total * x / x.sum(1, keepdims=True)


KINDS = {
    "real": lambda z, rng: z,
    "positive": lambda z, rng: np.exp(z + 3),
    "near zero": lambda z, rng: (z + 2).clip(0),
    "fraction": lambda z, rng: expit(2 * z).round(3),
    "counts": lambda z, rng: 1.0 * rng.poisson(np.exp(z + rng.normal(0, 2, z.shape[1]))),
    "intensities": lambda z, rng: np.exp(z + 18).round() * (z > -1),
    "composition": lambda z, rng: closed(np.exp(z) * (z >= np.median(z, 1)[:, None]), 100),
    "rarefied": lambda z, rng: 1.0 * rng.multinomial(500, closed(np.exp(z), 1)),
}


@settings(max_examples=50)
@given(
    SEEDS,
    st.sampled_from(list(KINDS)),
    st.lists(st.sampled_from([4, 5, 9, 40]), min_size=2, max_size=4),
    st.sampled_from([3, 12, 90]),
    st.booleans(),
    st.booleans(),
)
def test_what_a_value_can_be_it_still_is(seed, kind, sizes, width, gaps, told):
    rng, sites = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    y, shape = rng.random(len(sites)) < 0.2 + 0.6 * (sites % 2), (len(sizes), width)
    z = rng.normal(size=(len(sites), width)) * rng.lognormal(0, 0.3, shape)[sites]
    x = KINDS[kind](z + rng.normal(size=shape)[sites] + y[:, None] * (np.arange(width) % 2), rng)
    if gaps and kind not in ("composition", "rarefied"):
        x[rng.random(x.shape) < 0.15] = np.nan
        x[sites == 0, -1] = np.nan
    known = {
        "y": y,
        "covariates": rng.normal(size=len(x)),
        "subjects": rng.integers(30, size=len(x)),
    }
    model = Harmonizer(kinds="counts" if kind == "counts" and width == 3 else None)
    moved = model.fit(x, sites=sites, **(known if told else {})).transform(x, sites=sites)
    np.testing.assert_array_equal(np.isfinite(moved), np.isfinite(x))
    positive = ~(x < 0).any(0)
    np.testing.assert_array_equal(np.sign(moved[:, positive]), np.sign(x[:, positive]))
    if kind == "fraction":
        assert np.nanmax(moved) <= 1 and ((moved == 1) == (x == 1)).all()
    if kind in ("counts", "intensities", "rarefied"):
        assert not (moved % 1 > 0).any()
    if kind in ("composition", "rarefied"):
        np.testing.assert_allclose(moved.sum(1), x.sum(1))
    np.testing.assert_allclose(model.transform(x[3:4], sites=sites[3:4]), moved[3:4])
    assert (
        not np.array_equal(moved, x, equal_nan=True) or model.fitted_.strength or kind == "counts"
    )


@pytest.mark.parametrize(
    ("count", "people", "visits", "width", "following", "shared", "gaps"),
    [
        (2, 4, 1, 300, 0.5, 0, 0),
        (6, 4, 1, 300, 0.8, 0, 0),
        (4, 30, 1, 200, 0.9, 1, 0),
        (4, 30, 1, 100, 0.9, 0, 0.3),
        (2, 2000, 1, 20, 0.9, 1, 0),
        (4, 10, 3, 300, 0.5, 0, 0),
        (4, 10, 3, 300, 0.85, 0, 0),
        (3, 6, 30, 100, 0.7, 0, 0),
    ],
)
@pytest.mark.parametrize("role", ["y", "covariates"])
def test_it_invents_nothing(count, people, visits, width, following, shared, gaps, role):
    found, read = [], []
    for seed in range(4):
        rng, home = np.random.default_rng(seed), np.repeat(np.arange(count), people)
        leaning = np.where(home % 2, following, 1 - following) - rng.random(len(home))
        y, person = leaning > np.median(leaning), np.repeat(np.arange(len(home)), visits)
        x = rng.normal(size=(len(home), width))
        x += shared * rng.normal(size=(len(home), 3)) @ rng.normal(size=(3, width))
        x = x[person] + 0.7 * rng.normal(size=(len(person), width))
        x += rng.normal(size=(count, width))[sites := home[person]]
        x[rng.random(x.shape) < gaps] = np.nan
        told = {role: y[person] if role == "y" else (y + rng.random(len(y)))[person]}
        moved = Harmonizer().fit_transform(x, sites=sites, subjects=person, **told)
        both = [pandas.DataFrame(v).groupby(person).mean() for v in (moved, centred(x, sites))]
        p = stats.ttest_ind(both[0][y], both[0][~y], nan_policy="omit").pvalue
        found.append(np.mean(p < 0.05))
        scaled = (np.nan_to_num(scale(part)) for part in both)
        read.append([cross_val_score(RidgeClassifier(width), z, y, cv=4).mean() for z in scaled])
    ours, plain = np.mean(read, 0)
    assert np.mean(found) <= 0.06 and ours <= plain + 0.05


@settings(max_examples=5)
@given(SEEDS, st.sampled_from([0.5, 0.85]))
def test_with_repeats_that_are_not_named_it_is_no_worse_than_combat(seed, following):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(40), 3)
    y, sites = rng.random(40) < np.where(np.arange(40) % 2, following, 1 - following), person % 4
    x = rng.normal(size=(40, 400))[person] + 0.7 * rng.normal(size=(120, 400))
    x += 0.7 * rng.normal(size=(4, 400))[sites]

    def found(method):
        moved = Harmonizer(method).fit_transform(x, y[person], sites=sites)
        means = moved.reshape(40, 3, -1).mean(1)
        return np.mean(stats.ttest_ind(means[y], means[~y]).pvalue < 0.05)

    assert found("default") <= found("combat") + 0.01


@settings(max_examples=6)
@given(SEEDS, st.sampled_from([20, 300]))
def test_a_real_effect_that_follows_the_sites_is_kept_and_stays_in_its_columns(seed, width):
    rng, sites = np.random.default_rng(seed), np.arange(200) % 4
    y, affected = rng.random(200) < np.where(sites % 2, 0.85, 0.15), np.arange(width) < width / 5
    x = rng.normal(size=(200, width)) + 1.5 * np.outer(y, affected)
    x += rng.normal(size=(4, width))[sites]
    moved = Harmonizer().fit_transform(x, y, sites=sites)
    assert (moved[y].mean(0) - moved[~y].mean(0))[affected].mean() == pytest.approx(1.5, abs=0.25)
    p = stats.ttest_ind(moved[y], moved[~y]).pvalue[~affected]
    assert (p < 0.05).sum() <= 0.06 * len(p) + 3


MIXTURES = {
    "two pure and one mixed": [[1, 0], [0, 1], [0.5, 0.5]],
    "uneven": [[0.85, 0.15], [0.15, 0.85]],
    "each lacks one": [[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]],
}


@pytest.mark.parametrize("mixture", MIXTURES)
@pytest.mark.parametrize(("size", "width", "counts"), [(40, 200, 0), (400, 30, 0), (100, 150, 1)])
def test_it_keeps_populations_that_it_was_not_told_of(mixture, size, width, counts):
    rng, shares = np.random.default_rng(0), np.array(MIXTURES[mixture])
    sites = np.repeat(np.arange(len(shares)), size)
    y = np.concatenate(
        [np.repeat(np.arange(len(s)), (s * size).round().astype(int)) for s in shares]
    )
    z = (
        rng.normal(0, 1.2, (y.max() + 1, width))[y]
        + rng.normal(0, 0.5, (len(shares), width))[sites]
    )
    x = rng.poisson(np.exp(z + 1)) if counts else z + rng.normal(size=z.shape)
    moved = (model := Harmonizer()).fit_transform(x, sites=sites)
    x, moved = (np.log1p(closed(part, 1000)) if counts else part for part in (x, moved))
    found = KMeans(y.max() + 1, n_init=5, random_state=0).fit_predict(moved)
    assert adjusted_rand_score(y, found) > 0.98 and "populations" in model.findings_[1]

    def site_within_type(values):
        return np.square(centred(values, y) - centred(values, 10 * y + sites)).mean()

    assert site_within_type(moved) < site_within_type(x) / 4


@pytest.mark.parametrize("seed", range(2))
def test_a_site_is_not_left_apart_for_populations_that_it_moved_in_its_own_way(seed):
    """As people do some activities in their own way. All sites hold the same mixture."""
    rng, (sites, y) = np.random.default_rng(seed), np.divmod(np.arange(1200) // 25, 8)
    own = rng.normal(size=(6, 8, 40)) * np.where(np.arange(8) < 6, 1, 3)[:, None]
    x = 4 * rng.normal(size=(8, 40))[y] + own[sites, y] + rng.normal(size=(6, 40))[sites]
    moved = (model := Harmonizer()).fit_transform(x + rng.normal(size=x.shape), sites=sites)
    assert "populations" in model.findings_[1]
    # Taking those for populations of their own would leave 0.45.
    assert moved.reshape(6, -1, 40).mean(1).std(0).mean() < 0.2


@settings(max_examples=10)
@given(SEEDS, st.sampled_from(["normal", "skewed", "subjects"]))
def test_it_sees_no_populations_where_there_are_none(seed, shape):
    rng, person = np.random.default_rng(seed), np.arange(240) // 20
    x = rng.normal(size=(240, 30)) + rng.normal(size=(3, 30))[sites := person % 3]
    x += (shape == "skewed") * rng.lognormal(size=(240, 1)) * rng.normal(size=30)
    x += (shape == "subjects") * rng.normal(0, 3, (12, 30))[person]
    model = Harmonizer().fit(x, sites=sites, subjects=person if shape == "subjects" else None)
    assert not any("populations" in line for line in model.findings_)


@settings(max_examples=8)
@given(
    SEEDS,
    st.sampled_from(["real", "counts", "composition"]),
    st.sampled_from(["default", "combat"]),
)
def test_the_order_of_the_rows_changes_nothing(seed, kind, method):
    rng, sites = np.random.default_rng(seed), np.arange(60) % 3
    x = KINDS[kind](rng.normal(size=(60, 15)) + rng.normal(size=(3, 15))[sites], rng)
    y, age = np.where(rng.random(60) < 0.1, np.nan, rng.integers(2, size=60)), rng.random(60)
    subjects, order = rng.integers(40, size=60), rng.permutation(60)

    def harmonised(at):
        known = {"sites": sites[at], "covariates": age[at], "subjects": subjects[at]}
        return Harmonizer(method).fit_transform(x[at], y[at], **known)

    np.testing.assert_allclose(harmonised(np.arange(60))[order], harmonised(order), atol=1e-9)


def test_rows_beyond_those_that_fit_in_memory_count_too(monkeypatch):
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MIN_ROWS", 100)
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MAX_VALUES", 4000)
    rng, sites = np.random.default_rng(0), np.r_[np.arange(3000) % 2, [2] * 8]
    x = rng.normal(size=(3008, 40)) + rng.normal(0, 3, (3, 40))[sites]
    means = pandas.DataFrame(Harmonizer().fit_transform(x, sites=sites)).groupby(sites).mean()
    assert (means.loc[0] - means.loc[1]).std() < 0.03  # 46 rows of each would leave 0.2


@pytest.mark.parametrize("logarithms", [False, True])
def test_rare_genes_keep_their_classes_where_few_rows_fit_in_memory(monkeypatch, logarithms):
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MIN_ROWS", 150)
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MAX_VALUES", 1)
    for module in ("extending.further_rows", "harmonization"):
        monkeypatch.setattr(f"unbraid.sites.harmonizing.{module}.chunks", lambda rows, _: [rows])
    rng, sites = np.random.default_rng(0), np.arange(6000) % 10
    y = np.where(rng.random(6000) < 0.5, sites % 4, rng.integers(4, size=6000))
    classes, effects = rng.normal(-1.5, 1.5, (4, 120)), rng.normal(0, 0.3, (10, 120))
    if logarithms:
        clean = (8 + classes[y] + rng.normal(size=(6000, 120))).clip(2)
        seen = rng.random(clean.shape) < expit(classes[y] - 2)
        x, clean = (clean + effects[sites] - effects.mean(0)) * seen, clean * seen
    else:
        x = rng.poisson(np.exp(classes[y] + effects[sites])) * 1.0
        clean = x / np.exp(effects[sites]) * np.exp(effects).mean(0)
    moved = Harmonizer().fit_transform(x, y, sites=sites)
    found, true = (pandas.DataFrame(part).groupby(y).mean() for part in (moved, clean))
    assert np.abs(moved - clean).mean() < 0.8 * np.abs(x - clean).mean()
    assert np.abs(found - true).sum().sum() < 0.04 * true.sum().sum()
    assert moved.max() < 1.3 * clean.max()


@pytest.mark.parametrize("at_once", [600, 10_000])
def test_a_rare_classs_markers_are_no_outliers_at_any_site(monkeypatch, at_once):
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MIN_ROWS", at_once)
    monkeypatch.setattr(
        "unbraid.sites.harmonizing.extending.further_rows._MAX_VALUES", 100 * at_once
    )
    rng, sites = np.random.default_rng(0), np.arange(2000) % 4
    y = rng.random(2000) < np.where(sites == 0, 0.3, 0.06)
    rates = rng.uniform(5, 40, 100) * rng.lognormal(0, 0.2, (4, 100))[sites]
    rates[:, 0] = np.where(y, 100, 0.1)
    x, old = rng.poisson(rates), sites < 3
    whole = Harmonizer().fit_transform(x, y, sites=sites)
    later = Harmonizer().fit(x[old], y[old], sites=sites[old]).transform(x, sites=sites)
    for moved in (whole, later):
        assert all(88 < moved[y & (sites == site), 0].mean() < 112 for site in range(4))


def test_the_main_fit_has_rare_levels_and_whole_replicates():
    rng, sites, rows = np.random.default_rng(0), np.arange(3000) % 3, np.arange(3000)
    subjects = np.where(rows < 2970, rows, 2970 + (rows - 2970) // 3)
    treated = np.isin(rows, rng.choice(rows[2000:], 8)) * 1.0
    known = Categories.of(sites), {"treated": treated}, None, Categories.of(subjects)
    first = first_rows(Observations(np.zeros((3000, 0)), *known), 150)
    assert len(first) == 150 and treated[first].sum() > 3 and set(rows[2970:]) <= set(first)


@pytest.mark.parametrize(
    ("count", "size", "shift"), [(2, 4, 1), (3, 6, 1), (3, 6, 0.3), (10, 6, 0.5)]
)
def test_small_batches_are_corrected_as_well_as_by_combat(count, size, shift):
    errors = []
    for seed in range(3):
        rng, sites = np.random.default_rng(seed), np.repeat(np.arange(count), size)
        clean = rng.normal(size=(len(sites), 150))
        x = clean * rng.lognormal(0, 0.2, (count, 150))[sites]
        x += rng.normal(0, shift, (count, 150))[sites]
        each = (Harmonizer(way).fit_transform(x, sites=sites) for way in ("default", "combat"))
        errors.append([(moved - clean).std(0).mean() for moved in each])
    ours, combat = np.mean(errors, 0)
    assert ours <= 1.01 * combat


@settings(max_examples=8)
@given(SEEDS, st.sampled_from([3, 20]), st.sampled_from([0, 60]))
def test_travellers_meet_and_the_sites_own_people_still_differ(seed, travellers, own):
    rng = np.random.default_rng(seed)
    person = np.r_[np.arange(travellers).repeat(2), travellers + np.arange(2 * own)]
    sites, stays = np.arange(len(person)) % 2, person >= travellers
    true = rng.normal(0, 0.1, (person.max() + 1, 1)) + rng.normal(0, 0.05, (person.max() + 1, 20))
    x = 2.5 + true[person] - 0.3 * (stays & (sites == 1))[:, None]
    seen = x + sites[:, None] * rng.normal(0.1, 0.03, 20) + rng.normal(0, 0.02, x.shape)
    moved = Harmonizer().fit_transform(seen, sites=sites, subjects=person)
    for rows in filter(np.any, (~stays, stays)):
        apart = [v[rows & (sites == 1)].mean() - v[rows & (sites == 0)].mean() for v in (moved, x)]
        assert apart[0] == pytest.approx(apart[1], abs=0.04 if rows is stays else 0.01)


def test_a_correction_that_loses_signal_gives_way_to_a_gentler_one():
    """The label shows in one site's small counts, which its factors would all round to 1."""
    rng, sites = np.random.default_rng(0), np.arange(900) % 3
    y, x = rng.integers(2, size=900), rng.poisson(rng.uniform(50, 500, 20), (900, 20))
    x[:, :8] = rng.poisson(np.where(sites == 0, 0.1 + y, 0.02)[:, None], (900, 8))
    x[sites == 0, :8] += 1
    with pytest.warns(UnbraidWarning, match="tried on the other.*harmed the label.*gentler"):
        moved = Harmonizer(kinds="counts").fit_transform(x, y, sites=sites)
    kept = (np.corrcoef(part[::3, :8].sum(1), y[::3])[0, 1] for part in (moved, x))
    assert next(kept) > 0.9 * next(kept)


def test_a_correction_that_parts_replicates_gives_way_too():
    """A fifth of one site's rows are spoilt, and narrowing that site would shrink the others."""
    rng, sites, person = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) // 2
    x = rng.normal(size=(200, 30))[person] + rng.normal(0, 0.1, (400, 30))
    x[1::10] += rng.normal(0, 4, (40, 30))
    with pytest.warns(UnbraidWarning, match="harmed the agreement of replicates.*spread is left"):
        moved = Harmonizer().fit_transform(x, sites=sites, subjects=person)
    assert np.std((moved[::2] - moved[1::2])[1::5]) < 0.2
