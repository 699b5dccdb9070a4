"""The manual's examples run as they are written, but on little data and for few steps."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from made_up import bars, class_folders, flags, patients, reviews, scans, write_pictures

import unbraid
from unbraid.methods.registry import registered

ROOT = Path(__file__).parents[1]
PAGES = [page for top in (".", "docs", "benchmarks") for page in sorted((ROOT / top).glob("*.md"))]
RUN_WHOLE = {"tutorial.md", "research.md", "new-method.md", "python.md", "metrics.md"}
RUN_WHOLE |= {"pictures.md", "brain-scans.md", "harmonizing.md", "model-audit.md"}
SHORTER = {
    "steps=300": "steps=3",
    '"training.steps": 300': '"training.steps": 3, "classifier.steps": 3',
}


@pytest.fixture
def follow(tmp_path, monkeypatch, cli):
    """Follows a page from top to bottom. Gives its variables, and what its commands printed.

    Networks are made small. A page with `networks=False` is on tables, and keeps the defaults.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(page, replacements=None, networks=True, **names):
        text, printed = (ROOT / "docs" / page).read_text(encoding="utf-8"), ""
        for old, new in (SHORTER | (replacements or {})).items():
            text = text.replace(old, new)
        names["__name__"] = "example"
        for language, block in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
            if file := re.match(r"# (\w+\.py)\n", block):
                Path(file[1]).write_text(block)
            elif language == "python":
                exec(block, names)
            else:
                for _, *words in map(shlex.split, block.splitlines()):
                    with registered([]):  # as if each command had its own process
                        trains = networks and words[0] in ("train", "compare", "validate")
                        printed += cli(*words, *(flags() if trains else [])).out
        return names, printed

    yield run
    sys.modules.pop("adversarial", None)


def test_no_other_page_has_python_that_is_not_run():
    pages = {page.name for page in PAGES if "```python" in page.read_text(encoding="utf-8")}
    assert pages <= RUN_WHOLE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_tables_are_those_of_the_results_file():
    script = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))
    tables, shown = script["load"](), set()
    for page in script["pages"]():
        text = page.read_text(encoding="utf-8")
        assert script["filled"](text, tables) == text, "Run python benchmarks/tables.py"
        assert text.count("<!-- table:") == len(names := script["BLOCK"].findall(text))
        assert not re.search(r"(?m)^\|.*\d ± \d", script["BLOCK"].sub("", text)), page.name
        shown.update(names)
    assert shown == tables.keys()


def test_a_summary_follows_the_table_that_it_refers_to():
    markdown = runpy.run_path(str(ROOT / "benchmarks" / "tables.py"))["markdown"]
    row = ["gas", "{all > gas > ours}", "0.5 ± 0.1"]
    tables = {
        "all": {"columns": ["", "ours"], "rows": [["*gas*", "0.75 ± 0.02"]]},
        "short": {"columns": ["", "a", "b"], "rows": [row], "bold_highest": True},
    }
    assert markdown(tables, "short").endswith("| gas | **0.75** | 0.5 ± 0.1 |")


def test_the_map_names_every_package_and_only_files_that_exist():
    text, source = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8"), ROOT / "src" / "unbraid"
    packages = [file.parent.name for file in source.glob("*/__init__.py")]
    assert [name for name in packages if f"`{name}/`" not in text] == []
    tops = "src", "tests", "benchmarks"
    files = [path.as_posix() for top in tops for path in (ROOT / top).rglob("*.py")]
    named = re.findall(r"`([\w/]+\.py)`", text)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_guide_on_auditing_a_model(follow):
    save = "known.assign(sick=sick, score=model.predict_proba(X)[:, 1]).to_csv('answers.csv')"
    names, printed = follow("model-audit.md", {"print(found)": save})
    assert names["found"].leans_on == ["site"]
    assert printed.startswith("The model leans on 'site'")


def test_the_guide_on_pictures_and_text(follow, tmp_path, monkeypatch, tiny_bart, tiny_backbone):
    monkeypatch.setattr("unbraid.modalities.text.modality.DEFAULT_NAME", tiny_bart)
    class_folders(tmp_path / "photos", count=30)
    write_pictures(tmp_path / "new", ["a.png"])
    pandas.DataFrame(dict(zip(("review", "rating"), reviews(), strict=False))).to_csv("reviews.csv")
    follow("pictures.md", {"facebook/dinov2-small": tiny_backbone})
    assert "style:  A great fit" in Path("swapped.txt").read_text()


def test_the_guide_from_tiles_to_slides(follow, cli, tmp_path, tiny_resnet):
    names = [f"scanner{n % 2}/{'abc'[n % 3]}/slide{n % 30}/{n}.png" for n in range(90)]
    write_pictures(tmp_path / "tiles", names, bars(90, (32, 32))[0])
    write_pictures(tmp_path / "new", ["x/1.png", "x/2.png", "y/1.png"], bars(3, (32, 32))[0])
    resnet = f"--set network.kind=resnet --backbone {tiny_resnet} --out run"
    printed = follow("tiles.md", {"--out run\n": f"{resnet}\n"})[1]
    assert "subject_roc_auc" in printed and "The new data has 3 samples" in printed
    assert "Blurred, since" in Path("run/report.html").read_text()
    assert "subject_roc_auc" in cli("evaluate", "run", "tiles").out
    slides, each = pandas.read_csv("slides.csv"), pandas.read_csv("each-tile.csv")
    assert slides["subject"].tolist() == ["x", "y"]
    assert slides["p_a"][0] == pytest.approx(each["p_a"][:2].mean())
    assert (tmp_path / "harmonised" / names[1]).exists()


