"""Tuning that holds for a whole process, and so is only for the processes that unbraid owns."""

import atexit
import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Tunes a process that unbraid owns. Call it before PyTorch is imported."""
    # Collecting after every 700 objects costs a tenth of the time of importing.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # nor is there anything to gain by collecting at the end
    # By default idle threads spin, which makes training ten times slower on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "300")
    # glibc hands a step's memory back to the system, and the next step must fetch it again.
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)
