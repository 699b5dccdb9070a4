import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet
import pytest
from made_up import QUICK, bars, class_folders, dots, flags, saved, write_pictures
from PIL import Image

import unbraid
from unbraid.cli import main, training
from unbraid.methods.built_in import BUILT_IN_METHODS as METHODS

CLASSES = ("<img src=x onerror=alert(1)>", "=1+1", "_$\\alpha$ 猫")
FACTOR_SCORES = {
    *("mig", "sap", "sap_continuous", "irs", "modularity", "factor_vae", "beta_vae"),
    *("dci", "dci_completeness", "dci_informativeness", "info_m", "info_e", "info_c"),
}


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


@pytest.fixture(scope="module")
def factor_place(tmp_path_factory):
    root, (x, factors) = tmp_path_factory.mktemp("factors"), dots()
    train_once(saved(root / "dots.npz", x=x, factors=factors), "--out", root / "run", *flags())
    return root


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_help_imports_nothing_heavy():
    program = "import sys, unbraid.cli; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_the_demo_never_replaces_an_earlier_one(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    short = {"data.held_out": 0.02, "data.max_train": 200, "drawing.steps": 3}
    monkeypatch.setattr(training, "_DEMO", training._DEMO | QUICK | short)
    (tmp_path / "runs" / "demo").mkdir(parents=True)
    assert "demo-2" in cli("demo").out
    assert '"title":"style"' in (tmp_path / "runs" / "demo-2" / "report.html").read_text()
    monkeypatch.setattr(training, "_DEMO", {"method.name": "clear"})  # as after an upgrade
    assert "already finished" in cli("demo", "--resume").err


def test_evaluate_in_a_new_process_from_the_path_alone(place, tmp_path):
    moved = shutil.copytree(place / "run", tmp_path / "moved")
    scores = json.loads(
        subprocess.check_output([sys.executable, "-m", "unbraid", "evaluate", moved, "--json"])
    )
    assert scores == pytest.approx(json.loads((moved / "metrics.json").read_text()))
    assert set(scores) == {
        "accuracy",
        "balanced_accuracy",
        "macro_aupr",
        "roc_auc",
        "calibration_error",
        "gmig",
        "elbo",
        "reconstruction",
        "kl",
        "style_leakage",
    }


def test_predict(cli, place, tmp_path):
    cli("predict", place / "run", place / "pictures", "--out", tmp_path / "p.csv")
    header, *rows = rows_of(tmp_path / "p.csv")
    assert header == ["id", "prediction", *(f"p_{name}" for name in CLASSES)]
    names = sorted(
        path.relative_to(place / "pictures").as_posix() for path in place.glob("pictures/*/*")
    )
    assert [row[0] for row in rows] == [f"'{name}" if name[0] == "=" else name for name in names]
    assert np.mean([row[0].startswith(row[1]) for row in rows]) > 0.9
    expected = unbraid.load(place / "run").predict_proba(place / "pictures")
    np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected, atol=1e-6)


def test_predict_one_picture_of_another_size_and_a_broken_one(cli, place, tmp_path):
    root = write_pictures(tmp_path / "new", ["a.jpg"], np.zeros((1, 37, 53, 3), np.uint8))
    cli("predict", place / "run", root / "a.jpg", "--out", tmp_path / "p.csv")
    (root / "b.png").touch()
    assert "b.png" in cli("predict", place / "run", root, "--out", tmp_path / "p.csv", status=2).err
    cli("predict", place / "run", root, "--out", tmp_path / "q.csv", "--skip-unreadable")
    assert rows_of(tmp_path / "q.csv") == rows_of(tmp_path / "p.csv")


@pytest.mark.parametrize("command", [["swap"], ["interpolate", "--along", "style"]])
def test_drawing_can_skip_a_broken_picture_as_its_error_advises(cli, place, tmp_path, command):
    root = write_pictures(tmp_path / "new", ["a.png"], np.zeros((1, 12, 12), np.uint8))
    given = [*command, place / "run", root, root, "--out"]
    cli(*given, tmp_path / "a.png")
    (root / "b.png").touch()
    assert "--skip-unreadable" in cli(*given, tmp_path / "b.png", status=2).err
    cli(*given, tmp_path / "b.png", "--skip-unreadable")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()


