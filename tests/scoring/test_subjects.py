"""Scores and predictions for subjects, from the mean over their samples."""

import json

import numpy as np
import pandas
import pytest
from made_up import write_pictures
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from unbraid.data.table import InputSpec
from unbraid.readers.read_options import ReadOptions
from unbraid.scoring.diagnosis import _linear_score
from unbraid.sources.opening import open_data


def tiles(seed, shift=0.45):
    rng, patient = np.random.default_rng(seed), np.arange(900) % 60
    table = pandas.DataFrame(rng.normal(size=(900, 3)), columns=list("abc"))
    table["a"] += shift * (patient % 2)
    label = np.array(["no", "yes"])[patient % 2]
    return table.assign(
        patient=[f"P{seed}-{n}" for n in patient], label=label, age=patient % 2 * 9 + patient / 9
    )


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("old", 0), ("new", 1)):
        tiles(seed).to_csv(f"{name}.csv", index=False)


def test_classes_are_pooled_as_pandas_and_scikit_learn_do(files, cli):
    said = cli("train", "old.csv", "--subject", "patient", "--ignore", "age", "--out", "run")
    assert "subject_roc_auc" in said.out and "Nothing was learned" not in said.err
    cli("predict", "run", "new.csv", "--out", "each.csv")
    cli("predict", "run", "new.csv", "--per-subject", "--out", "pooled.csv")
    pooled, new = pandas.read_csv("pooled.csv", index_col="subject"), tiles(1)
    means = pandas.read_csv("each.csv")["p_yes"].groupby(new["patient"], sort=False).mean()
    np.testing.assert_allclose(pooled["p_yes"], means, atol=1e-7)
    assert pooled.index.tolist() == means.index.tolist() and (pooled["samples"] == 15).all()
    scores, true = json.loads(cli("evaluate", "run", "new.csv", "--json").out), new["label"][:60]
    assert scores["subject_roc_auc"] == pytest.approx(roc_auc_score(true, means))
    expected = balanced_accuracy_score(true, pooled["prediction"])
    assert scores["subject_balanced_accuracy"] == pytest.approx(expected)
    assert expected > scores["balanced_accuracy"] + 0.1

    new.assign(label=np.roll(new["label"], 1)[np.arange(900) // 60]).to_csv(
        "mixed.csv", index=False
    )
    assert "subject_" not in cli("evaluate", "run", "mixed.csv").out
    for table, message in [
        (new.drop(columns="patient"), "names none"),
        (new.assign(patient=new["patient"].mask(new.index == 7)), "has no subject"),
    ]:
        table.to_csv("bad.csv", index=False)
        said = cli("predict", "run", "bad.csv", "--per-subject", "--out", "no.csv", status=2)
        assert message in said.err


def test_recognising_subjects_does_not_pass_for_sound_labels():
    rng, subjects = np.random.default_rng(0), np.arange(300) % 20
    x, y = rng.normal(size=(20, 40))[subjects] + rng.normal(0, 0.1, (300, 40)), subjects % 2
    assert _linear_score(x, y, np.arange(300)) == 1 and _linear_score(x, y, subjects) is None


def test_numbers_are_pooled_too(files, cli):
    cli(
        "train",
        "old.csv",
        "--subject",
        "patient",
        "--target",
        "age",
        "--ignore",
        "label",
        "--out",
        "run",
    )
    cli("predict", "run", "new.csv", "--per-subject", "--out", "pooled.csv")
    errors = pandas.read_csv("pooled.csv")["prediction"] - tiles(1)["age"][:60]
    scores = json.loads(cli("evaluate", "run", "new.csv", "--json").out)
    assert scores["subject_mae"] == pytest.approx(errors.abs().mean())


def test_a_folder_level_stays_both_site_and_subject_unless_the_subject_is_named_anew(tmp_path):
    write_pictures(tmp_path, ["p/0.png", "p/1.png", "q/2.png", "q/3.png"])
    run = InputSpec("paths", {"style": "folder_1", "subject": "folder_1"}, (), (), ())
    assert open_data(tmp_path, None, False, run).styles.names == ("p", "q")
    assert open_data(tmp_path, ReadOptions(subject="folder_1"), False, run).styles is None
