import numpy as np

from unbraid.harmonizing.combat import ComBat

ROW = np.arange(12)
SITES = ROW % 2
X = np.c_[ROW * 7 % 5 + 2 * SITES, ROW * ROW % 7 * (1 + SITES), ROW * 5 % 11 / 2 - SITES]


def test_it_gives_what_neurocombat_gives():
    """The first rows of neuroCombat 0.2.12's output."""
    theirs = [[1.1659, 0.9997, -0.8097], [2.9618, 1.2061, 2.9662], [4.8445, 5.4977, 3.4265]]
    np.testing.assert_allclose(ComBat.fit(X, SITES).transform(X, SITES)[:3], theirs, atol=1e-4)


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
