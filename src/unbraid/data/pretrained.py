"""Frozen pretrained models, by name or from a folder. No pickle is read and no code is run."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from unbraid.core.errors import UnbraidError, log
from unbraid.core.extras import optional


def lasting_name(name: str) -> str:
    """A folder's whole path, so that a run finds it from anywhere."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


def load_part(kind: str, name: str, **options: Any) -> Any:
    """`kind` names a class of transformers. A copy on disk is used without asking the hub."""
    transformers = optional("transformers", "text", "Text, or a backbone,")
    load = getattr(transformers, kind).from_pretrained
    try:
        with _quiet(transformers), torch.random.fork_rng(devices=[]):
            with suppress(OSError):
                return load(name, local_files_only=True, trust_remote_code=False, **options)
            if name.startswith((".", "/")) or Path(name).exists():
                return load(name, local_files_only=True, trust_remote_code=False, **options)
            log.info(f"Downloading {name}")
            return load(name, trust_remote_code=False, **options)
    except Exception as error:  # the hub's client and the loaders raise many types
        reason = str(error).strip().partition("\n")[0][:200]
        raise UnbraidError(
            f"Cannot load the model {name!r} ({reason}). Give --backbone a name on the Hugging "
            "Face hub, with a connection, or a folder that holds the model as safetensors."
        ) from error


def load_frozen(kind: str, name: str) -> Any:
    model = load_part(kind, name, use_safetensors=True, dtype=torch.float32)
    return model.eval().requires_grad_(False)


def preprocessing_of(name: str) -> dict[str, Any]:
    """The scaling that the model's makers state. Their processors would need torchvision."""
    from transformers.utils import cached_file

    for local in (True, False):
        with suppress(OSError, ValueError, TypeError):
            path = cached_file(name, "preprocessor_config.json", local_files_only=local)
            stated = json.loads(Path(str(path)).read_bytes())
            return {key: value for key, value in stated.items() if value is not None}
    log.info(f"{name} states no preprocessing, so ImageNet's is used")
    return {}


def digest_of(model: nn.Module) -> str:
    """Of the start of every matrix that we use, which any further training changes."""
    starts = sorted(
        weight.flatten()[:64].cpu().numpy().tobytes()
        for name, weight in model.named_parameters()
        if weight.ndim > 1 and "pooler" not in name  # often missing, and then drawn at random
    )
    return hashlib.sha256(b"".join(starts)).hexdigest()[:16]


def scale_of(outputs: torch.Tensor) -> dict[str, tuple[float, ...]]:
    """The `centre` and `spread` that standardise a model's (N, width) outputs."""
    spread, centre = torch.std_mean(outputs, 0)
    return {"centre": tuple(centre.tolist()), "spread": tuple((spread + 1e-4).tolist())}


def require_same(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise UnbraidError(
            f"The weights of {name} have changed since this run was trained. Restore the earlier "
            "ones, or train again."
        )


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
