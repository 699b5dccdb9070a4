"""Fitting leaves the caller's process as it was."""

import csv
import ctypes
import os
import sys
from functools import partial

import pytest
import torch
from made_up import QUICK, bars, patients

import unbraid
from unbraid.methods import BetaVae
from unbraid.methods.registry import METHODS

KEPT = ("PATH", "HOME", "UNBRAID_DATA", "OMP_NUM_THREADS")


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
    # What that first fit may have changed for good must be seen to change again.
    request.addfinalizer(partial(csv.field_size_limit, csv.field_size_limit(1234)))
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if k in KEPT})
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


def test_of_two_classes_with_one_name_the_one_that_was_fitted_reopens(tmp_path):
    class First(BetaVae):
        name = "twin"

    class Second(BetaVae):
        name = "twin"

    for kind in (First, Second):
        unbraid.Disentangler(kind(), settings=QUICK).fit(bars(30)[0]).save(tmp_path, overwrite=True)
        assert type(unbraid.load(tmp_path).method) is kind
