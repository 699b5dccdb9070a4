import csv
import errno
import logging

import pytest
import torch

from unbraid import UnbraidError
from unbraid.core import progress
from unbraid.core.files import atomic, write_csv
from unbraid.core.threads import default_threads
from unbraid.losses.schedules import one_cycle


def test_one_cycle_follows_pytorchs():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], 1.0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.0, 2000, pct_start=0.15)
    for step in range(1999):
        assert one_cycle(step / 2000) == pytest.approx(schedule.get_last_lr()[0], abs=0.005)
        optimiser.step()
        schedule.step()


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(UnbraidError, match="No space left"), atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file", "old")]


def test_formulas_stay_text_and_numbers_stay_as_spelled(tmp_path):
    write_csv(
        tmp_path / "a.csv",
        ["=h"],
        [["=1+1"], ["@x"], ["-2+3"], ["-1"], ["+0.5"], ["007"], [-3], ["+ve"]],
    )
    cells = [row[0] for row in csv.reader((tmp_path / "a.csv").read_text().splitlines())]
    assert cells == ["'=h", "'=1+1", "'@x", "'-2+3", "-1", "+0.5", "007", "-3", "+ve"]


@pytest.mark.parametrize(("cores", "asked", "threads"), [(3, "", 3), (64, "", 8), (64, "12", 12)])
def test_threads_follow_the_usable_cores(monkeypatch, cores, asked, threads):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert default_threads() == threads


@pytest.mark.parametrize(("level", "shown"), [(logging.NOTSET, True), (logging.ERROR, False)])
def test_a_notebook_sees_progress_unless_silenced(level, shown, monkeypatch, capsys, caplog):
    clock = iter([0.0, 20.0])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr("sys.ps1", ">>> ", raising=False)
    with caplog.at_level(level, "unbraid"), progress.progress("Work", 100) as advance:
        advance(50)
    assert ("Work: 50 of 100" in capsys.readouterr().err) == shown


def test_progress_gives_the_time_left(monkeypatch, caplog):
    clock = iter([0.0, 20.0])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with (
        caplog.at_level(logging.INFO, "unbraid"),
        progress.progress("Work", 100, done=20) as advance,
    ):
        advance(20)
    assert caplog.messages == ["Work: 40 of 100, about 60 s left"]
