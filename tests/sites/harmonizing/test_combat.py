import numpy as np
import pytest
from made_up import scans
from neuroCombat import neuroCombat

from unbraid import Harmonizer
from unbraid.sites.harmonizing.combat import ComBat


@pytest.mark.parametrize("to", [None, "north"])
@pytest.mark.parametrize("covariates", [[], ["age"], ["age", "sex"]])
def test_it_gives_what_neurocombat_gives(covariates, to, monkeypatch):
    monkeypatch.setattr(np, "int", int, raising=False)  # neuroCombat's reference site needs it
    table = scans(60)
    x = table.filter(like="region").to_numpy()
    kinds = {"continuous_cols": covariates[:1], "categorical_cols": covariates[1:]}
    theirs = neuroCombat(x.T, table[["site", *covariates]], "site", ref_batch=to, **kinds)["data"].T
    ours = Harmonizer("combat", to=to).fit_transform(
        x, sites=table["site"], covariates=table[covariates]
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)
    assert np.abs(ours - x).max() > 0.1


def test_a_covariate_survives_its_confounding_and_a_new_site_is_moved_in():
    rng = np.random.default_rng(0)
    sites = np.arange(2000) % 2
    sick = rng.random(2000) < np.where(sites, 0.9, 0.1)
    x = rng.normal(size=(2000, 6)) + 2 * sick[:, None] + np.outer(sites, [5, -5, 3, 0, 1, 2])
    combat = ComBat.fit(x, sites, sick[:, None])
    moved = combat.transform(x, sites)
    np.testing.assert_allclose(moved[sick].mean(0) - moved[~sick].mean(0), 2, atol=0.2)
    new = combat.transform(rng.normal(40, 3, (500, 6)), np.full(500, 7))
    np.testing.assert_allclose(new.mean(0), x.mean(0), atol=0.1)


def test_a_covariate_that_only_names_the_site_gets_half_of_their_effect():
    sites = np.arange(400) % 2
    x = np.random.default_rng(0).normal(0, 0.1, (400, 3)) + 3 * sites[:, None]
    moved = ComBat.fit(x, sites, sites[:, None]).transform(x, sites)
    np.testing.assert_allclose(moved[1::2].mean(0) - moved[::2].mean(0), 1.5, atol=0.05)


def test_the_label_is_kept_as_neurocombat_keeps_a_covariate(monkeypatch):
    monkeypatch.setattr("unbraid.sites.harmonizing.combat._BLOCK_VALUES", 200)
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MAX_VALUES", 200)
    monkeypatch.setattr("unbraid.sites.harmonizing.extending.further_rows._MIN_ROWS", 30)
    table = scans(90)
    x = table.filter(like="region").to_numpy()
    theirs = neuroCombat(x.T, table[["site", "sex"]], "site", categorical_cols=["sex"])["data"].T
    ours = Harmonizer("combat").fit_transform(x, table["sex"], sites=table["site"])
    np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)
