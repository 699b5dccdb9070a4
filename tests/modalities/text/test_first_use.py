"""A model that the machine has never seen, from a stand-in for the hub on loopback."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from made_up import QUICK, reviews

from unbraid import UnbraidError
from unbraid.modalities.store import Store, key_of
from unbraid.modalities.text.bart import bart_named
from unbraid.planning.preparing import make_plan
from unbraid.sources.in_memory import dataset_from

TEXTS, Y, _ = reviews()


def first_tokens(name):
    plan = make_plan(dataset_from(TEXTS, Y), QUICK | {"data.backbone": str(name)})
    return plan.format.unscaled(torch.from_numpy(plan.inputs.take(np.arange(1))))[1][0].tolist()


def own_tokens(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXTS[0]).input_ids


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        repository, _, name = self.path.partition("/resolve/")
        file = self.server.root / repository.strip("/") / name.partition("/")[2]
        body = file.read_bytes() if name and file.is_file() else b""
        self.send_response(200 if body else 404)
        if not body:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def first_use(tiny_bart, tmp_path_factory):
    """What a new process made of each model, and the addresses that it asked for."""
    root = tmp_path_factory.mktemp("hub")
    for name in ("whole", "pickled"):
        shutil.copytree(tiny_bart, root / "tiny" / name)
    (root / "tiny/pickled/model.safetensors").rename(root / "tiny/pickled/pytorch_model.bin")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.asked = root, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        variables |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(root / "empty"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "UNBRAID_CACHE": str(root / "cache"),
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, __file__, "tiny/whole", "tiny/pickled"]
        said = subprocess.check_output(command, env=variables, timeout=200)
        server.shutdown()
    return json.loads(said), server.asked


def test_the_first_use_gets_the_whole_tokenizer(first_use, tiny_bart):
    assert first_use[0]["tiny/whole"] == own_tokens(tiny_bart)


def test_a_model_without_safetensors_is_neither_converted_nor_fetched(first_use):
    outcomes, asked = first_use
    assert "as safetensors" in outcomes["tiny/pickled"]
    assert not outcomes["conversions"]
    assert [path for path in asked if path.endswith(".bin")] == []


def test_a_folder_without_its_tokenizer_is_refused(tiny_bart, tmp_path):
    shutil.copytree(tiny_bart, tmp_path / "bart", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UnbraidError, match="tokenizer"):
        first_tokens(tmp_path / "bart")


def test_states_cached_without_regard_to_the_tokenizer_are_not_used(tiny_bart):
    spoilt = np.zeros(2, [("token", "<i4"), ("state", "<f2", 32)]).tobytes()
    store = Store("text", bart_named(tiny_bart).digest, 40, writes=True)  # as cb680fb named it
    store.fetch([key_of(text.encode()) for text in TEXTS], lambda places: [spoilt] * len(places))
    assert first_tokens(tiny_bart) == own_tokens(tiny_bart)


def test_the_same_weights_with_another_tokenizer_share_no_states(tiny_bart, tmp_path):
    other = shutil.copytree(tiny_bart, tmp_path / "bart")
    rules = json.loads((other / "tokenizer.json").read_bytes())
    rules["model"]["merges"] = []
    (other / "tokenizer.json").write_text(json.dumps(rules))
    assert first_tokens(tiny_bart) != first_tokens(other) == own_tokens(other)


if __name__ == "__main__":
    import transformers.modeling_utils

    found = {"conversions": []}
    # Noted and never run, since the converter lives on another host.
    transformers.modeling_utils.auto_conversion = lambda name, **_: found["conversions"].append(
        name
    )
    for model in sys.argv[1:]:
        try:
            found[model] = first_tokens(model)
        except UnbraidError as error:
            found[model] = str(error)
    print(json.dumps(found))
