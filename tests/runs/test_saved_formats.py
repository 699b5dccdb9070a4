"""The folders in tests/fixtures were saved by earlier code. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest

import unbraid
from unbraid.core.settings import flatten
from unbraid.runs import schema
from unbraid.runs.folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"
RUNS = sorted(path.parent for path in FIXTURES.glob("format-*/*/manifest.json"))
LABELLED = FIXTURES / "format-1" / "clear-debiased"


@pytest.mark.parametrize("path", RUNS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_run_opens_whole(path, tmp_path, cli):
    model = unbraid.load(path)
    with np.load(path.with_suffix(".npz")) as then:
        codes = model.encode(then["x"])
        np.testing.assert_allclose(codes.code, then["code"], atol=1e-4)
        np.testing.assert_allclose(model.decode(codes), then["decoded"], rtol=1e-3, atol=1e-3)
        for prior in {"balanced", "training"} & set(then):
            np.testing.assert_allclose(
                model.predict_proba(then["x"], prior), then[prior], atol=1e-4
            )
    copy = shutil.copytree(path, tmp_path / "run")
    cli("report", copy)
    now, before = (json.loads((folder / "metrics.json").read_text()) for folder in (copy, path))
    assert now.keys() >= before.keys()
    assert now["kl"] == pytest.approx(before["kl"], rel=1e-3)


HARMS = [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:40])]


@pytest.mark.parametrize(
    "name", ["manifest.json", "config.json", "data.json", "weights.safetensors"]
)
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_file_is_named(tmp_path, name, harm):
    copy = shutil.copytree(LABELLED, tmp_path / "run")
    harm(copy / name)
    with pytest.raises(unbraid.UnbraidError, match=name):
        unbraid.load(copy)


@pytest.mark.parametrize("name", ["history.json", "split.npz", "held_out.npz", "groups.npz"])
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_file_blocks_only_what_needs_it(tmp_path, name, harm, cli):
    copy, data = shutil.copytree(LABELLED, tmp_path / "run"), LABELLED.with_suffix(".npz")
    harm(copy / name)
    assert name in cli("predict", copy, data, "--out", tmp_path / "p.csv").err
    with np.load(data) as then:
        written = pandas.read_csv(tmp_path / "p.csv").filter(like="p_")
        np.testing.assert_allclose(written, then["balanced"], atol=1e-4)
    cli("encode", copy, data, "--out", tmp_path / "c.csv")
    assert name in cli("report", copy, status=2).err.splitlines()[-1]
    if name == "groups.npz":
        with pytest.raises(unbraid.UnbraidError, match=name):
            unbraid.load(copy).predict(data, prior="training")


def test_a_newer_format_is_named(tmp_path):
    manifest = shutil.copytree(LABELLED, tmp_path / "run") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(unbraid.UnbraidError, match="format version 99.*Upgrade"):
        unbraid.load(manifest.parent)


def test_a_saved_study_carries_on_without_training_again(tmp_path, cli):
    study = shutil.copytree(FIXTURES / "format-1" / "study", tmp_path / "study")
    before = (study / "runs.csv").read_text()
    options = [
        "--methods",
        "plain",
        "--seen-styles",
        "2",
        "--splits",
        "2",
        "--steps",
        "5",
        "--set",
        "network.width=1",
    ]
    assert (
        "2 already done"
        in cli("compare", FIXTURES / "format-1" / "study.npz", *options, "--out", study).err
    )
    assert (study / "runs.csv").read_text() == before


@pytest.mark.parametrize("kind", ["table", "text", "features"])
def test_a_saved_run_of_another_kind_opens_whole(kind, tmp_path, monkeypatch, cli):
    """Their small pretrained models lie beside them, and are named by a relative path."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-1" / "kinds", tmp_path / "kinds"))
    then, model = json.loads(Path(f"{kind}.json").read_text()), unbraid.load(kind)
    x = {"table": pandas.DataFrame, "text": list, "features": np.uint8}[kind](then["x"])
    np.testing.assert_allclose(model.encode(x).code, then["code"], atol=5e-3)
    np.testing.assert_allclose(model.predict_proba(x, "training"), then["shares"], atol=5e-3)
    assert len(model.decode(model.encode(x))) == len(x)
    cli("report", kind)
    assert json.loads(Path(kind, "metrics.json").read_text())["kl"] == pytest.approx(
        then["kl"], rel=1e-2
    )


