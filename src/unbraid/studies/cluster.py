"""Carrying out jobs on a Ray cluster. The machines share no folder: each run's files come back."""

import logging
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import urlsplit

from unbraid.core.errors import UnbraidError, optional
from unbraid.core.files import write_bytes
from unbraid.core.process import tune_process
from unbraid.runs.folder import RunFolder
from unbraid.runs.locking import claimed
from unbraid.studies.jobs import Job, Result, run_job
from unbraid.studies.pool import saved_result

_KNOCK_SECONDS, _JOIN_SECONDS = 3, 20
_RETRIES = 3  # after a worker or its machine dies
_JOIN = "import ray, sys; ray.init(sys.argv[1], logging_level='ERROR')"


def check_address(address: str) -> None:
    """Refuses a cluster that cannot be joined. Ray would try for minutes, and cannot be stopped."""
    optional("ray", "ray", "--ray")
    try:
        if address != "auto":
            parts = urlsplit(address if "://" in address else f"//{address}")
            if not (parts.hostname and parts.port):
                raise ValueError("it names no host and port")
            socket.create_connection((parts.hostname, parts.port), _KNOCK_SECONDS).close()
        command = [sys.executable, "-P", "-c", _JOIN, address]
        tried = subprocess.run(command, capture_output=True, text=True, timeout=_JOIN_SECONDS)
        if tried.returncode:
            raise ValueError(tried.stderr.strip().rpartition("\n")[2])
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        reason = "no answer in time" if isinstance(error, subprocess.TimeoutExpired) else error
        raise UnbraidError(
            f"Cannot join a Ray cluster at {address} ({reason}). Give the HOST:PORT that `ray "
            "start --head` printed, or leave --ray out to run here."
        ) from error


def _remotely(written: str) -> tuple[bytes, dict[str, bytes]]:
    """Carries out a job, and gives its result and the files of its run if that finished."""
    tune_process()
    job = Job.model_validate_json(written)
    with tempfile.TemporaryDirectory() as scratch:
        run_job(job, Path(scratch))
        folder = job.folder(Path(scratch))
        files = [file for file in folder.own_files if file.exists() and folder.stage == "finished"]
        return job.result_file(Path(scratch)).read_bytes(), {f.name: f.read_bytes() for f in files}


def _keep(files: dict[str, bytes], folder: RunFolder) -> None:
    """Writes a run's files. The manifest is last, since a run is whole once it has one."""
    with claimed(folder, overwrite=True) if folder.holds_run else nullcontext(folder) as target:
        for file in reversed(target.own_files):
            if file.name in files:
                write_bytes(file, files[file.name])
            else:
                file.unlink(missing_ok=True)


def results_of(jobs: Sequence[Job], study: Path, at_once: int, address: str) -> Iterator[Result]:
    """Yields the jobs' results as they end. If a worker dies, its job restarts on the same seed."""
    ray = optional("ray", "ray", "--ray")
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    try:
        cards = bool(ray.cluster_resources().get("GPU"))
        task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_remotely)
        waiting, busy = list(jobs), dict[object, Job]()
        while waiting or busy:
            while waiting and len(busy) < at_once:
                job = waiting.pop(0)
                on_card = cards and job.settings.get("training.device") != "cpu"
                busy[task.options(num_gpus=int(on_card)).remote(job.model_dump_json())] = job
            (ended,), _ = ray.wait(list(busy))
            job = busy.pop(ended)
            try:
                result, files = ray.get(ended)
            except ray.exceptions.RayError as error:
                yield Result(job=job, error=str(error).strip().rpartition("\n")[2])
                continue
            job.result_file(study).unlink(missing_ok=True)  # or a kill could leave the old scores
            if files:
                _keep(files, job.folder(study))
            write_bytes(job.result_file(study), result)
            yield saved_result(job, study) or Result(job=job, error="Its result cannot be read.")
    finally:
        ray.shutdown()
