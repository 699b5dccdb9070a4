"""A method in a file of the user's, and the mistakes that its author may make."""

import json
from pathlib import Path

import pandas
import pytest
from made_up import QUICK, bars, flags, saved

import unbraid
from unbraid.methods import Needs, SplitAutoencoder, autoencode, importing, registry, require

RIVAL = """
from rival_helpers import WEIGHT
from unbraid.losses import soft_nearest_neighbour
from unbraid.methods import Needs, SplitAutoencoder, Term, autoencode

class Rival(SplitAutoencoder):
    name = "file-rival"
    needs = Needs.LABELS
    weight: float = WEIGHT

    def loss(self, model, step):
        vae = autoencode(model, step.batch.x, self.reconstruction)
        snn = soft_nearest_neighbour(vae.code[:, : self.content], step.batch.labels)
        return vae.terms() | {"snn": Term(snn, self.weight)}
"""
X, Y, _ = bars(30)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_descendants", lambda _: [])  # as in a new process
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "rival.py").write_text(RIVAL)
    (tmp_path / "mine" / "rival_helpers.py").write_text("WEIGHT = 7.0")
    saved("a.npz", x=X, y=Y)
    with registry.registered([]):
        yield
    importing.SOURCES.clear()


def test_a_run_of_a_file_opens_only_when_the_user_imports_that_file(cli):
    cli("train", "a.npz", "--method", "mine/rival.py:Rival", "--out", "run", *flags())
    assert json.loads(Path("run/config.json").read_text())["method"]["weight"] == 7
    del registry.METHODS["file-rival"]
    assert "unbraid --import FILE.py" in cli("evaluate", "run", status=2).err
    assert "accuracy" in cli("--import", "mine/rival.py", "evaluate", "run").out


@pytest.mark.real_workers
def test_a_studys_workers_import_the_file(cli):
    command = ["compare", "a.npz", "--methods", "mine/rival.py:Rival:weight=2", "--seeds", 1]
    cli(*command, "--out", "study", *flags())
    assert pandas.read_csv("study/runs.csv")["method"].tolist() == ["file-rival:weight=2"]
    assert not any("rival.py" in file.read_text() for file in Path("study").rglob("*.json"))
    Path("mine/rival.py").write_text(RIVAL.replace("self.weight", "self.weight * 2"))
    assert "its code has changed" in cli(*command, "--out", "study", *flags()).err


@pytest.mark.parametrize(
    ("method", "old", "new", "words"),
    [
        ("rivals.py:Rival", "", "", "There is no file rivals.py"),
        ("mine/rival.py:Rivals", "", "", "Did you mean 'Rival'"),
        ("mine/rival.py", "", "", "Write mine/rival.py:ClassName"),
        ("mine/rival.py:Rival", "class Rival", "class Rival Rival", "(rival.py, line 6)"),
        ("mine/rival.py:Rival", ".LABELS", ".LABEL", "line 8. AttributeError"),
        ("mine/rival.py:Rival", "needs =", "need =", "line 6. Rival has `need = Needs.LABELS`"),
        ("mine/rival.py:Rival", "needs =", "needs: Needs =", "with no annotation"),
        ("mine/rival.py:Rival", "Needs.LABELS", '"labels"', "one of Needs.NOTHING, Needs.LABELS"),
        ("mine/rival.py:Rival", "needs = Needs.LABELS", "", "Add `needs = Needs.LABELS`"),
        ("mine/rival.py:Rival", 'name = "file-rival"', "", "a name of its own"),
        ("mine/rival.py:Rival", "file-rival", "clear", "'clear' is taken"),
    ],
)
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_mistake_is_named(method, old, new, words, cli):
    Path("mine/rival.py").write_text(RIVAL.replace(old, new))
    assert words in cli("train", "a.npz", "--method", method, "--out", "r", *flags(), status=2).err


def test_only_a_read_of_absent_supervision_is_blamed_on_needs():
    class Faulty(SplitAutoencoder):
        name = "faulty"
        needs = Needs.LABELS
        field: str = "labels"

        def loss(self, model, step):
            require(getattr(step.batch, self.field))
            return autoencode(model, step.batch.x).terms()

    with pytest.raises(TypeError, match="missing 1 required"):
        unbraid.Disentangler(Faulty(), settings=QUICK).fit(X, Y)
    with pytest.raises(unbraid.UnbraidError, match="batch.changes.*needs = Needs.PAIRS"):
        unbraid.Disentangler(Faulty(field="changes"), settings=QUICK).fit(X, Y)


def test_a_method_and_its_variant_in_another_file_meet(cli):
    child = (
        "from rival import Rival\nclass Child(Rival):\n    name = 'child'\n    weight: float = 1"
    )
    Path("mine/child.py").write_text(child)
    methods = ["mine/rival.py:Rival", "mine/child.py:Child"]
    runs = unbraid.compare(X, Y, methods=methods, seeds=1, settings=QUICK)
    assert runs["method"].tolist() == ["file-rival", "child"] and runs["error"].isna().all()


def test_the_estimator_takes_a_file_and_registers_nothing():
    model = unbraid.Disentangler("mine/rival.py:Rival", settings=QUICK).fit(X, Y)
    assert model.run_.config.method.weight == 7 and "file-rival" not in registry.METHODS


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("def loss(self, model, step): return step.batch.x.sum()", "Rival.loss must return a dict"),
        ("def loss(self, model, step): return {'a': step.batch.x.sum()}", "must return a dict"),
        ("def loss(self, model, step): return {'a': Term(step.batch.x)}", "tensor of one number"),
        ("def phases(self): return (Phase(self.loss, ('spi',)),)", "from 'encoder', 'decoder'"),
        ("def phases(self): return (Phase(self.loss, ('encoder')),)", "with a comma"),
        ("def recipe(self, situation): return {}", "`@classmethod`"),
    ],
)
def test_a_mistake_in_a_hook_is_named(cli, line, message):
    Path("mine/rival.py").write_text(f"from unbraid.methods import Phase{RIVAL}    {line}")
    command = ["train", "a.npz", "--method", "mine/rival.py:Rival", "--out", "run", *flags()]
    assert message in cli(*command, status=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("def phase(self): ...", "Did you mean `phases`?"),
        ("def phases(self): return Phase(self.loss), Phase(self.loss)", "name no networks"),
        ("fallback: ClassVar[Needs] = Needs.PAIRS", "Training file-rival"),
    ],
)
def test_a_doubtful_hook_still_trains(cli, line, message):
    imports = "from typing import ClassVar\nfrom unbraid.methods import Phase"
    Path("mine/rival.py").write_text(f"{imports}{RIVAL}    {line}")
    command = ["train", "a.npz", "--method", "mine/rival.py:Rival", "--out", "run", *flags()]
    assert message in cli(*command).err
