"""Where training runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from unbraid.core.cores import usable_cores
from unbraid.core.errors import UnbraidError

_MOST_THREADS = 8  # these networks are too small to keep more busy


def pick_device(name: str) -> torch.device:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present = ["cuda", *(f"cuda:{n}" for n in range(torch.cuda.device_count())), *present]
    if name not in ("auto", *present):
        raise UnbraidError(
            f"There is no device {name!r} here. Choose from auto, {', '.join(present)}."
        )
    return torch.device(present[0] if name == "auto" else name)


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(asked) if asked.isdigit() and int(asked) else _MOST_THREADS)


@contextmanager
def cpu_setup(threads: int | None) -> Iterator[None]:
    """Sets the thread count, and rounds denormal numbers to 0: they are very slow to compute."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or default_threads())
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
