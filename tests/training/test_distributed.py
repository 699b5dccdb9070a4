"""Two CPU processes on loopback, started by torchrun."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from made_up import QUICK, bars, dots, flags, saved
from torch.optim.optimizer import register_optimizer_step_pre_hook

from unbraid import load
from unbraid.core.processes import joined
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from

# The batch size, and whether the method takes labels. 15 does not divide evenly.
CASES = {
    "clear": (16, True),
    "clear-debiased": (15, True),
    "sw-vae": (16, False),
    "factor-vae": (16, False),
}


def trained(name):
    """The weights, and each step's gradients: Adam alone would hide a wrong scale."""
    (x, factors), (size, labelled), gradients = dots(), CASES[name], []
    data = dataset_from(x, factors[:, 1]) if labelled else dataset_from(x, factors=factors)
    settings = {"method.name": name, "network.kind": "mlp", "training.batch_size": size}
    settings |= {"training.steps": 3, "training.device": "cpu", "training.learning_rate": 1e-4}
    if name == "sw-vae":  # the usual weight would lift the gradients' rounding past the tolerance
        settings["method.sparsity"] = 1

    def note(optimiser, *_):
        gradients.append(torch.cat([p.grad.flatten() for p in optimiser.param_groups[0]["params"]]))

    with register_optimizer_step_pre_hook(note):
        run = fit(make_plan(data, QUICK | {"training.optimizer": "adam"} | settings))
    weights = {key: value for key, value in run.codes.model.state_dict().items() if "coder" in key}
    return weights | {f"gradient {n}": gradient for n, gradient in enumerate(gradients[:3])}


def torchrun(*arguments):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2]
    command += ["--master-addr", "127.0.0.1", "--master-port", port, *arguments]
    variables = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    variables["PYTHONPATH"] = str(Path(__file__).parents[1])
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def by_two(tmp_path_factory):
    torchrun(__file__, folder := tmp_path_factory.mktemp("two"))
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_halves_give_the_update_of_the_whole(by_two, name):
    first, second = (safetensors.torch.load_file(by_two / f"{name}-{rank}") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, trained(name), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("resnet", [False, True])
def test_only_one_process_writes_and_speaks(tmp_path, tiny_resnet, resnet):
    x, y, _ = bars(60, (32, 32) if resnet else (12, 12))
    encoder = {"network.kind": "resnet", "data.backbone": tiny_resnet} if resnet else {}
    done = torchrun(
        "-m",
        "unbraid",
        "train",
        saved(tmp_path / "a.npz", x=x, y=y),
        "--device",
        "cpu",
        "--out",
        tmp_path / "run",
        *flags(QUICK | encoder),
    )
    assert done.stdout.count("Report:") == done.stderr.count("over 2 processes") == 1
    assert load(tmp_path / "run").predict(x).shape == (60,)
    assert not list((tmp_path / "run").glob(".partial*"))


if __name__ == "__main__":
    with joined():
        for case in CASES:
            safetensors.torch.save_file(
                trained(case), Path(sys.argv[1]) / f"{case}-{os.environ['RANK']}"
            )
