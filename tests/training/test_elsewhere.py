"""Devices and machines that the tests do not run on, as far as they can be simulated."""

import pickle
from types import SimpleNamespace

import pytest
import torch
from numba.core import caching
from torch import nn

from unbraid.codes.frozen import Regressor
from unbraid.core.threads import allowed_cores, default_threads
from unbraid.losses.likelihoods import Columns
from unbraid.metrics import trees
from unbraid.training import devices


def test_no_float64_is_moved_to_apples_gpu(monkeypatch):
    model, moved = nn.ModuleDict({"encoder": nn.Linear(2, 2), "regressor": Regressor(2)}), []
    monkeypatch.setattr(nn.Module, "to", lambda self, device: moved.append(self))
    with devices.training_on(torch.device("mps"), model):
        assert moved == [model["encoder"]]


def test_a_likelihood_that_was_on_a_gpu_is_pickled_for_the_cpu():
    columns = Columns(3, flagged=[1])
    columns._flagged = SimpleNamespace(cpu=columns._flagged.clone)
    assert pickle.loads(pickle.dumps(columns))._flagged.tolist() == [1]


def test_code_is_compiled_where_no_folder_is_writable(monkeypatch):
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert trees._compiled(lambda x: x + 1)(1) == 2


@pytest.mark.parametrize(
    ("asked", "workers", "threads"), [("1", 1, 1), ("", 32, 8), ("12", 12, 12)]
)
def test_the_cores_that_the_user_allows(monkeypatch, asked, workers, threads):
    monkeypatch.setattr("joblib.cpu_count", lambda: 32)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert (allowed_cores(), default_threads()) == (workers, threads)
