"""A method from another package in a study: treated alike, and never passed off as current."""

import json
import sys
from typing import ClassVar

import numpy as np
import pytest
from made_up import bars, dots, flags, patients, saved

from unbraid.methods import Autoencoder, Needs, SplitAutoencoder
from unbraid.methods.registry import METHODS
from unbraid.readers.read_options import ReadOptions
from unbraid.studies.planning import Comparison, plan_study

PLUG_IN = """
from unbraid.methods import Autoencoder, Term, autoencode

class SparseVae(Autoencoder):
    name = "sparse-vae"

    def loss(self, model, step):
        vae = autoencode(model, step.batch.x, self.reconstruction)
        return vae.terms() | {"sparsity": Term(vae.code.abs().sum(1).mean(), 0.1)}
"""


class Modest(Autoencoder):
    name = "modest"


class Demanding(Autoencoder):
    name = "demanding"
    tuned: ClassVar = {"reconstruction": "cross-entropy"}
    code_size: int = 6


class Split(SplitAutoencoder):
    name = "split"
    needs = Needs.LABELS


@pytest.fixture
def matched(tmp_path, monkeypatch):
    """What each method takes over from the others."""
    for method in (Modest, Demanding, Split):
        monkeypatch.setitem(METHODS, method.name, method)
    x, factors = dots()
    saved(tmp_path / "both.npz", x=x, y=factors[:, 1], factors=factors)
    saved(tmp_path / "factors.npz", x=x, factors=factors)
    patients().to_csv(tmp_path / "a.csv")

    def of(data, methods):
        comparison = Comparison(
            str(tmp_path / data), ReadOptions(), methods.split(","), {}, seeds=1
        )
        return {job.method: job.matched for job in plan_study(comparison, False)[0]}

    return of


def test_methods_get_one_network_and_likelihood_unless_they_ask(matched):
    network = {"network.kind": "convolutional", "network.width": 16}
    likelihood = {"method.reconstruction": "squared"}
    assert matched("both.npz", "modest,demanding,modest:code_size=3,clear:code_size=4") == {
        "modest": network | likelihood | {"method.code_size": 16},
        "demanding": network,
        "modest:code_size=3": network | likelihood,
        "clear:code_size=4": {},
    }


def test_a_split_code_on_a_table_gets_the_same_parts(matched):
    sizes = {"method.code_size": 32, "method.content_size": 4}
    assert matched("a.csv", "split,clear-debiased") == {"split": sizes, "clear-debiased": {}}


def test_the_factor_methods_stay_as_they_are(matched):
    assert not any(matched("factors.npz", "dsd,beta-vae,modest").values())


def test_a_study_says_what_it_reuses(tmp_path, monkeypatch, cli, request):
    (source := tmp_path / "sparse_vae.py").write_text(PLUG_IN)
    (info := tmp_path / "sparse_vae-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: sparse-vae\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[unbraid.methods]\nsparse-vae = sparse_vae:SparseVae\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("unbraid.studies.tables.write_plots", lambda *_: None)

    def forget():
        METHODS.pop("sparse-vae", None)
        sys.modules.pop("sparse_vae", None)

    request.addfinalizer(forget)
    (x, y, style), study = bars(30), tmp_path / "study"
    data = saved(tmp_path / "a.npz", x=x, y=y, factors=np.c_[y, style])
    command = ["compare", data, "--methods", "sparse-vae,clear", "--seeds", 1, "--out", study]
    command += flags()
    first = cli(*command).out
    config = json.loads(next(study.glob("runs/sparse-vae-*/config.json")).read_text())
    assert (config["network"]["kind"], config["method"]["code_size"]) == ("convolutional", 16)
    differing = [line.split("`")[1] for line in first.splitlines() if line.startswith("- `")]
    assert differing == ["training.learning_rate"]
    again = cli(*command)
    assert "Reusing 1 saved run(s) of sparse-vae" in again.err and again.out == first

    alone = cli(*("sparse-vae" if word == "sparse-vae,clear" else word for word in command))
    assert "other values of 'method.code_size'" in alone.err

    source.write_text(PLUG_IN.replace("0.1", "1000.0"))
    forget()
    stale = cli(*command)
    assert all("its code has changed" in said for said in (stale.err, stale.out))
    assert "Did you mean 'sparse-vae'" in cli(*command, "--redo", "sparse", status=2).err
    before = {file: file.read_bytes() for file in study.glob("runs/*/weights.safetensors")}
    redone = cli(*command, "--redo", "sparse-vae")
    assert "1 already done" in redone.err and "has changed" not in redone.out
    assert [file.parent.name[:6] for file in before if file.read_bytes() != before[file]] == [
        "sparse"
    ]
    assert "has changed" not in cli(*command).err
