import re
import shlex
from pathlib import Path

import pandas
import pytest
from made_up import bars, class_folders, flags, patients, reviews, write_pictures

from unbraid.methods.registry import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: METHODS.pop("sparse-vae", None))
    x, y, _ = bars(40)
    names = {"X": x, "y": y, "__name__": "example"}
    exec(code.replace("steps=300", "steps=3"), names)
    assert names["model"].transform(x).shape[0] == 40 if "model" in names else names["score"] > 0.9


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorial_runs(tmp_path, monkeypatch, cli, tiny_bart, tiny_backbone):
    """Word for word, but short, and with small models in place of those it downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("unbraid.modalities.text.modality.DEFAULT_NAME", tiny_bart)
    class_folders(tmp_path / "photos", count=30)
    write_pictures(tmp_path / "new", ["a.png"])
    table = patients().rename(columns={"label": "diagnosis"})
    table.to_csv("patients.csv")
    patients(3, seed=1).to_csv("new.csv")
    pandas.DataFrame(dict(zip(("review", "rating"), reviews(), strict=False))).to_csv("reviews.csv")
    page = (
        (ROOT / "docs" / "tutorial.md").read_text().replace("facebook/dinov2-small", tiny_backbone)
    )
    for line in re.findall("^unbraid (.*)", page, re.MULTILINE):
        words = shlex.split(line)
        cli(*words, *(flags() if words[0] == "train" else []))
    assert len(pandas.read_csv("diagnoses.csv")) == 3
    assert "style:  A great fit" in Path("swapped.txt").read_text()
