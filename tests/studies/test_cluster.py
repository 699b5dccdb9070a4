"""A study on a real Ray instance, bound to loopback and with its usage reporting off."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pandas
import pytest
from made_up import bars, flags, saved

from unbraid import load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are found through /proc")
LOOPBACK_ONLY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    for name, value in LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)
    # With reporting off, Ray still sends one note to say so. This port of ours takes no call.
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "RAY_USAGE_STATS_REPORT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}"
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        yield


@pytest.fixture
def cluster(loopback_only):
    """Its address, and the id of the process group that holds its workers."""
    port = free_port()
    with tempfile.TemporaryDirectory() as home:  # pytest's own paths are too long for a socket
        # Without this file Ray asks the clouds' metadata addresses where it runs, reporting or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        options = f"--port {port} --num-cpus 1 --num-gpus 0 --object-store-memory 80000000"
        command = [
            sys.executable,
            "-m",
            "ray.scripts.scripts",
            "start",
            "--head",
            "--block",
            *options.split(),
        ]
        command += ["--node-ip-address", "127.0.0.1", "--include-dashboard", "false"]
        command += ["--disable-usage-stats", "--temp-dir", home]
        variables = os.environ | {"HOME": home, "PYTHONUNBUFFERED": "1"}
        with subprocess.Popen(
            command, env=variables, stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as head:
            try:
                assert any("Ray runtime started" in line for line in head.stdout)
                yield f"127.0.0.1:{port}", head.pid
            finally:
                head.terminate()
                head.wait(60)


def kill_a_training_worker(session, killed, stop):
    while not stop.wait(0.02):
        for process in Path("/proc").glob("[0-9]*"):
            try:
                ours = os.getsid(int(process.name)) == session
                working = ours and (process / "cmdline").read_bytes().startswith(b"ray::_remotely")
            except OSError:
                continue
            if working:
                time.sleep(0.5)
                os.kill(int(process.name), signal.SIGKILL)
                return killed.append(process.name)
    return None


def test_a_killed_worker_changes_nothing_in_the_table(cluster, tmp_path, cli):
    x, y, _ = bars()
    study = [
        "compare",
        saved(tmp_path / "a.npz", x=x, y=y),
        "--methods",
        "clear",
        "--seeds",
        2,
        *flags(),
        "--steps",
        200,
    ]
    cli(*study, "--out", tmp_path / "here")
    killed, stop = [], threading.Event()
    threading.Thread(
        target=kill_a_training_worker, args=(cluster[1], killed, stop), daemon=True
    ).start()
    try:
        cli(*study, "--ray", cluster[0], "--out", tmp_path / "there")
    finally:
        stop.set()
    here, there = (
        pandas.read_csv(tmp_path / name / "runs.csv").drop(columns="cpu_seconds")
        for name in ("here", "there")
    )
    assert len(killed) == 1
    pandas.testing.assert_frame_equal(here, there)
    assert load(tmp_path / "there" / "runs" / there["run"][0]).evaluate()["elbo"] == pytest.approx(
        there["elbo"][0]
    )


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "ray://127.0.0.1:{port}", "127.0.0.1"])
def test_an_address_that_does_not_answer(tmp_path, cli, address):
    options = [
        "--methods",
        "plain",
        "--out",
        tmp_path / "study",
        "--ray",
        address.format(port=free_port()),
    ]
    assert "Cannot join a Ray cluster at" in cli("compare", "demo-digits", *options, status=2).err
    assert not (tmp_path / "study").exists()