def test_the_guide_on_a_table(follow):
    patients().rename(columns={"label": "diagnosis"}).to_csv("patients.csv")
    patients(3, seed=1).to_csv("new.csv")
    follow("tutorial.md", {"--out by-site": "--out by-site --jobs 1"}, networks=False)
    assert len(pandas.read_csv("diagnoses.csv")) == 3 and Path("ward/linear.npz").exists()


def test_the_guide_on_brain_scans(follow, monkeypatch):
    monkeypatch.setattr("unbraid.scoring.harmonized_result._MAPPED", 15)
    (table := scans(150)).to_csv("scans.csv", index=False)
    scans(30, 1, ("west",)).drop(columns="age").to_csv("new-site.csv", index=False)
    one_job = {"--out by-site": "--out by-site --jobs 1"}
    _, printed = follow("brain-scans.md", one_job, networks=False)
    assert "confounded with the 3 sites" in printed and "can harmonise 'west'" in printed
    harmonised = pandas.read_csv("harmonised.csv")
    young = (
        part[table["age"].between(36, 60)].groupby("site")["region 0"].mean()
        for part in (table, harmonised)
    )
    assert np.ptp(next(young)) > 3 * np.ptp(next(young))
    by_site = pandas.read_csv("by-site/validation.csv", index_col="site")
    run = next(
        run
        for run in map(unbraid.load, Path("by-site/runs").iterdir())
        if "north" not in run.run_.sites.names
    )
    north = table[table["site"] == "north"]
    errors = run.predict(north) - north["age"]
    assert by_site.loc["north", "unbraid"] == pytest.approx(errors.abs().mean(), abs=1e-3)
    assert by_site.loc["north", "unbraid_r2"] == pytest.approx(
        1 - (errors**2).mean() / north["age"].var(ddof=0), abs=1e-3
    )


def test_the_page_on_harmonising(follow, monkeypatch):
    monkeypatch.setattr("unbraid.scoring.harmonized_result._MAPPED", 15)
    (table := scans()).to_csv("scans.csv", index=False)
    regions = list(table)[4:]
    names, _ = follow("harmonizing.md", networks=False, scans=table, regions=regions)
    assert names["scores"].min() > 0.8 and names["errors"].min() > -5
    np.testing.assert_allclose(pandas.read_csv("combat.csv")[regions], names["same"], atol=1e-9)


def test_the_guide_on_replicates(follow):
    rng, batch, place = np.random.default_rng(0), np.arange(120) // 40, np.arange(120) % 40
    lines = np.where(place % 8, rng.permutation(120) // 2, 60)
    true = rng.normal(20, 1, (61, 12))[lines]
    x = true + rng.normal(size=(3, 12))[batch] * (1 + place[:, None] / 20)
    known = {"sample": np.char.add("acc", lines.astype(str)), "batch": batch, "injection": place}
    table = pandas.DataFrame(x + rng.normal(0, 0.1, x.shape)).add_prefix("met").assign(**known)
    table.to_csv("arabidopsis.csv", index=False)
    follow("replicates.md", networks=False)
    after = pandas.read_csv("harmonised.csv")
    assert (after.iloc[:, :12] - true).std().mean() < 0.25 and after.iloc[:, 12:].equals(
        table.iloc[:, 12:]
    )
    assert "the run order" in Path("harmonised.html").read_text("utf-8")


def test_the_guide_for_researchers(follow, monkeypatch):
    monkeypatch.setattr(
        "unbraid.metrics.suite._METRICS", {"mig": unbraid.metrics.mig, "dci": unbraid.metrics.dci}
    )
    names, printed = follow("research.md", {"--seeds 2": "--seeds 1", "seeds=2": "seeds=1"})
    assert names["runs"]["method"].tolist() == ["sw-vae", "beta-tcvae"]
    assert "| sw-vae:sparsity=0 | 1 |" in printed and Path("sweeps.png").exists()


def test_the_guide_to_writing_a_method(follow):
    x, y, _ = bars(60)
    np.savez("bars.npz", x=x, y=y)
    names, printed = follow("new-method.md", {"demo-digits": "bars.npz", "--seeds 2": "--seeds 1"})
    assert "| centred | 1 |" in printed
    assert names["runs"]["gmig"].notna().tolist() == [True] * 3
    assert {"certainty", "adversary"} <= names["model"].run_.codes.history[0].keys()


def test_the_page_on_python(follow):
    x, y, _ = bars(40)
    names, _ = follow("python.md", X=x, y=y)
    assert names["grid"].shape == (3, 2, 12, 12) and names["model"].transform(x).shape == (40, 8)
    assert names["linear"].coef_.shape == (3, 144)


def test_the_page_on_scores(follow):
    assert follow("metrics.md")[0]["score"] > 0.9
