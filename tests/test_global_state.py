"""Fitting leaves the caller's process as it was."""

import csv
import ctypes
import os
import sys

import pytest
import torch
from made_up import QUICK, bars, patients

import unbraid
from unbraid.methods import BetaVae
from unbraid.methods.registry import METHODS


def state():
    return {
        "flushes denormals": (torch.tensor(1e-40) * 1).item() == 0,
        "threads": torch.get_num_threads(),
        "generator": torch.get_rng_state().tolist(),
        "methods": dict(METHODS),
        "field limit": csv.field_size_limit(),
        "environment": dict(os.environ),
        "path": list(sys.path),
    }


@pytest.mark.parametrize("flush", [False, True])
def test_fitting_changes_no_global_state(flush, tmp_path, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    patients().to_csv(tmp_path / "a.csv")
    model = unbraid.Disentangler(settings=QUICK | {"training.threads": 2})
    model.fit(tmp_path / "a.csv")  # whatever is imported late
    torch.set_flush_denormal(flush)
    monkeypatch.setattr(ctypes, "CDLL", lambda *_: pytest.fail("malloc was retuned"))
    before = state()
    model.fit(tmp_path / "a.csv")
    assert state() == before


def test_a_method_object_is_used_and_reopened_without_being_registered(tmp_path):
    class Unlisted(BetaVae):
        name = "unlisted"

    x = bars(30)[0]
    model = unbraid.Disentangler(Unlisted(beta=2), settings=QUICK).fit(x)
    model.save(tmp_path / "run")
    assert "unlisted" not in METHODS
    loaded = unbraid.load(tmp_path / "run")
    assert type(loaded.method) is Unlisted and (loaded.transform(x) == model.transform(x)).all()