def test_classes_are_matched_by_name(cli, place, tmp_path):
    root = shutil.copytree(place / "pictures", tmp_path / "new")
    (root / CLASSES[0]).rename(root / "zebra")
    outcome = cli("evaluate", place / "run", root, "--json")
    assert "'zebra'" in outcome.err
    assert json.loads(outcome.out)["accuracy"] > 0.9


def test_encode_gives_one_code_in_every_form(cli, place, tmp_path):
    for suffix in ("npz", "csv", "parquet"):
        cli("encode", place / "run", place / "pictures", "--out", tmp_path / f"c.{suffix}")
    with np.load(tmp_path / "c.npz") as arrays:
        assert set(arrays) == {"id", "code", "content", "style", "y"}
        code = arrays["code"]
    np.testing.assert_array_equal(
        np.array([row[1:-1] for row in rows_of(tmp_path / "c.csv")[1:]], np.float32), code
    )
    np.testing.assert_array_equal(
        pyarrow.parquet.read_table(tmp_path / "c.parquet")["style_0"], code[:, 16]
    )
    assert "For labels without factors" in cli("score", tmp_path / "c.npz", status=2).err


def test_swap_and_interpolate_draw_grids(cli, place, tmp_path):
    two, three = (
        saved(tmp_path / "a.npz", x=bars(2)[0]),
        saved(tmp_path / "b.npz", x=bars(3, seed=1)[0]),
    )
    cli("swap", place / "run", two, three, "--out", tmp_path / "s.png")
    cli(
        "interpolate",
        place / "run",
        two,
        three,
        "--along",
        "style",
        "--frames",
        4,
        "--out",
        tmp_path / "i.png",
    )
    swaps, paths = (np.asarray(Image.open(tmp_path / name)) for name in ("s.png", "i.png"))
    cell = 12 * 5 + 6
    assert (swaps.shape, paths.shape) == ((3 * cell, 4 * cell, 3), (6 * cell, 6 * cell, 3))
    # The way along style ends at the swap of the same two samples.
    np.testing.assert_allclose(
        paths[:cell, 4 * cell : 5 * cell], swaps[cell : 2 * cell, cell : 2 * cell], atol=1
    )


def test_only_a_runs_own_files_are_ever_replaced(cli, place, tmp_path):
    run = shutil.copytree(place / "run", tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    (tmp_path / "set.toml").write_text('seed = 5\n[method]\nname = "plain"\ncode_size = 3\n')
    command = [
        "train",
        place / "pictures",
        "--config",
        tmp_path / "set.toml",
        "--seed",
        6,
        *flags(),
        "--out",
    ]
    assert "--overwrite" in cli(*command, run, status=2).err
    cli(*command, run, "--overwrite")
    config = unbraid.load(run).run_.config
    assert ((run / "notes.txt").read_text(), config.method.code_size, config.seed) == ("mine", 3, 6)
    (tmp_path / "config.json").write_text("mine")
    assert "'config.json'" in cli(*command, tmp_path, "--overwrite", status=2).err


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict", "a.csv"),
        ("encode", "a.csv"),
        ("encode", "a.npz"),
        ("encode", "a.parquet"),
        ("swap", "a.png"),
        ("swap", "a.jpg"),
        ("audit", "audit.html"),
    ],
)
def test_an_output_replaces_only_an_earlier_output(cli, place, tmp_path, command, name):
    data = place / "pictures"
    given = {"swap": [place / "run", data, data], "audit": [data]}.get(
        command, [place / "run", data]
    )
    arguments = [command, *given, "--out", tmp_path if command == "audit" else tmp_path / name]
    (tmp_path / name).write_text("id,label,site")
    assert "--overwrite" in cli(*arguments, status=2).err
    assert (tmp_path / name).read_text() == "id,label,site"
    cli(*arguments, "--overwrite")
    cli(*arguments)


