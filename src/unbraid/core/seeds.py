"""Independent random streams, each a pure function of the seed, a purpose and a step."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # reading and splitting data must not wait for it
    import torch


def stream(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """A generator that no other purpose or step shares."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def seed_torch(seed: int, purpose: str, step: int = 0, device: str = "cpu") -> None:
    """Seeds PyTorch's generator from that stream."""
    import torch

    number = int(stream(seed, purpose, step).integers(2**63))
    if device == "cpu":
        # torch.manual_seed also queues work for absent accelerators, which is slow at every step.
        torch.default_generator.manual_seed(number)
    else:
        torch.manual_seed(number)


@contextmanager
def torch_stream(seed: int, purpose: str, device: "torch.device | None" = None) -> Iterator[None]:
    """Seeds PyTorch for the block, and leaves the caller's generator as it was."""
    import torch

    with torch.random.fork_rng(devices=[device] if device and device.type == "cuda" else []):
        seed_torch(seed, purpose)
        yield


def at_most(rows: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """The rows, or a seeded choice of `count` of them, in their order."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(stream(seed, "subsample").choice(len(rows), count, replace=False))]
