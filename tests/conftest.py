import os

# Before NumPy and PyTorch load: the tests run in two processes, one thread each.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from typing import NamedTuple

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def data_home(tmp_path, monkeypatch):
    """No test reads or writes the user's own cache."""
    monkeypatch.setenv("UNBRAID_DATA", str(tmp_path / "home"))
    monkeypatch.delenv("UNBRAID_CACHE", raising=False)
    monkeypatch.setattr("unbraid.core.hub.why_unavailable", lambda _: "No test downloads it")
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def in_this_process(request, monkeypatch):
    """A study's tiny runs take less time than starting a process for each."""
    from unbraid.studies.jobs import Job, run_job
    from unbraid.studies.pool import saved_result

    def results_of(jobs, study, at_once):
        for job in jobs:
            run_job(Job.model_validate_json(job.model_dump_json()), study)
            yield saved_result(job, study)

    if not request.node.get_closest_marker("real_workers"):
        monkeypatch.setattr("unbraid.studies.compare.results_of", results_of)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks its exit status."""
    from unbraid.cli import main

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        outcome = Outcome(ended.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture(scope="session")
def tiny_bart(tmp_path_factory):
    """The folder of a small random BART, with a tokenizer that knows the made-up reviews."""
    import tokenizers
    import torch
    import transformers
    from made_up import reviews

    folder, special = tmp_path_factory.mktemp("bart"), ["<s>", "<pad>", "</s>", "<unk>"]
    splitter = tokenizers.ByteLevelBPETokenizer()
    splitter.train_from_iterator(reviews()[0], 400, special_tokens=special, show_progress=False)
    splitter.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    splitter.save(str(folder / "splitter.json"))
    roles = dict(zip(("bos_token", "pad_token", "eos_token", "unk_token"), special, strict=True))
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "splitter.json"), **roles
    )
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = transformers.BartConfig(
        vocab_size=len(tokenizer), d_model=32, max_position_embeddings=40, **sizes
    )
    torch.manual_seed(0)
    transformers.BartForConditionalGeneration(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=16, num_hidden_layers=3, num_attention_heads=2, patch_size=28
    )
    transformers.Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.2, 0.4]}'
    )
    return str(folder)


@pytest.fixture(scope="session")
def tiny_resnet(tmp_path_factory):
    """The folder of a random ResNet-18 that suits `network.width=4`."""
    import torch
    from safetensors.torch import save_file

    from unbraid.networks.resnet import ResNetStages

    folder = tmp_path_factory.mktemp("resnet")
    torch.manual_seed(0)
    save_file(ResNetStages([4, 8, 16]).state_dict(), folder / "model.safetensors")
    return str(folder)
