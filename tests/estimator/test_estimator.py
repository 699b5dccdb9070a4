import numpy as np
import pytest
import torch
from made_up import QUICK, bars, class_folders, dots
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unbraid
from unbraid import Disentangler, UnbraidError, methods
from unbraid.methods.registry import METHODS

X, Y, STYLE = bars(180, (12, 16))
NAMES = np.array(["10", "2", "x"])[Y]


@pytest.fixture(scope="module")
def model():
    settings = {"training.batch_size": 32, "classifier.steps": 100}
    return Disentangler(methods.Clear(alpha=20), steps=250, settings=settings).fit(
        X, NAMES, groups=STYLE
    )


def test_it_learns_the_classes(model):
    x, y, _ = bars(60, (12, 16), seed=1)
    assert model.classes_.tolist() == ["10", "2", "x"]
    assert model.score(x, model.classes_[y]) > 0.95
    assert model.run_.config.method.alpha == 20


def test_swaps_keep_the_bar_of_the_row_and_the_ground_of_the_column(model):
    content, style = (
        [np.flatnonzero(column == value)[0] for value in range(3)] for column in (Y, STYLE)
    )
    swaps = model.swap(content=X[content], style=X[style])
    assert swaps.shape == (3, 3, 12, 16)
    assert (swaps[..., [3, 6, 9], 4:-4].mean(-1).argmax(-1) == np.arange(3)[:, None]).all()
    np.testing.assert_allclose(np.median(swaps, (2, 3)), [[10, 70, 130]] * 3, atol=25)


def test_codes(model):
    codes = model.encode(X[:5])
    np.testing.assert_array_equal(np.c_[codes.content, codes.style], codes.code)
    np.testing.assert_array_equal(model.transform(torch.from_numpy(X[:5])), codes.content)
    assert np.abs(model.decode(codes) - X[:5]).mean() < 15
    with pytest.raises(UnbraidError, match="whole codes"):
        model.decode(codes.content)
    with pytest.raises(ValueError, match="row 0 holds NaN"):
        model.decode(codes.code * np.nan)


def test_the_elbo_is_the_sum_of_its_parts_computed_by_hand(model):
    scores, x = model.evaluate(X, NAMES), torch.from_numpy(X[:, None] / np.float32(255))
    posterior = model.run_.codes.encode(x.numpy())
    normal = torch.distributions.Normal(posterior.mean, posterior.variance.sqrt())
    kl = (
        torch.distributions.kl_divergence(normal, torch.distributions.Normal(0, 1))
        .sum(1)
        .mean()
        .item()
    )
    torch.manual_seed(0)
    error = np.mean(
        [
            (torch.stack(model.run_.codes.draw(normal.sample())) - x).square().sum() / len(x)
            for _ in range(10)
        ]
    )
    assert scores["kl"] == pytest.approx(kl, rel=1e-4)
    assert scores["reconstruction"] == pytest.approx(error, rel=0.2)
    assert scores["elbo"] == pytest.approx(-scores["kl"] - scores["reconstruction"])


def test_save_and_load(model, tmp_path):
    model.save(tmp_path / "run")
    loaded = unbraid.load(tmp_path / "run")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.evaluate() == model.evaluate()
    assert clone(loaded).get_params()["method"] == model.run_.config.method
    assert (tmp_path / "run" / "report.html").exists()
    with pytest.raises(UnbraidError, match="overwrite=True"):
        model.save(tmp_path / "run")


@pytest.mark.parametrize("labels", [10 * Y - 5, Y == 1, Y / 2])
def test_predictions_have_the_type_of_the_labels(labels):
    fitted = Disentangler("plain", settings=QUICK).fit(X, labels)
    np.testing.assert_array_equal(fitted.classes_, np.unique(labels), strict=True)
    assert fitted.predict(X[:1]).dtype == labels.dtype


@pytest.mark.parametrize(
    ("supervision", "name"),
    [
        ({}, "beta-tcvae"),
        ({"y": dots()[1][:, 0]}, "clear-debiased"),
        ({"factors": dots()[1]}, "sw-vae"),
        ({"pairs": dots()[0][::-1]}, "sw-vae"),
        ({"pairs": (np.arange(48).reshape(24, 2), 2)}, "sw-vae"),
    ],
)
def test_the_default_method_follows_the_supervision(supervision, name):
    assert (
        Disentangler(settings=QUICK).fit(dots()[0], **supervision).run_.config.method.name == name
    )


def test_a_list_of_files_is_the_same_as_their_folder(tmp_path):
    root = class_folders(tmp_path / "root")
    paths = sorted(root.glob("*/*"))
    by_list = Disentangler(settings=QUICK).fit(paths, [path.parent.name for path in paths])
    np.testing.assert_array_equal(
        by_list.transform(paths), Disentangler(settings=QUICK).fit(root).transform(root)
    )


def test_in_a_pipeline():
    pipeline = make_pipeline(Disentangler("clear", settings=QUICK), LogisticRegression())
    assert clone(pipeline).fit(X, Y).predict_proba(X).shape == (180, 3)
    with pytest.raises(NotFittedError):
        pipeline[0].transform(X)


def test_test_time_evidence_changes_gmig_and_never_the_classifier():
    without, merged = (
        Disentangler(methods.MlVae(test_time_evidence=flag), settings=QUICK).fit(X, Y).evaluate()
        for flag in (False, True)
    )
    assert merged["macro_aupr"] == without["macro_aupr"]
    assert merged["gmig"] != without["gmig"]


def test_a_method_from_outside(tmp_path, request):
    request.addfinalizer(lambda: METHODS.pop("sparse-vae"))

    @unbraid.register
    class SparseVae(methods.Autoencoder):
        name = "sparse-vae"
        weight: float = 0.1

        def loss(self, model, step):
            vae = methods.autoencode(model, step.batch.x, self.reconstruction)
            return vae.terms() | {
                "sparsity": methods.Term(vae.code.abs().sum(1).mean(), self.weight)
            }

    Disentangler("sparse-vae", settings=QUICK | {"method.weight": 2}).fit(X).save(tmp_path / "run")
    run = unbraid.load(tmp_path / "run").run_
    assert (run.config.method.weight, "sparsity" in run.codes.history[0]) == (2, True)
    with pytest.raises(UnbraidError, match="is taken"):
        unbraid.register(
            type("Other", (methods.Method,), {"name": "clear", "__module__": __name__})
        )
