"""A kind of data from outside the package: DNA sequences, in FASTA files."""

import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas
import pytest
from made_up import flags

import unbraid
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.inputs import Inputs
from unbraid.modalities import registry
from unbraid.modalities.base import Modality
from unbraid.modalities.format import Format
from unbraid.readers.registry import READERS

BASES = "ACGT"


@dataclass(frozen=True)
class Sequences:
    letters: list[str]

    def __len__(self):
        return len(self.letters)

    def __getitem__(self, rows):
        return [self.letters[row] for row in rows]

    def content(self, row):
        return self.letters[row].encode()


def read_fasta(path, need_labels):
    lines = path.read_text().split()
    labels = Categories.of(header[1:] for header in lines[::2])
    return Dataset(Sequences(lines[1::2]), str(path), labels=labels)


class DnaFormat(Format):
    kind: Literal["dna"] = "dna"
    length: int

    @property
    def shape(self):
        return (4 * self.length,)

    def check(self, samples):
        if any(len(letters) != self.length for letters in samples.letters):
            raise unbraid.UnbraidError(f"Give sequences of {self.length} bases.")

    def inputs(self, samples):
        def take(rows):
            numbers = [list(map(BASES.index, letters)) for letters in samples[rows]]
            return np.eye(4, dtype="f")[numbers].reshape(len(rows), -1)

        return Inputs(take, samples.__getitem__)

    def shown(self, x):
        return ["".join(BASES[n] for n in row) for row in x.reshape(len(x), -1, 4).argmax(2)]


class Dna(Modality):
    kind, format, called, renders = "dna", DnaFormat, "DNA", "text"

    def accepts(self, samples, settings):
        return isinstance(samples, Sequences)

    def fit(self, samples, split, settings, device):
        fitted = DnaFormat(length=len(samples.letters[split.train[0]]))
        return fitted, fitted.inputs(samples)


@pytest.fixture
def genes(tmp_path, monkeypatch):
    """The class is the motif at the start."""
    monkeypatch.setattr(registry, "MODALITIES", [*registry.MODALITIES, f"{__name__}:Dna"])
    monkeypatch.setitem(READERS, ".fasta", read_fasta)
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    records = [(name, name + "".join(rng.choice(list(BASES), 8))) for name in ["TATA", "GCGC"] * 50]
    for name, some in (("all", records), ("two", records[:2]), ("short", [("TATA", "TA")])):
        (tmp_path / f"{name}.fasta").write_text("".join(f">{a}\n{b}\n" for a, b in some))


def test_every_command_serves_a_new_kind(genes, cli, tmp_path):
    cli("train", "all.fasta", "--out", "run", *flags(), "--steps", 150)
    assert json.loads(cli("evaluate", "run", "--json").out)["accuracy"] > 0.9
    cli("predict", "run", "two.fasta", "--out", "p.csv")
    assert pandas.read_csv("p.csv")["prediction"].tolist() == ["TATA", "GCGC"]
    assert "trained the model" in cli("encode", "run", "all.fasta", "--out", "c.npz").err
    cli("swap", "run", "two.fasta", "two.fasta", "--out", "s.csv")
    assert pandas.read_csv("s.csv")["text"].str.fullmatch("[ACGT]{12}").sum() == 4
    assert "No verdict" in cli("audit", "all.fasta", "--out", "audit").out
    assert "TATA" in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "12 bases" in cli("predict", "run", "short.fasta", "--out", "p.csv", status=2).err
    assert "takes DNA" in cli("export", "run", "--out", "m.onnx", status=2).err
    assert unbraid.load("run").transform("two.fasta").shape == (2, 16)


def test_the_estimator_takes_its_container(genes):
    letters = ["AAAA", "AAAC", "GGGT", "GGGG"] * 10
    model = unbraid.Disentangler(steps=100).fit(Sequences(letters), [s[0] for s in letters])
    assert model.predict(Sequences(["AAAC", "GGGG"])).tolist() == ["A", "G"]
