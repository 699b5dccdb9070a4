"""Release cb680fb wrote tests/fixtures/cb680fb. Never write those files again."""

import json
import shutil

import numpy as np
import pytest
from made_up import flags
from release import observed

import unbraid

PINS = observed.FIXTURES / "cb680fb"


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


def test_settings_keep_their_keys_and_defaults():
    now = observed.defaults()
    for group, then in pinned("defaults").items():
        assert then.items() <= now[group].items(), group


@pytest.mark.parametrize("kind", observed.KINDS)
def test_resolved_settings(kind):
    now, then = observed.configs(kind), pinned(f"configs_{kind}")
    if kind in ("backbone", "table", "text"):  # here the default's classifier is now selected
        default = now["clear-debiased, fast, labels"]
        assert default.pop("classifier.select") == ("logistic" if kind == "backbone" else "all")
    else:  # and here the classifiers have instance normalisation, and a larger offset
        for name in ("clear-debiased", "plain-debiased", "plain"):
            settings = now[f"{name}, fast, labels"]
            assert settings.pop("network.instance_norm") == 0.75
            assert settings.pop("method.floor", None) == (None if name == "plain" else 1e-6)
    if kind in ("table", "text"):  # whose clusters are no longer taken for sites
        for case in (case for case in now if "-debiased" in case and case.endswith("labels")):
            assert now[case].pop("method.groups") == "none"
    if kind == "backbone":  # the default then learns to draw its swaps
        assert now["clear-debiased, fast, labels"].pop("drawing.steps") == 1200
    if kind == "text":  # and a method that splits its code then learns to write its swaps
        for name in ("clear", "clear-debiased", "ml-vae", "gvae", "beta-vae"):
            for preset, steps in (("fast", 400), ("paper", 10)):
                assert now[f"{name}, {preset}, labels"].pop("drawing.steps") == steps
    for case in then:
        retuned = retuned_since(kind, case, then[case])
        assert {key: now[case].pop(key, None) for key in retuned} == retuned, case
        assert now[case] == {k: v for k, v in then[case].items() if k not in retuned}, case


def retuned_since(kind, case, then):
    """Today's values of the settings that close the gaps to the papers."""
    name, preset, supervision = case.split(", ")
    pixels, retuned = kind in ("digits", "photographs"), {}
    if preset == "fast" and supervision == "factors" and pixels:
        retuned |= {"training.optimizer": "soap", "training.steps": 3000}
        if then["network.kind"] == "mlp":
            retuned |= {"network.kind": "patches", "network.width": 8}
        if name == "sw-vae":
            retuned |= {"method.sparsity": 6000, "network.frequencies": 4}
    elif preset == "fast" and kind == "digits" and name == "clear":
        retuned = {"training.optimizer": "soap", "training.learning_rate": 0.01}
        retuned |= {"method.beta": 0.1, "method.alpha": 40}
    elif preset == "fast" and kind == "digits" and name in ("ml-vae", "gvae"):
        retuned = {"training.optimizer": "soap", "training.learning_rate": 0.01}
        retuned["training.batch_size"] = 256
    elif case == "beta-vae, fast, labels" and kind == "digits":
        retuned = {"training.optimizer": "soap", "training.learning_rate": 0.01}
    if name.startswith("sw-vae"):
        retuned["method.warm_up"] = 0.05
    return retuned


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


def test_a_renamed_setting_is_one_setting_under_both_names(tmp_path, cli):
    data, study = PINS / "tables" / "clean.csv", tmp_path / "study"
    cli("train", data, "--out", tmp_path / "run", *flags(), "--set", "data.most_train=9")
    model = unbraid.load(tmp_path / "run")
    assert len(model.run_.split.train) == model.settings["data.most_train"] == 9
    cli("train", data, "--out", tmp_path / "run", "--resume", "--set", "data.max_train=9")
    command = ["compare", data, "--methods", "plain", "--seeds", 1, "--out", study, *flags()]
    cli(*command, "--set", "data.most_train=9")
    assert "1 already done" in cli(*command, "--set", "data.max_train=9").err
