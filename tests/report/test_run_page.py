import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up import QUICK, bars, class_folders, flags, saved

from unbraid.cli import main
from unbraid.figures import charts

CLASSES = ("<img src=x onerror=alert(1)>", "=1+1", "_$\\alpha$ 猫")


def train_once(*arguments):
    with pytest.raises(SystemExit, match="^0$"):
        main(["train", *map(str, arguments)])


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """Pictures in class folders with hostile names, and a run trained on them."""
    root = tmp_path_factory.mktemp("labelled")
    train_once(
        class_folders(root / "pictures", CLASSES),
        "--out",
        root / "run",
        *flags(QUICK | {"training.steps": 150}),
    )
    return root


def test_the_report_is_whole_and_keeps_text_as_text(place):
    page = (place / "run" / "report.html").read_text(encoding="utf-8")
    for part in (
        "Swaps",
        "Interpolations",
        "Style code",
        "Training curves",
        "Looks and marks were not sought",
        "Confusion matrix",
        "deciding regions",
        "assumption",
        "&lt;img src=x",
    ):
        assert part in page
    order = ("expect a balanced accuracy", "What to do next", "Confusion matrix", "gMIG", "Swaps")
    assert sorted(order, key=page.index) == list(order) and "clear-debiased</code>" not in page
    assert CLASSES[0] not in page
    assert "Nothing was learned" not in page
    assert all(
        address.startswith("data:") for address in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert sorted(data["map"]["colourings"][0]["names"]) == sorted(CLASSES)


@pytest.mark.parametrize(
    "draw",
    [
        lambda names: charts.information_map(np.eye(3), names),
        lambda names: charts.roc_and_calibration(np.eye(3), np.arange(3), names),
    ],
)
def test_names_stay_text_in_a_chart(draw):
    names = ["<b>x</b> & y", "_from $5 to $6", "=$\\nothing$"]
    texts = ElementTree.fromstring(draw(names)).iterfind(".//{*}text")
    assert set(names) <= {(text.text or "").strip() for text in texts}


def test_a_report_without_samples(cli, place, tmp_path):
    run = shutil.copytree(place / "run", tmp_path / "run")
    cli("report", run, "--no-samples")
    assert not re.search("data:image/(png|jpeg)", (run / "report.html").read_text(encoding="utf-8"))


def test_shuffled_labels_are_called_out(cli, tmp_path):
    x, y, _ = bars(300)
    data = saved(tmp_path / "a.npz", x=x, y=np.random.default_rng(0).permutation(y))
    assert (
        "Nothing was learned"
        in cli("train", data, "--out", tmp_path / "run", *flags(), "--steps", 60).err
    )
    assert "Nothing was learned" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
