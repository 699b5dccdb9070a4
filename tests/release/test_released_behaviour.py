"""Release cb680fb wrote tests/fixtures/cb680fb. Never write those files again."""

import json
import shutil

import numpy as np
import pytest
from made_up import flags
from release import observed

import unbraid

PINS = observed.FIXTURES / "cb680fb"


REMOVED = {"unbraid.methods.Situation", "rewording"}  # each has its step in the changelog


def pinned(name):
    return json.loads((PINS / f"{name}.json").read_text())


@pytest.mark.parametrize(("name", "then"), pinned("commands").items(), ids=pinned("commands"))
def test_a_command_takes_what_it_took(name, then):
    now, count = observed.commands()[name], len(then["arguments"])
    added = now["arguments"][count:] + [now[flag] for flag in now.keys() - then.keys()]
    now["arguments"] = now["arguments"][:count]
    for flag in then.keys() & {"--label", "--style"}:  # given once, they mean what they did
        now[flag]["repeats"] = False
    assert {key: now.get(key) for key in then} == then
    assert not any(part["required"] for part in added)


def test_python_names_take_what_they_took():
    now = observed.python_names()
    for name, then in pinned("python_names").items():
        if name.startswith(tuple(REMOVED)):
            continue
        assert name in now
        if then:
            count, found = len(then["positional"]), now[name]
            rest = found["positional"][count:] + found["keywords"]
            assert found["positional"][:count] == then["positional"], name
            assert set(then["keywords"]) <= set(rest), name
            assert all("=" in added for added in set(rest) - set(then["keywords"])), name


@pytest.mark.parametrize("what", ["methods", "datasets", "experiments"])
def test_built_in_names_stay(what):
    assert set(pinned("names")[what]) <= set(observed.names()[what])


def test_settings_keep_their_keys():
    now = observed.defaults()
    for group, then in pinned("defaults").items():
        assert then.keys() - REMOVED <= now[group].keys(), group


@pytest.mark.parametrize("what", ["job_names", "fingerprints", "splits"])
def test_what_finds_saved_work_again(what):
    assert getattr(observed, what)() == pinned(what)


@pytest.mark.parametrize(("name", "then"), pinned("tables").items(), ids=pinned("tables"))
def test_a_file_is_read_as_it_was(name, then):
    assert observed.table(PINS / "tables" / name) == then


@pytest.mark.parametrize(
    ("name", "data"), [("pictures", "pictures"), ("table", "tables/semicolons.csv")]
)
def test_a_stopped_run_resumes_to_the_releases_result(name, data, tmp_path, cli):
    run = shutil.copytree(PINS / f"stopped-{name}", tmp_path / "run")
    assert "from step 4 of 8" in cli("train", PINS / data, "--out", run, "--resume").err
    shares = unbraid.load(run).predict_proba(PINS / data)
    np.testing.assert_allclose(shares, pinned("resumed")[name], atol=2e-3)


def test_a_study_of_a_table_keeps_every_run(tmp_path, cli):
    study = shutil.copytree(PINS / "study", tmp_path / "study")
    before = (study / "runs.csv").read_bytes()
    settings = {"training.steps": 4, "classifier.steps": 4, "network.width": 1}
    options = ["--methods", "plain,beta-tcvae", "--seeds", 1, "--label", "label", *flags(settings)]
    said = cli("compare", PINS / "tables" / "clean.csv", *options, "--out", study).err
    assert "2 already done" in said
    assert "other values of 'method.code_size'" in said  # the release did not match the methods
    assert (study / "runs.csv").read_bytes() == before


def test_a_renamed_setting_is_saved_under_its_first_name(tmp_path, cli):
    data, run = PINS / "tables" / "clean.csv", tmp_path / "run"
    cli("train", data, "--out", run, *flags(), "--set", "data.max_train=9")
    assert json.loads((run / "config.json").read_text())["data"]["most_train"] == 9
    model = unbraid.load(run)
    assert len(model.run_.split.train) == model.settings["data.max_train"] == 9
