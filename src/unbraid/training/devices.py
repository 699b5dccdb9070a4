"""Where training runs."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import joblib
import torch

from unbraid.core.errors import UnbraidError

_MOST_THREADS = 8  # these networks are too small to keep more busy
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def room_on(device: torch.device) -> int:
    """How many bytes of samples may be kept there, ready for the network."""
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 2**30


def default_threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(), int(asked) if asked.isdigit() and int(asked) else _MOST_THREADS)


@cache
def _keep_freed_memory() -> None:
    """glibc hands a step's memory back to the system, and the next step must fetch it again."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)


@contextmanager
def cpu_setup(threads: int | None) -> Iterator[None]:
    """Sets the thread count, and rounds denormal numbers to 0: they are very slow to compute."""
    _keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_num_threads(threads or default_threads())
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
