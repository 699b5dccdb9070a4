"""The warning that codes and swaps of training samples carry their labels."""

import warnings

import numpy as np
import pandas
import pytest
from made_up import QUICK, bars, class_folders, patients, reviews
from release.observed import FIXTURES

from unbraid import Disentangler, load

TABLE, WARNING = patients(), "Some of these samples trained the model"


def warns(work, *arguments):
    with warnings.catch_warnings(record=True, action="always") as said:
        work(*arguments)
    return any(WARNING in str(warning.message) for warning in said)


@pytest.fixture(scope="module")
def model():
    return Disentangler(settings=QUICK).fit(TABLE.drop(columns="label"), TABLE["label"])


def test_rows_of_training_are_told_from_all_others(model):
    train, held = (TABLE.iloc[rows] for rows in model.run_.split)
    assert all(warns(model.transform, train[n : n + 1]) for n in range(10))
    assert warns(model.swap, train[:1], held[:1]) and warns(model.swap, held[:1], train[:1])
    assert not warns(model.encode, held) and not warns(model.swap, held[:2], patients(3, seed=1))
    assert not warns(model.predict, train)


def test_the_commands_know_the_rows_in_another_spelling(model, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    model.save("run")
    for name, rows in zip(("train", "held"), model.run_.split, strict=True):
        TABLE.iloc[rows[:3], ::-1].to_csv(f"{name}.csv", sep=";", decimal=",")
    for line in (
        "encode run {} --out codes.npz",
        "evaluate run {}",
        "swap run {} held.csv --out rows.csv",
        "interpolate run {} held.csv --along style --out rows.csv",
    ):
        assert WARNING in cli(*line.format("train.csv").split()).err
        assert WARNING not in cli(*line.format("held.csv").split()).err


@pytest.mark.parametrize("kind", ["arrays", "files", "texts"])
def test_codes_of_other_kinds(kind, tmp_path, tiny_bart):
    x, y, _ = reviews(30) if kind == "texts" else bars(30)
    if kind == "files":
        x = sorted(class_folders(tmp_path, count=30).glob("*/*"), key=lambda path: path.name)
    backbone = tiny_bart if kind == "texts" else None
    model = Disentangler("plain", backbone=backbone, settings=QUICK).fit(x, y)
    train, held = ([x[row] for row in rows] for rows in model.run_.split)
    assert warns(model.encode, train[:1]) and not warns(model.encode, held)


def test_an_encoder_that_saw_no_label_has_learned_none():
    model = Disentangler("beta-vae", settings=QUICK).fit(TABLE[["marker", "cost"]], TABLE["label"])
    assert not warns(model.encode, TABLE)


def test_a_run_without_the_record_says_that_it_cannot_tell():
    model = load(FIXTURES / "format-1" / "clear")
    with pytest.warns(match="no record of its training samples"):
        model.encode(FIXTURES / "format-1" / "clear.npz")


def test_the_harmonised_training_table_is_known_as_training_rows(cli, tmp_path):
    def table(seed):
        rng, site = np.random.default_rng(seed), np.arange(120) % 3
        x = pandas.DataFrame(rng.normal(size=(120, 8)) + 2 * site[:, None]).add_prefix("f")
        return x.assign(kind=np.arange(120) // 60, lab=site)

    old, new, moved, run = (tmp_path / name for name in ("old.csv", "new.csv", "moved.csv", "run"))
    table(0).to_csv(old, index=False)
    table(1).to_csv(new, index=False)
    cli("train", old, "--label", "kind", "--site", "lab", "--steps", "2", "--out", run)
    cli("harmonize", run, old, "--out", moved)
    pandas.read_csv(moved)[1:].sort_values("f0").to_csv(moved, index=False)
    for data, trained in ((moved, True), (new, False)):
        for command in (["evaluate"], ["encode", "--overwrite", "--out", tmp_path / "codes.npz"]):
            assert ("trained the model" in cli(command[0], run, data, *command[1:]).err) == trained
