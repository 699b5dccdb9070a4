"""How many cores a process uses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import joblib

_MAX_THREADS = 8  # these networks are too small to keep more busy


def allowed_cores(otherwise: int | None = None) -> int:
    """Counts the usable cores, up to OMP_NUM_THREADS if that is set, and to `otherwise` if not."""
    asked, usable = os.environ.get("OMP_NUM_THREADS", ""), int(joblib.cpu_count())
    return min(usable, (int(asked) if asked.isdigit() else 0) or otherwise or usable)


def default_threads() -> int:
    """Gives the number of threads that one process uses by default."""
    return allowed_cores(_MAX_THREADS)


@contextmanager
def cpu_setup(threads: int | None) -> Iterator[None]:
    """Sets PyTorch's threads, if it is in use, and rounds denormal numbers to 0: they are slow."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    before = torch.get_num_threads()
    flushed = sys.float_info.min / 2 == 0  # PyTorch cannot be asked
    torch.set_num_threads(threads or default_threads())
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed)
        torch.set_num_threads(before)
