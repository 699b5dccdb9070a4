import gzip
import hashlib
import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import requests

from unbraid import UnbraidError
from unbraid.datasets.downloads import Download, fetch

GOOD = gzip.compress(b"digits" * 100)
CHECKSUM = f"sha256:{hashlib.sha256(GOOD).hexdigest()}"
archive = io.BytesIO()
np.savez(archive, images=np.zeros(999))
BODIES = {
    "/good": GOOD,
    "/page": b"<!doctype html>Sign in",
    "/half": GOOD[:9],
    "/cut": GOOD[:9],
    "/half-zip": archive.getvalue()[:999],
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = BODIES.get(self.path, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(GOOD if self.path == "/cut" else body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_the_next_mirror_is_tried_and_the_file_is_kept(server):
    assert (
        fetch(Download("set", "a.gz", (f"{server}/page", f"{server}/good"), CHECKSUM)).read_bytes()
        == GOOD
    )
    assert fetch(Download("set", "a.gz", (f"{server}/gone",), "sha256:00")).read_bytes() == GOOD


@pytest.mark.parametrize(
    ("path", "name", "reason"),
    [
        ("/page", "a.gz", "a web page"),
        ("/half", "a.gz", "checksum"),
        ("/cut", "a.gz", "broke off"),
        ("/gone", "a.gz", "404"),
        ("/half-zip", "a.npz", "cut short"),
    ],
)
def test_a_bad_download_is_not_cached(server, data_home, path, name, reason):
    with pytest.raises(UnbraidError, match=reason) as refusal:
        fetch(Download("set", name, (server + path,), CHECKSUM if name == "a.gz" else None))
    assert server + path in str(refusal.value)
    assert str(data_home / "set") in str(refusal.value)
    assert not list((data_home / "set").iterdir())


def test_without_a_network_the_address_and_the_folder_are_named(server, data_home, monkeypatch):
    def unreachable(*_, **__):
        raise requests.ConnectionError("Network is unreachable")

    monkeypatch.setattr(requests.Session, "send", unreachable)
    with pytest.raises(UnbraidError, match="no connection") as refusal:
        fetch(Download("set", "a.gz", (f"{server}/good",), CHECKSUM))
    assert f"{server}/good" in str(refusal.value)
    assert f"{data_home / 'set'} as a.gz" in str(refusal.value)
    assert not list((data_home / "set").iterdir())
