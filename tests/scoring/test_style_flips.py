"""How often a model's answer changes with a picture's style."""

import json

import numpy as np
import pytest
import torch
from made_up import QUICK, bars
from PIL import Image
from torch.utils.data import TensorDataset

import unbraid
from unbraid import UnbraidError, UnbraidWarning
from unbraid.scoring.restyling import Restyling

RNG = np.random.default_rng(0)
Y = np.arange(200) % 2
SOUTH = RNG.random(200) < np.where(Y, 0.85, 0.15)
SHAPES = RNG.normal(100, 4, (200, 16, 16))
SHAPES[Y == 0, 3:6] += 60
SHAPES[Y == 1, 10:13] += 60
X = (
    SHAPES[..., None] + np.where(SOUTH[:, None], [-30, 0, 30], [30, 0, -30])[:, None, None]
).round()
X = X.astype(np.uint8)
LOOK = "the look of another 'site'"


def by_tint(x):
    x = np.array(x, float)
    return 1 * (x[..., 2] > x[..., 0]).mean((1, 2)).round().astype(int)


def by_shape(x):
    x = np.array(x, float)
    return 1 * (x[:, 10:13].mean((1, 2, 3)) > x[:, 3:6].mean((1, 2, 3)))


def flips(x, model, **more):
    return unbraid.audit(x, Y, model=model, suspects={"site": SOUTH}, **more).flips


def test_a_model_of_the_tint_flips_with_the_sites_look_and_one_of_the_shape_never():
    found = flips(X, by_tint).loc[LOOK]
    assert found.changed == 1 and sorted(found.rows) == [*range(200)]
    assert (found.before, found.after) == pytest.approx([(SOUTH == Y).mean(), (SOUTH != Y).mean()])
    assert flips(X, by_shape).changed.tolist() == [0, 0, 0]


def test_the_share_is_that_of_the_answers_that_the_model_gave():
    said = []
    found = flips(X, lambda x: said.append(by_tint(x)) or said[-1])
    assert found.changed.tolist() == [(one != said[0]).mean() for one in said[2:]]
    assert set(found.rows["other colours"]) == set(np.flatnonzero(said[3] != said[0]))


def test_a_look_does_not_bring_the_class_that_goes_with_it():
    x = (SHAPES + 50 * Y[:, None, None]).astype(np.float32)
    assert flips(x, lambda x: 1 * (x.mean((1, 2)) > 136)).changed[LOOK] == 0


class Tint(torch.nn.Module):
    def forward(self, x):
        return (x[:, 2] - x[:, 0]).mean((1, 2))


def test_the_model_gets_changed_pictures_in_the_form_and_on_the_scale_of_its_own():
    scaled = (torch.tensor(X).permute(0, 3, 1, 2) - 110.0) / 50
    for x in (scaled, scaled.numpy(), TensorDataset(scaled, torch.tensor(Y))):
        assert flips(x, Tint()).changed[LOOK] == 1
    given = []
    flips([*map(Image.fromarray, X)], lambda x: given.append(x) or by_tint(x))
    assert len(given) == 5 and all(one[0].mode == "RGB" for one in given)
    flips(X, lambda x: given.append(x) or by_tint(x))
    assert all(one.dtype == X.dtype and one.shape == X.shape for one in given[5:])


def test_a_number_has_its_mean_change():
    y = Y + RNG.random(200)
    found = unbraid.audit(X, y, model=lambda x: 0.5 + 3 * by_tint(x), suspects={"site": SOUTH})
    assert found.flips.changed[LOOK] == 3 and "moved on average by 3 with" in found.summary


@pytest.mark.parametrize("shape", [(5,), (12, 500), (16, 16, 16), (64, 96), (30, 20)])
def test_rows_signals_and_volumes_are_not_restyled(shape):
    assert flips(RNG.normal(size=(200, *shape)), lambda x: Y).empty


def test_a_model_that_refuses_other_pictures_still_gets_its_audit():
    known = {x.tobytes(): int(site) for x, site in zip(X, SOUTH, strict=True)}
    with pytest.warns(UnbraidWarning, match="gave no answers"):
        found = unbraid.audit(X, Y, model=lambda x: [known[p.tobytes()] for p in x], sites=SOUTH)
    assert found.leans_on == ["sites"] and found.flips.empty


def test_the_page_and_the_notebook_show_the_flips_with_names_as_text(tmp_path):
    names = np.array(["<i>a", "b"])
    given = {"model": lambda x: names[by_tint(x)], "sites": SOUTH, "out": tmp_path}
    found = unbraid.audit(X, names[Y], **given)
    for page in (found._repr_html_(), (tmp_path / "audit.html").read_text("utf-8")):
        assert "&lt;i&gt;a → b" in page and "<i>a" not in page and page.count("<img") >= 5
    assert json.loads((tmp_path / "audit.json").read_text())["flips"][0]["changed"] == 1


def test_swaps_give_each_picture_the_style_code_of_another():
    x, y, style = bars(240)
    swaps = unbraid.Disentangler("clear", steps=150, settings={"classifier.steps": 200}).fit(x, y)
    models = {
        "ground": lambda x: np.digitize(np.median(x, (1, 2)), [40, 100]),
        "bar": lambda x: x[:, [3, 6, 9]].mean(2).argmax(1),
    }
    found = {
        name: unbraid.audit(x, y, model=model, sites=style, swaps=swaps).flips.changed
        for name, model in models.items()
    }
    code = "another picture's style code"
    assert found["ground"][code] > 0.5 and found["bar"][code] < 0.05
    with pytest.raises(UnbraidError, match="another scale"):
        unbraid.audit(x / 255, y, model=models["bar"], sites=style, swaps=swaps)


def test_a_datasets_own_randomness_is_no_flip():
    class Tinted(TensorDataset):
        def __getitem__(self, row):
            return self.tensors[0][row] + torch.tensor([9.0, 0, 0])[:, None, None] * RNG.normal()

    x = Tinted(torch.tensor(SHAPES[:, None]).float().expand(-1, 3, -1, -1))
    assert flips(x, Tint()).changed["blur and grain"] < 0.05


def test_swaps_that_cannot_serve_are_refused():
    plain = unbraid.Disentangler("plain", settings=QUICK).fit(X, Y)
    for x, swaps, said in ((X, "run", "fitted"), (X, plain, "split"), (X[:, 0], plain, "pictures")):
        with pytest.raises(UnbraidError, match=said):
            flips(x, lambda x: Y, swaps=swaps)


def test_normalised_pictures_are_shown_in_their_own_colours():
    x = (X / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    shown = np.array(Restyling(x).shown(x[:3])).transpose(0, 2, 3, 1)
    np.testing.assert_allclose(shown, X[:3] / 255, atol=1e-5)
    assert flips(x, lambda x: 1 * ((x[..., 2] - x[..., 0]).mean((1, 2)) > 0.3)).changed[LOOK] == 1
