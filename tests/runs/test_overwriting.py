"""Replacing a run, and sharing its folder, without losing it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up import QUICK, bars, class_folders, flags, patients, saved

from unbraid import Disentangler, UnbraidError, load
from unbraid.runs import network_files
from unbraid.runs import resuming as training_run
from unbraid.runs.folder import RunFolder
from unbraid.runs.resuming import train_into
from unbraid.sources.in_memory import dataset_from
from unbraid.training import loop

X, Y, _ = bars(30)
PLAIN = QUICK | {"method.name": "plain", "training.steps": 3}
OLD, NEW = (dataset_from(X, np.array(list(names))[Y]) for names in ("abc", "xyz"))
NEW_SETTINGS = PLAIN | {"seed": 1}


def seen(path):
    """Enough of a run to show a mix of two."""
    run = RunFolder(path).load()
    shares = run.predict_proba(OLD, "training").tolist()
    return run.data.classes, run.config.seed, run.split.train.tolist(), run.codes.history, shares


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    train_into(RunFolder(root / "old"), OLD, PLAIN)
    train_into(RunFolder(root / "new"), NEW, NEW_SETTINGS)
    return root / "old", root / "new"


def test_a_kill_at_any_moment_leaves_one_whole_run_and_resumes(runs, tmp_path, monkeypatch):
    """A copy of the folder before each change to it is what a kill would leave."""
    run, states = shutil.copytree(runs[0], tmp_path / "run"), []
    (run / "notes.txt").write_text("mine")

    def after_a_copy(change):
        def changed(*arguments, **options):
            states.append(shutil.copytree(run, tmp_path / str(len(states))))
            return change(*arguments, **options)

        return changed

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        for name in ("replace", "rename", "unlink", "rmdir"):
            patch.setattr(os, name, after_a_copy(getattr(os, name)))
        train_into(RunFolder(run), NEW, NEW_SETTINGS, overwrite=True)
    old, new = map(seen, runs)
    found = [seen(state) for state in states]
    turn = found.index(new)
    assert turn > 10 and found == [old] * turn + [new] * (len(found) - turn)
    begun = [RunFolder(state).replacement.holds_run for state in states].index(True)
    for state in states[begun:]:
        train_into(RunFolder(state), NEW, NEW_SETTINGS, resume=True)
        assert seen(state) == new
        assert set(os.listdir(state)) == {"notes.txt", *os.listdir(runs[1])}


def test_a_stopped_replacement_from_the_command_line(runs, tmp_path, monkeypatch, cli):
    run, data = shutil.copytree(runs[0], tmp_path / "run"), saved(tmp_path / "a.npz", x=X, y=Y)
    command = ["train", data, "--out", run, *flags(NEW_SETTINGS), "--overwrite"]

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("unbraid.train.write_report", stop)
        assert "--resume in place of --overwrite" in cli(*command, status=130).err
    assert "earlier run" in cli("evaluate", run).err
    assert seen(run) == seen(runs[0])
    cli(*command, "--resume")
    assert load(run).classes_.tolist() == [0, 1, 2] and (run / "report.html").exists()


def test_a_stop_before_training_resumes_the_new_run_and_a_mistake_leaves_none(
    runs, tmp_path, monkeypatch
):
    folder = RunFolder(shutil.copytree(runs[0], tmp_path / "run"))
    with pytest.raises(UnbraidError, match="no setting"):
        train_into(folder, NEW, {"sed": 1}, overwrite=True)
    assert not folder.replacement.path.exists()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(training_run, "plan_for", lambda *_: 1 / 0)
        train_into(folder, NEW, NEW_SETTINGS, overwrite=True)
    train_into(folder, NEW, NEW_SETTINGS, resume=True)
    assert seen(folder.path) == seen(runs[1])


def test_a_failed_save_keeps_the_earlier_run(runs, tmp_path, monkeypatch):
    run, model = shutil.copytree(runs[0], tmp_path / "run"), load(runs[1])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(network_files, "write_tensors", lambda *_: 1 / 0)
        model.save(run, overwrite=True)
    assert seen(run) == seen(runs[0])
    model.save(run, overwrite=True)
    assert seen(run) == seen(runs[1])


def test_weights_that_were_altered_are_named(runs, tmp_path):
    file = shutil.copytree(runs[0], tmp_path / "run") / "weights.safetensors"
    file.write_bytes(file.read_bytes()[:-8] + bytes(range(8)))
    with pytest.raises(UnbraidError, match="weights.safetensors is damaged"):
        load(file.parent)


def test_a_reader_never_gets_a_mix_of_two_runs(runs, tmp_path, monkeypatch):
    run, read = shutil.copytree(runs[0], tmp_path / "run"), network_files.read_tensors

    def replaced_first(path):
        monkeypatch.setattr(network_files, "read_tensors", read)
        train_into(RunFolder(run), NEW, NEW_SETTINGS, overwrite=True)
        return read(path)

    monkeypatch.setattr(network_files, "read_tensors", replaced_first)
    assert seen(run) == seen(runs[1])


def test_one_folder_has_one_writer(runs, tmp_path, monkeypatch, cli):
    run, data = tmp_path / "run", saved(tmp_path / "a.npz", x=X, y=Y)
    plan, refusals = training_run.plan_for, []

    def others_try(*arguments):
        refusals.append(cli("train", data, "--out", run, "--overwrite", status=2).err)
        with pytest.raises(UnbraidError, match="Another command is writing"):
            load(runs[1]).save(run)
        return plan(*arguments)

    monkeypatch.setattr(training_run, "plan_for", others_try)
    train_into(RunFolder(run), OLD, PLAIN)
    assert "Another command is writing" in refusals[0]
    assert seen(run) == seen(runs[0])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    root, table = tmp_path_factory.mktemp("inputs"), patients(40)
    table.to_csv(root / "in.csv", index=False)
    table.to_json(root / "audit.json", orient="records")
    Disentangler(settings=QUICK).fit(root / "in.csv").save(root / "ward")
    Disentangler(settings=QUICK).fit(class_folders(root / "photos", count=12)).save(root / "run")
    (root / "listed.csv").write_text("path\nphotos/ant/000.png\n")
    (root / "link.csv").symlink_to("in.csv")
    (root / "home" / "medmnist").mkdir(parents=True)
    saved(root / "home" / "medmnist" / "pathmnist.npz", x=X)
    return root


@pytest.mark.parametrize(
    "command",
    [
        "predict ward in.csv --out in.csv",
        "predict ward link.csv --out ward/../in.csv",
        "encode ward in.csv --out link.csv",
        "encode ward in.csv --out ward/held_out.npz",
        "encode run pathmnist --out home/medmnist/pathmnist.npz",
        "swap ward in.csv link.csv --out in.csv",
        "swap run photos photos --out photos/bee/001.png",
        "interpolate run listed.csv listed.csv --along style --out photos/ant/000.png",
        "audit audit.json --out .",
        "train run/held_out.npz --out run",
    ],
)
def test_no_command_writes_over_its_input(inputs, command, cli, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    monkeypatch.chdir(inputs)
    monkeypatch.setenv("UNBRAID_DATA", "home")
    before = contents()
    assert "never written over" in cli(*command.split(), "--overwrite", status=2).err
    assert contents() == before
