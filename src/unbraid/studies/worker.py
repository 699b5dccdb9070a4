"""The process that carries out one job. Its argument is the study, and its input the job."""

import os
import sys
import threading
from pathlib import Path

from unbraid.core.process import tune_process


def _end_with_parent() -> None:
    """Exits once the input closes, as when the study dies: an orphan would keep a core busy."""
    while os.read(0, 1):
        pass
    os._exit(1)


def main() -> None:
    """Reads the job, and writes its run and its result."""
    tune_process()
    line = sys.stdin.buffer.readline()
    from unbraid.studies.jobs import Job, run_job

    threading.Thread(target=_end_with_parent, daemon=True).start()
    run_job(Job.model_validate_json(line), Path(sys.argv[1]))


if __name__ == "__main__":
    main()