def test_a_run_remembers_its_columns(cli, place, tmp_path):
    rows = [(path, path.parent.name, "same") for path in sorted(place.glob("pictures/*/*"))]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "Diagnosis", "class"), *rows])
    cli(
        "train",
        tmp_path / "a.csv",
        "--label",
        "Diagnosis",
        "--method",
        "plain",
        "--out",
        tmp_path / "run",
        *flags(),
    )
    assert "the label in 'Diagnosis'" in cli("evaluate", tmp_path / "run", tmp_path / "a.csv").err


def test_encode_then_score_gives_the_factor_scores(cli, factor_place, tmp_path):
    scores = json.loads(cli("evaluate", factor_place / "run", "--json").out)
    assert set(scores) == FACTOR_SCORES | {"elbo", "reconstruction", "kl"}
    cli("encode", factor_place / "run", factor_place / "dots.npz", "--out", tmp_path / "c.npz")
    alone = json.loads(cli("score", tmp_path / "c.npz", "--json").out)
    assert set(alone) == FACTOR_SCORES
    assert alone["sap_continuous"] == pytest.approx(scores["sap_continuous"], abs=1e-3)
    page = (factor_place / "run" / "report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("Reconstructions", "dimensions are in use", "factor 2"))


def test_traverse(cli, place, tmp_path):
    for name in ("t.png", "t.gif"):
        cli("traverse", place / "run", "--out", tmp_path / name)
    assert Image.open(tmp_path / "t.png").width == 9 * 66
    assert Image.open(tmp_path / "t.gif").n_frames > 20


def test_ready_made_pairs(cli, tmp_path):
    x = dots()[0]
    cli(
        "train",
        saved(tmp_path / "a.npz", x1=x[::2], x2=x[1::2], k=np.arange(24) % 2 + 1),
        "--out",
        tmp_path / "run",
        *flags(),
    )
    config = unbraid.load(tmp_path / "run").run_.config
    assert (config.method.name, config.pairs.k) == ("sw-vae", 2)


def test_audit(cli, tmp_path):
    x, y, _ = bars(400, confounded=True)
    assert (
        "strongly confounded"
        in cli("audit", saved(tmp_path / "a.npz", x=x, y=y), "--out", tmp_path / "audit").out
    )
    assert json.loads((tmp_path / "audit" / "audit.json").read_text())["groups"][
        "balanced_accuracy"
    ] == pytest.approx(0.5, abs=0.07)
    assert (tmp_path / "audit" / "audit.html").read_text(encoding="utf-8").count(
        'class="number gap"'
    ) == 3


def test_list(cli):
    listed = cli("list", "methods").out
    assert all(f"{name} (needs" in listed for name in METHODS)
    assert "pair-switching | negative-snn | none" in listed
    assert "the default preset sets method.target=input, method.isf=False" in listed
    assert "mpi3d-real" in cli("list", "datasets").out
    assert "training.steps" in cli("list", "settings").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train styled-mnst --out {new}", "Did you mean 'styled-mnist'"),
        ("train {data} --out {new} --set oops", "KEY=VALUE"),
        ("train {data} --out {new} --label y", "is no table"),
        ("train {data} --out {new} --config {data}/none.toml", "Cannot read"),
        ("train {data} --out {new} --resume --overwrite", "only one"),
        ("evaluate {new}", "not a run"),
        ("predict {run} {data} --out {new}.csv", "no classifier"),
        ("predict {run} {data} --out {new}.txt", "must end in .csv"),
        ("swap {run} {data} {data} --out {new}.png", "Use traverse"),
        ("list method", "Did you mean 'methods'"),
    ],
)
def test_a_mistake_is_one_message(cli, factor_place, tmp_path, command, message):
    paths = {
        "run": factor_place / "run",
        "data": factor_place / "dots.npz",
        "new": tmp_path / "new",
    }
    outcome = cli(*(word.format(**paths) for word in command.split()), status=2)
    assert message in outcome.err.splitlines()[-1]
    assert (outcome.out, list(tmp_path.iterdir())) == ("", [])
