"""Running a command and measuring it, for the benchmarks beside this file. It needs Linux."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    """`private` is the peak in GiB without mapped files, which the system drops when it must."""

    wall: float
    cpu: float
    private: float
    resident: float
    said: str


def unbraid(*arguments: object, threads: int | None = 1, **variables: str) -> Measured:
    environment = {key: value for key, value in os.environ.items() if "_NUM_THREADS" not in key}
    environment |= variables | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
    command = [sys.executable, "-m", "unbraid", *map(str, arguments)]
    peak, began = 0, time.monotonic()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen(command, env=environment, stdout=said, stderr=said)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.01)
        wall, (_, process.returncode, used) = time.monotonic() - began, ended
        said.seek(0)
        words = said.read()
    if process.returncode:
        sys.exit(words)
    return Measured(
        wall, used.ru_utime + used.ru_stime, peak / 2**20, used.ru_maxrss / 2**20, words
    )
