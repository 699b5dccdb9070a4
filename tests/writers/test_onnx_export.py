import json
import sys

import numpy as np
import onnxruntime
import pytest
from made_up import QUICK, bars, class_folders, patients
from PIL import Image

from unbraid import Disentangler, UnbraidError
from unbraid.writers.onnx_export import export

X, Y, _ = bars(30, (18, 24))
COLOURED = np.stack([X, X[::-1], 255 - X], 1)
PICTURES = {
    "grey bytes, shrunk unevenly": (X, {"data.side": 14}),
    "colour last, halved": (
        COLOURED.transpose(0, 2, 3, 1)[:, :, :18] / 127.5 - 1,
        {"data.side": 9},
    ),
    "colour first, windowed": (COLOURED, {"network.kind": "windowed"}),
    "colour first, patches": (COLOURED, {"network.kind": "patches"}),
    "photographs": (COLOURED, {"network.kind": "photograph"}),
}


def outputs(path, **inputs):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)


@pytest.mark.parametrize("case", PICTURES)
def test_onnxruntime_agrees_on_pictures(tmp_path, case):
    x, settings = PICTURES[case]
    model = Disentangler(settings=QUICK | settings).fit(x, Y)
    export(model.run_, tmp_path / "m.onnx")
    for few in (x[:1], x):
        code, shares = outputs(tmp_path / "m.onnx", pictures=few.astype(np.float32))
        np.testing.assert_allclose(code, model.encode(few).code, atol=1e-4)
        np.testing.assert_allclose(shares, model.predict_proba(few), atol=1e-4)


def test_the_stated_preprocessing_of_files_is_enough(tmp_path, cli):
    folder = class_folders(tmp_path / "pictures")
    model = Disentangler("beta-vae", settings=QUICK | {"data.side": 8}).fit(folder)
    model.save(tmp_path / "run")
    for _ in range(2):  # its own output is replaced
        told = json.loads(cli("export", tmp_path / "run", "--out", tmp_path / "m.onnx").out)
    assert (
        "(N, 8, 8, 1), on the scale 0 to 255. Decode each file as L" in told["inputs"]["pictures"]
    )
    picture = (
        Image.open(file := folder / "ant" / "000.png").convert("L").resize((8, 8), Image.BILINEAR)
    )
    shares = outputs(
        tmp_path / "m.onnx", pictures=np.asarray(picture, np.float32)[None, ..., None]
    )[1]
    np.testing.assert_allclose(shares, model.predict_proba([file]), atol=1e-4)
    assert b"unbraid/networks" not in (tmp_path / "m.onnx").read_bytes()


def test_onnxruntime_agrees_on_a_table(tmp_path):
    table = patients()[["smoker", "blood", "cost", "marker", "site"]]
    model = Disentangler(settings=QUICK).fit(table, patients()["label"])
    told = export(model.run_, tmp_path / "m.onnx")["inputs"]
    table.loc[1, "blood"], table.loc[2, "marker"] = "AB", np.nan
    places = [
        [levels.index(cell) if cell in levels else -1 for cell in table[name]]
        for name, levels in told["categories"]["columns"].items()
    ]
    numbers = table[told["numbers"]["columns"]].to_numpy(float)
    code, shares = outputs(tmp_path / "m.onnx", numbers=numbers, categories=np.array(places).T)
    np.testing.assert_allclose(code, model.encode(table).code, atol=1e-4)
    np.testing.assert_allclose(shares, model.predict_proba(table), atol=1e-4)


def test_missing_extras_name_their_command(tmp_path, monkeypatch):
    run = Disentangler(settings=QUICK).fit(X, Y).run_
    for module in ("onnx", "tensorboard"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnbraidError, match=r'pip install ".\[onnx\]"'):
        export(run, tmp_path / "m.onnx")
    with pytest.raises(UnbraidError, match=r'pip install ".\[tensorboard\]"'):
        Disentangler(settings={"training.tensorboard": str(tmp_path)}).fit(X, Y)
