"""Swaps, interpolations and traversals from Python."""

import io
import json
import pickle

import numpy as np
import pandas
import pytest
from made_up import QUICK, bars, saved
from PIL import Image

from unbraid import Disentangler, UnbraidError

X, Y, _ = bars(90)


@pytest.fixture(scope="module")
def model():
    return Disentangler("clear", settings=QUICK).fit(X, Y)


def test_an_interpolation_runs_from_the_copy_to_the_swap(model):
    way = model.interpolate(X[:2], X[2:4], along="style", frames=3)
    assert way.shape == (2, 3, *X.shape[1:])
    np.testing.assert_allclose(way[:, 0], 1.0 * model.decode(model.encode(X[:2])), atol=1)
    np.testing.assert_allclose(way[1, -1], 1.0 * model.swap(X[1:2], X[3:4])[0, 0], atol=1)
    assert len(model.interpolate(X[:2], X[:3])) == 6
    with pytest.raises(UnbraidError, match='"content" or "style"'):
        model.interpolate(X[:1], X[:1], along="colour")


def test_a_notebook_shows_the_picture_that_the_command_saves(model, cli, tmp_path):
    model.save(run := tmp_path / "run")
    file = saved(tmp_path / "few.npz", x=X[:2])
    drawn = {
        ("traverse", run): model.traverse(),
        ("swap", run, file, file): model.swap(X[:2], X[:2]),
        ("interpolate", run, file, file, "--along", "content"): model.interpolate(X[:2], X[:2]),
    }
    for command, grid in drawn.items():
        cli(*command, "--out", out := tmp_path / f"{command[0]}.png")
        shown = Image.open(io.BytesIO(grid._repr_png_()))
        np.testing.assert_array_equal(shown, Image.open(out))


def test_what_is_made_of_a_grid_is_a_plain_array(model):
    grid = model.swap(X[:2], X[:2])
    assert type(grid[0]) is type(grid / 2) is np.ndarray and np.isscalar(grid.mean())
    assert pickle.loads(pickle.dumps(grid)).tolist() == grid.tolist()
    assert grid.T._repr_png_() is None


def test_a_tables_sweeps_are_indexed_by_their_dimension():
    table = pandas.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=[*"abc"])
    model = Disentangler().fit(table.add(Y, axis=0), Y)
    sweeps = model.traverse(frames=4)
    assert sweeps.index.names == ["dimension", "frame"] and [*sweeps] == [*"abc"]
    assert np.ptp(sweeps.loc[0].to_numpy(), axis=0).max() > 1
    assert not hasattr(model, "history_")


def test_the_history_ends_at_the_last_step(model):
    assert model.history_.index[-1] == QUICK["training.steps"]
    assert {"reconstruction", "kl"} <= {*model.history_}


def test_harmonize_and_export_do_as_the_commands(tmp_path, cli):
    x, y, style = bars()
    model = Disentangler(settings=QUICK).fit(x, y, sites=style)
    model.save(run := tmp_path / "run")
    np.savez(data := tmp_path / "x.npz", x=x, style=style)
    cli("harmonize", run, data, "--site", "style", "--to", "2", "--out", tmp_path / "h.npz")
    np.testing.assert_array_equal(model.harmonize(x, style, to=2), np.load(tmp_path / "h.npz")["x"])
    printed = cli("export", run, "--out", tmp_path / "a.onnx").out
    with pytest.raises(UnbraidError, match="overwrite=True"):
        model.export(tmp_path / "a.onnx")
    assert json.dumps(model.export(tmp_path / "a.onnx", overwrite=True), indent=1) in printed
