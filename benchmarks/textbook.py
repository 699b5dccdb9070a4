"""One beta-VAE, the CLEAR paper's network on 28x28 digits, trained by several loops."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing import get_context

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from unbraid.core.process import tune_process
from unbraid.datasets.digits import bundled_digits
from unbraid.networks import published
from unbraid.planning.preparing import make_plan
from unbraid.runs.fitting import fit
from unbraid.sources.in_memory import dataset_from

BATCH, CODE, BETA, RATE = 128, 16, 1 / 8, 5e-4
EPOCH = 30  # steps
DIGITS = np.random.default_rng(0).permutation(bundled_digits()[0])[: EPOCH * BATCH]
PIXELS = torch.from_numpy(DIGITS[:, None] / np.float32(255))
Loop = Callable[[int], object]  # trains for so many epochs


def networks() -> tuple[nn.Module, nn.Module]:
    return published.clear_encoder(1, 28, 2 * CODE), published.clear_decoder(1, 28, CODE)


def textbook(epochs: int, device: str = "cpu") -> None:
    """A DataLoader, the default Adam, and the loss read at every step."""
    encoder, decoder = (network.to(device) for network in networks())
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], RATE)
    loader, losses = DataLoader(TensorDataset(PIXELS), BATCH, shuffle=True), []
    for _ in range(epochs):
        for (x,) in loader:
            x = x.to(device)
            mean, log_var = encoder(x).chunk(2, 1)
            copy = decoder(mean + torch.randn_like(mean) * (log_var / 2).exp()).sigmoid()
            kl = 0.5 * (mean**2 + log_var.exp() - log_var - 1).sum()
            loss = (((copy - x) ** 2).sum() + BETA * kl) / len(x)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())


def ours(epochs: int, device: str = "cpu", **training: object) -> list[dict[str, float]]:
    settings = {
        "method.name": "beta-vae",
        "method.code_size": CODE,
        "method.beta": BETA,
        "method.reconstruction": "squared",
        "network.kind": "clear",
        "data.held_out": 0,
    }
    training |= {
        "steps": epochs * EPOCH,
        "batch_size": BATCH,
        "learning_rate": RATE,
        "device": device,
    }
    training |= {"schedule": "constant", "threads": torch.get_num_threads()}
    settings |= {f"training.{key}": value for key, value in training.items()}
    tune_process()  # as the command does
    return fit(make_plan(dataset_from(DIGITS), settings)).codes.history


def _timed(loop: Loop, epochs: int) -> float:
    torch.set_num_threads(1)
    began = time.perf_counter()
    loop(epochs)
    return (time.perf_counter() - began) / epochs / EPOCH


def seconds_a_step(loops: dict[str, Loop], epochs: int, rounds: int) -> dict[str, np.ndarray]:
    """For each round, with the setting up. Each loop has its own process, and they take turns."""
    with ExitStack() as stack:
        workers = [stack.enter_context(get_context("spawn").Pool(1)) for _ in loops]
        times = [
            [
                worker.apply(_timed, (loop, length))
                for worker, loop in zip(workers, loops.values(), strict=True)
            ]
            for length in [1] + [epochs] * rounds  # the first round warms up
        ]
    return dict(zip(loops, np.array(times[1:]).T, strict=True))


def print_beside_textbook(times: dict[str, np.ndarray]) -> None:
    for name, seconds in times.items():
        ratios = times["textbook"] / seconds
        print(
            f"{name:<28}{1000 * np.median(seconds):7.2f} ms a step, {np.median(ratios):.2f} times "
            f"the textbook's speed ({ratios.min():.2f} to {ratios.max():.2f})"
        )


def multiply_rate(multiply: Callable, matrix: torch.Tensor) -> float:
    """The best of ten, in operations a second."""
    seconds = []
    for _ in range(10):
        began = time.perf_counter()
        multiply(matrix, matrix)
        seconds.append(time.perf_counter() - began)
    return 2 * len(matrix) ** 3 / min(seconds)


def print_beside_products(name: str, achieved: float) -> None:
    matrix = torch.randn(1024, 1024)
    # `torch.mm` uses MKL, which leaves much of an AMD core unused. Convolutions use oneDNN.
    for product, rate in {
        "torch.mm": multiply_rate(torch.mm, matrix),
        "oneDNN's product": multiply_rate(torch.nn.functional.linear, matrix.to_mkldnn()),
    }.items():
        print(
            f"{name}: {achieved / 1e9:.0f} GFLOP/s, {achieved / rate:.0%} of the "
            f"{rate / 1e9:.0f} of {product}"
        )
