"""Seeding PyTorch's generator from a stream."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from unbraid.core.seeds import stream


def seed_torch(seed: int, purpose: str, step: int = 0, device: str = "cpu") -> None:
    """Seeds PyTorch's generator from the stream of this seed, purpose and step."""
    number = int(stream(seed, purpose, step).integers(2**63))
    # torch.manual_seed also queues work for absent accelerators, which is slow at every step.
    torch.default_generator.manual_seed(number)
    if device != "cpu":
        torch.get_device_module(device).manual_seed(number)


@contextmanager
def torch_stream(seed: int, purpose: str, device: torch.device | None = None) -> Iterator[None]:
    """Seeds PyTorch for the block, and leaves the caller's generator as it was."""
    with torch.random.fork_rng(devices=[device] if device and device.type == "cuda" else []):
        seed_torch(seed, purpose)
        yield
