"""Five stains in 16 bits, from their files to the network, the backbone, the swaps and the page."""

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from made_up import flags, stains

import unbraid
from unbraid.core.channels import composite
from unbraid.modalities.embedding.vision_models import backbone_named
from unbraid.runs.folder import RunFolder

X, Y, STYLE = stains()


@pytest.fixture
def root(tmp_path):
    for n, picture in enumerate(X):
        (folder := tmp_path / "plates" / f"plate {STYLE[n]}" / "abc"[Y[n]]).mkdir(
            parents=True, exist_ok=True
        )
        tifffile.imwrite(folder / f"{n:02}.tif", picture, imagej=True)
    return tmp_path / "plates"


def test_on_pixels(root, tmp_path, cli):
    cli("train", root, "--site", "style", "--out", run := tmp_path / "run", *flags())
    assert "composites of 5 channels" in (run / "report.html").read_text()
    files, model = sorted(root.glob("*/*/*.tif"), key=lambda file: file.name), unbraid.load(run)
    # The files' own arrays are the same samples, and so is what an exported model takes.
    shares = model.predict_proba(files)
    np.testing.assert_allclose(model.predict_proba(X), shares, atol=1e-5)
    cli("export", run, "--out", tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    exported = session.run(
        ["probabilities"], {"pictures": X.transpose(0, 2, 3, 1) / np.float32(257)}
    )
    np.testing.assert_allclose(exported[0], shares, atol=1e-4)
    for _ in range(2):  # its own output is replaced unasked
        cli("swap", run, files[0], files[0].parent, "--out", tmp_path / "swaps.tif")
    assert tifffile.imread(tmp_path / "swaps.tif").shape[1:] == (5, 12, 12)
    cli("harmonize", run, root, "--out", tmp_path / "even")
    for file in files[:9]:
        even = tifffile.imread(tmp_path / "even" / file.relative_to(root))
        assert (even.shape, even.dtype) == (X[0].shape, np.uint16)
    tifffile.imwrite(tmp_path / "four.tif", X[0, :4], imagej=True)
    refused = cli("predict", run, tmp_path / "four.tif", "--out", tmp_path / "a.csv", status=2)
    assert "5 channels, but these have 4" in refused.err


def test_a_backbone_sees_every_channel(root, tmp_path, cli, tiny_backbone):
    cli("train", root, "--backbone", tiny_backbone, "--out", tmp_path / "run", *flags())
    run = RunFolder(tmp_path / "run").load()
    format_, backbone = run.data.format, backbone_named(tiny_backbone, 112)
    raw = torch.from_numpy(format_.inputs(X).take(np.arange(2))) * torch.tensor(
        format_.spread
    ) + torch.tensor(format_.centre)
    last = torch.from_numpy(format_.pictures.inputs(X).take(np.arange(2)))[:, 4:].expand(
        -1, 3, -1, -1
    )
    mean, deviation = torch.tensor([[0.5, 0.4, 0.3], [0.2, 0.2, 0.4]])[..., None, None]
    seen, early = backbone.features((last - mean) / deviation)
    assert raw.shape == (2, 5 * 64) and format_.style_start == 5 * 32
    torch.testing.assert_close(raw[:, 128:160], seen, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(raw[:, -32:], early, atol=1e-4, rtol=1e-3)
    assert run.codes.draw(torch.zeros(1, run.config.method.code_size))[0].shape[0] == 5


def test_a_run_remembers_how_it_reduced_its_stacks(tmp_path, cli):
    for n, picture in enumerate(X[:24]):
        (folder := tmp_path / "stacks" / "abc"[Y[n]]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"{n:02}.tif", picture, imagej=True, metadata={"axes": "ZYX"})
    cli("train", tmp_path / "stacks", "--stack", "mean", "--out", tmp_path / "run", *flags())
    model, means = unbraid.load(tmp_path / "run"), X[:1].mean(1) / 257
    np.testing.assert_allclose(
        model.transform([tmp_path / "stacks/a/00.tif"]), model.transform(means), atol=1e-4
    )


def test_a_composite_shows_every_channel():
    for count in (2, 4, 8):
        colours = composite(np.eye(count)[:, None])[:, 0].T
        assert len(np.unique(colours, axis=0)) == count and (colours.max(1) == 1).all()
    assert composite(np.array([0.2, 0.0, 0.1, 0.5])[:, None, None]).flatten().tolist() == [
        0.5,
        0,
        0.5,
    ]
