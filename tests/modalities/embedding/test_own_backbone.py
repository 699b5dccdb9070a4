"""A user's module as the backbone."""

import copy
import pickle

import numpy as np
import onnxruntime
import pytest
import torch
from made_up import bars, class_folders
from sklearn.model_selection import cross_val_score
from torch import nn

import unbraid
from unbraid import Disentangler, UnbraidError

X, Y, STYLE = bars(90, (12, 16))
QUICK = {"steps": 5, "settings": {"classifier.steps": 5}}


class Network(nn.Module):
    def __init__(self, factor=1.0):
        super().__init__()
        torch.manual_seed(0)
        self.factor = factor
        self.body = nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(140, 2))

    def forward(self, x):
        return self.head(self.body(self.factor * x))


def features(model, x):
    run = model.run_
    form = run.data.format
    return (form.inputs(x).take(np.arange(len(x))) * form.spread + form.centre)[:, :142]


@pytest.mark.parametrize(("x", "unit"), [(X, 255), (X // 4, 255), ((X - 99.0) / 40, 1)])
def test_it_gets_floats_as_they_are_and_bytes_from_0_to_1(x, unit):
    network = Network()
    model = Disentangler(backbone=network, **QUICK).fit(x, Y, sites=STYLE)
    assert network.training and model.score(x, Y) > 0.9
    given = torch.tensor(x[model.run_.split.train, None] / unit).float()
    expected = torch.cat([network.eval().body(given), network(given)], 1).detach()
    np.testing.assert_allclose(features(model, x[model.run_.split.train]), expected, atol=1e-4)


def test_a_fitted_model_keeps_its_copy_and_a_run_asks_for_the_module(tmp_path, cli):
    network = Network()
    model = Disentangler(backbone=network, **QUICK).fit(X, Y)
    new, kept = 255 - X, copy.deepcopy(network)
    expected = model.predict_proba(new)
    model.save(tmp_path / "run")
    network.body[1].running_mean += 1
    opened = unbraid.load(tmp_path / "run", backbone=kept)
    for one in (model, pickle.loads(pickle.dumps(model)), opened):
        np.testing.assert_allclose(one.predict_proba(new), expected)
    assert model.decode(model.encode(new[:2])).shape[0] == 2
    with pytest.raises(UnbraidError, match="have changed"):
        unbraid.load(tmp_path / "run", backbone=network).predict(X)
    with pytest.raises(UnbraidError, match="other features"):
        unbraid.load(tmp_path / "run", backbone=Network(-1)).predict(X)
    np.savez(tmp_path / "x.npz", x=X)
    refused = cli(
        "predict", tmp_path / "run", tmp_path / "x.npz", "--out", tmp_path / "p.csv", status=2
    )
    assert "unbraid.load(path, backbone=...)" in refused.err


def test_the_same_weights_with_other_code_do_not_share_cached_features():
    first, second = (Disentangler(backbone=Network(n), **QUICK).fit(X, Y) for n in (1, -1))
    assert np.abs(features(first, X) - features(second, X)).max() > 0.1


def test_it_serves_files_cross_validation_the_audit_and_validate(tmp_path):
    model = Disentangler(backbone=Network(), **QUICK)
    assert cross_val_score(model, X, Y, cv=2).min() > 0.8
    assert unbraid.audit(X, Y, sites=STYLE, backbone=Network()).site_accuracy > 0.9
    short = {"training.steps": 5, "classifier.steps": 5}
    assert len(unbraid.validate(X, Y, sites=STYLE, backbone=Network(), settings=short).scores) >= 3
    folder = class_folders(tmp_path / "pictures")
    assert model.set_params(backbone=nn.Flatten()).fit(folder).evaluate()["accuracy"] > 0.9


def test_what_it_cannot_take_is_refused():
    for backbone, x, said in [
        (Network(), X[:, :8], r"cannot take pictures of the shape \(2, 1, 8, 16\)"),
        (Network(), X[:, 0], "only for pictures"),
        (len, X, "Give a torch module"),
    ]:
        with pytest.raises(UnbraidError, match=said):
            Disentangler(backbone=backbone, **QUICK).fit(x, Y)


def test_an_export_holds_the_module(tmp_path):
    model = Disentangler(backbone=Network(), **QUICK).fit(X, Y)
    model.export(tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    (shares,) = session.run(["probabilities"], {session.get_inputs()[0].name: X.astype("f")})
    np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-4)
