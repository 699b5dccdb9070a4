import numpy as np
import pandas
import pytest
from made_up import bars, dots, flags, reviews, saved

from unbraid.datasets.registry import BUILT_IN
from unbraid.metrics import mig
from unbraid.planning.config import config_from
from unbraid.runs.folder import RunFolder
from unbraid.sources.in_memory import dataset_from
from unbraid.studies import compare, published
from unbraid.studies.experiments import EXPERIMENTS
from unbraid.studies.planning import _variant


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr(compare.tables, "write_plots", lambda *_: None)


@pytest.fixture
def data_for(tmp_path, tiny_bart):
    def options(name):
        if name == "clear-text":
            texts, y, _ = reviews(40)
            pandas.DataFrame({"text": texts, "label": y}).to_csv(tmp_path / "own.csv")
            return [tmp_path / "own.csv", "--set", f"data.backbone={tiny_bart}"]
        if name.startswith("clear"):
            return [
                saved(tmp_path / "own.npz", **dict(zip(("x", "y", "style"), bars(90), strict=True)))
            ]
        return [
            saved(tmp_path / "own.npz", **dict(zip(("x", "factors"), dots(), strict=True))),
            "--set",
            "pairs.k=2",
        ]

    return options


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_writes_its_table_and_figures(name, data_for, tmp_path, cli, monkeypatch):
    monkeypatch.setattr("unbraid.metrics.suite._METRICS", {"mig": mig})
    said = cli(
        "reproduce", name, "--data", *data_for(name), "--seeds", 1, "--out", tmp_path, *flags()
    ).out
    page = (tmp_path / "own" / f"{name}.md").read_text()
    assert all(f"| {row} | 1 |" in page for row in EXPERIMENTS[name].variants(False))
    figures = [file for file in (tmp_path / "own").glob(f"{name}*") if file.suffix != ".md"]
    assert figures and all(str(file) in said for file in figures)
    assert ("| 2 | clear |" in page) == (name == "clear-unseen")


def test_the_papers_numbers_stand_beside_ours_and_runs_are_shared(tmp_path, cli, monkeypatch):

    monkeypatch.setitem(BUILT_IN, "styled-mnist", (lambda: dataset_from(*bars(90)), ""))
    options = ["--seeds", 1, "--out", tmp_path, "--preset", "paper", *flags()]
    first = cli("reproduce", "clear-ablation", *options)
    runs = pandas.read_csv(tmp_path / "styled-mnist" / "runs.csv")
    assert (
        f"| CLEAR | 1 | {runs['gmig'][0]:.3f} (0.305) | {runs['elbo'][0]:.1f} (-54.2) |"
        in first.out
    )
    assert first.err.index("Expected cost: about") < first.err.index("(1 of 5")
    assert "5 already done" in cli("reproduce", "clear-ablation", *options).err


@pytest.mark.parametrize("paper", [False, True])
def test_every_variant_is_a_valid_and_distinct_config(paper):
    for experiment in EXPERIMENTS.values():
        written = experiment.variants(paper).values()
        configs = [config_from(_variant(method)[1]) for method in written]
        assert len(set(written)) == len(configs)
        assert all(
            rows.keys() <= experiment.variants(paper).keys() for rows in experiment.numbers.values()
        )


def test_a_few_of_the_published_numbers():
    assert list(published.TABLES["dsprites"]["SW-VAE(e)"].values()) == [
        0.464,
        0.108,
        0.677,
        0.891,
        0.685,
    ]
    assert published.TABLES["mpi3d-real"]["DSD"]["sap"] == 0.222
    assert "dci" not in published.TABLES["shapes3d"]["DIP-VAE-II"]


def test_swaps_of_photographs_get_a_row_with_their_own_networks(tmp_path, cli, tiny_resnet):
    x = np.random.default_rng(0).integers(256, size=(30, 64, 64, 3), dtype=np.uint8)
    data = saved(tmp_path / "own.npz", x=x, y=np.arange(30) % 2)
    drawing = ["--set", "drawing.steps=2", "--set", f"drawing.perceptual_model={tiny_resnet}"]
    quick = ["--steps", 2, "--set", "classifier.steps=2", *drawing]
    command = "reproduce", "clear-swaps", "--data", data, *quick, "--out", tmp_path
    cli(*command, "--redo", "clear", "--redo", "clear-debiased")
    study = tmp_path / "own"
    assert (study / "photographs" / "clear-swaps-drawn-from-codes-along-content.png").exists()
    assert set(pandas.read_csv(study / "runs.csv")["method"]) > {"clear"}
    runs = [RunFolder(path.parent).load() for path in study.rglob("config.json")]
    sizes = {
        run.config.method.name: (run.data.format.height, run.config.drawing.steps) for run in runs
    }
    assert sizes == {"clear": (32, 2), "ml-vae": (32, 2), "clear-debiased": (64, 2)}


def test_an_unknown_experiment(cli, tmp_path):
    assert "Did you mean 'sw-gamma'" in cli("reproduce", "sw-gama", "--out", tmp_path, status=2).err
    assert all(name in cli("list", "experiments").out for name in EXPERIMENTS)