def saved_names(folder):
    """The keys of each JSON file, and the members of each .npz."""
    names = {
        name: set(flatten(json.loads((folder / name).read_text())))
        for name in ("config.json", "data.json")
    }
    for file in folder.glob("*.npz"):
        with np.load(file) as members:
            names[file.name] = set(members)
    return names


@pytest.mark.parametrize("name", ["table", "text", "features", "../clear-debiased"])
def test_a_run_is_written_with_the_names_of_its_format(name, tmp_path, monkeypatch):
    """A field that is renamed without a line in the schema fails here."""
    monkeypatch.chdir(FIXTURES / "format-1" / "kinds")
    run, folder = RunFolder(name).load(), RunFolder(tmp_path / "run")
    folder.begin(run.config, run.data)
    folder.finish(run)
    now, then = saved_names(folder.path), saved_names(Path(name))
    assert now.keys() == then.keys()
    assert {file: then[file] - now[file] - {"data.rewording"} for file in then} == dict.fromkeys(
        then, set()
    )


def test_migrations_bring_each_file_to_the_newest_version(tmp_path, monkeypatch):
    def reseeded(file, content):
        return content | {"seed": 5} if file == "config.json" else content

    def doubled(file, content):
        if file == "config.json":
            return content | {"seed": 2 * content["seed"]}
        return content | {"train": content["train"][:3]} if file == "split.npz" else content

    monkeypatch.setattr(schema, "MIGRATIONS", [reseeded, doubled])
    model = unbraid.load(LABELLED)
    assert (model.random_state, len(model.run_.split.train)) == (10, 3)
    model.save(tmp_path / "run")
    assert json.loads((tmp_path / "run" / "manifest.json").read_text())["format_version"] == 3
    assert unbraid.load(tmp_path / "run").random_state == 10


def test_adapted_runs_regressors_and_their_harmonisations_open():
    adapted, regressor = (
        unbraid.load(FIXTURES / "format-1" / "sites" / name) for name in ("adapted", "regressor")
    )
    then, sites = np.load(FIXTURES / "format-1" / "sites" / "expected.npz"), np.arange(6) % 3
    found = {
        "shares": adapted.predict_proba(then["x"], sites="west"),
        "ages": regressor.predict(then["rows"]),
    }
    known = adapted.run_.sites.harmonization
    found["combat"] = known.transform(then["x"], sites, {}, "combat", None)
    moved = regressor.run_.sites.harmonization.transform(then["rows"], sites, {}, "default", None)
    errors = (np.abs(part - then["harmonised"]).mean() for part in (moved, then["rows"]))
    assert next(errors) < next(errors) / 4
    for key, values in found.items():
        np.testing.assert_allclose(values, then[key], atol=1e-4)


def test_a_run_of_the_first_release_can_be_adapted(cli, tmp_path):
    data = LABELLED.with_suffix(".npz")
    assert "The new data has" in cli("adapt", LABELLED, data, "--out", tmp_path / "run").out
    with np.load(data) as then:
        np.testing.assert_allclose(
            unbraid.load(tmp_path / "run").encode(then["x"]).code, then["code"], atol=1e-4
        )


def test_a_run_of_format_2_harmonises_as_it_did_and_is_written_with_its_names(cli, tmp_path):
    place = FIXTURES / "format-2" / "sites"
    then, model = np.load(place / "results.npz"), unbraid.load(place / "run")
    np.testing.assert_allclose(
        model.predict_proba(place / "table.csv"), then["prediction"], atol=1e-4
    )
    model.save(run := tmp_path / "run")
    assert saved_names(run)["harmonization.npz"] == saved_names(place / "run")["harmonization.npz"]
    for way in ("default", "combat"):
        cli(
            "harmonize",
            run,
            place / "table.csv",
            "--method",
            way,
            "--out",
            out := tmp_path / f"{way}.csv",
        )
        np.testing.assert_allclose(pandas.read_csv(out).filter(regex=r"\d$"), then[way], atol=1e-8)
