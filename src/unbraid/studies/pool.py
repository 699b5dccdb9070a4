"""Carrying out jobs side by side, each in a process of its own with one thread."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from unbraid.data.dataset import Dataset
from unbraid.studies.jobs import Job, Result, run_job

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def saved_result(job: Job, study: Path) -> Result | None:
    """Reads a job's result. A missing or damaged one gives None, so that the job is done again."""
    try:
        saved = json.loads(job.result_file(study).read_bytes())
        scores, warnings, error = (saved[key] for key in ("scores", "warnings", "error"))
        return Result(job=job, scores=scores, warnings=warnings, error=error)
    except (OSError, ValueError, KeyError, TypeError):
        return None


class _Worker:
    def __init__(self, job: Job, study: Path) -> None:
        self.job, self.study = job, study
        job.result_file(study).unlink(missing_ok=True)
        self.said = tempfile.TemporaryFile()  # noqa: SIM115 - closed in stop()
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "unbraid.studies.worker", str(study)],
            stdin=subprocess.PIPE,
            stdout=self.said,
            stderr=self.said,
            env=os.environ | _ONE_THREAD,
            bufsize=0,
        )
        assert self.process.stdin is not None
        self.process.stdin.write(job.model_dump_json().encode() + b"\n")

    def result(self) -> Result:
        self.said.seek(0)
        said = self.said.read().decode(errors="replace").strip()
        last_words = said.rpartition("\n")[2]
        places = re.findall(r'File "(.+)", line (\d+)', said)
        for file, line in ([p for p in places if p[0] == self.job.source] or places)[-1:]:
            last_words += f" ({Path(file).name}, line {line})"
        error = f"Its process ended with status {self.process.returncode}. {last_words}".strip()
        return saved_result(self.job, self.study) or Result(job=self.job, error=error)

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()
        self.said.close()


def results_of(jobs: Sequence[Job], study: Path, at_once: int) -> Iterator[Result]:
    """Yields the jobs' results as they end. A process that dies gives a failed result, no more."""
    waiting, busy = list(jobs), list[_Worker]()
    try:
        while waiting or busy:
            while waiting and len(busy) < at_once:
                busy.append(_Worker(waiting.pop(0), study))
            time.sleep(0.1)
            for worker in [worker for worker in busy if worker.process.poll() is not None]:
                yield worker.result()
                worker.stop()
                busy.remove(worker)
    finally:
        for worker in busy:
            worker.stop()


def results_here(jobs: Sequence[Job], study: Path, dataset: Dataset) -> Iterator[Result]:
    """Carries out jobs in turn in this process, for data or methods that no other could find."""
    for job in jobs:
        run_job(job, study, dataset)
        yield saved_result(job, study) or Result(job=job, error="Its result cannot be read.")
