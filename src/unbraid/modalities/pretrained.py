"""Frozen pretrained models, by name or from a folder. No pickle is read and no code is run."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from unbraid.core.errors import UnbraidError, log, some_of
from unbraid.core.files import damaged
from unbraid.modalities.settings import Precision

# The mean and the deviation of each channel, for pixels from 0 to 1.
Scaling = tuple[tuple[float, ...], tuple[float, ...]]
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"


def lasting_name(name: str) -> str:
    """Gives a folder's whole path, so that a run finds it from anywhere. Other names stay."""
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() else name


def load_part(kind: str, name: str, **options: Any) -> Any:
    """Loads a part by `kind`, a class of transformers, which finds the files or downloads them."""
    import transformers

    if not Path(name).is_dir():  # with no connection, the hub's client tries again for minutes
        log.info(f"Loading {name}. If it is downloaded and you are offline, set HF_HUB_OFFLINE=1")
    try:
        with _quiet(transformers), _no_conversion(), torch.random.fork_rng(devices=[]):
            load = getattr(transformers, kind).from_pretrained
            return load(name, trust_remote_code=False, **options)
    except ImportError as error:
        raise UnbraidError(
            f"The model {name!r} needs a package that cannot be imported ({first_sentence(error)}"
            "). Install that package, or give --backbone another model."
        ) from error
    except Exception as error:  # the hub's client and the loaders raise many types
        raise UnbraidError(
            f"Cannot load the model {name!r} ({first_sentence(error)}). Give --backbone a name on "
            "the Hugging Face hub, with a connection, or a folder that holds the model as "
            "safetensors."
        ) from error


def first_sentence(error: Exception) -> str:
    """Gives the start of a library's message, which may run to many lines."""
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:200]


def load_frozen(kind: str, name: str) -> Any:
    """Loads the model in float32, ready to give features."""
    options = {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
    model, loaded = load_part(kind, name, **options)
    # transformers fills what a file lacks with random numbers.
    missing = _matrices(model).keys() & set(loaded["missing_keys"])
    if lacking := sorted(key for key in missing if key.endswith(".weight")):
        raise UnbraidError(
            f"The files of {name} lack the weights {some_of(lacking, 2)}. Fetch or save the whole "
            "model again."
        )
    return model.eval().requires_grad_(False)


def uses_bfloat16(precision: Precision) -> bool:
    """Tells whether bfloat16 is asked for and this CPU computes in it. On others it is slower."""
    abilities = torch.cpu.get_capabilities()
    return precision == "bfloat16" and any(map(abilities.get, ("avx512_bf16", "amx_bf16")))


def stated_in(name: str, file: str) -> dict[str, Any]:
    """Reads what one of the model's JSON files states: nothing, where it has no such file."""
    from transformers.utils import cached_file

    try:
        path = cached_file(name, file)
    except OSError:
        return {}
    with damaged(Path(str(path))):
        stated = json.loads(Path(str(path)).read_bytes())
        return {key: value for key, value in stated.items() if value is not None}


def _matrices(model: nn.Module) -> dict[str, torch.Tensor]:
    """Gives every matrix but the pooler's, which is often missing and never used here."""
    return {name: w for name, w in model.named_parameters() if w.ndim > 1 and "pooler" not in name}


def digest_of(model: nn.Module) -> str:
    """Hashes the start of every matrix that we use, which any further training changes."""
    starts = sorted(w.flatten()[:64].cpu().numpy().tobytes() for w in _matrices(model).values())
    return hashlib.sha256(b"".join(starts)).hexdigest()[:16]


def by_place(layer: torch.Tensor, turns: bool) -> torch.Tensor:
    """Gives (B, places, channels). Of square pictures, a map's shape shows its layout."""
    if layer.ndim == 4 and turns and layer.shape[1] == layer.shape[2] != layer.shape[3]:
        return layer.flatten(1, 2)
    return layer.flatten(2).mT if layer.ndim == 4 else layer


def scale_of(outputs: torch.Tensor) -> dict[str, tuple[float, ...]]:
    """Gives the `centre` and `spread` that standardise a model's (N, width) outputs."""
    spread, centre = torch.std_mean(outputs, 0)
    return {"centre": tuple(centre.tolist()), "spread": tuple((spread + 1e-4).tolist())}


def require_same(name: str, found: str, expected: str) -> None:
    """Refuses a model whose digest is not the one that the run recorded."""
    if found != expected:
        raise UnbraidError(
            f"The weights of {name} have changed since this run was trained. Restore the earlier "
            "ones, or train again."
        )


@contextmanager
def _no_conversion() -> Iterator[None]:
    """Keeps transformers from asking a hub service to publish safetensors that a model lacks."""
    before = os.environ.get(_NO_CONVERSION)
    os.environ[_NO_CONVERSION] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(_NO_CONVERSION, None)
        else:
            os.environ[_NO_CONVERSION] = before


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
