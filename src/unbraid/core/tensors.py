"""Files of tensors, which hold no code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.files import write_bytes


@contextmanager
def damaged(path: Path) -> Iterator[None]:
    """Turns any failure to read one of our own files into a message that names it."""
    try:
        yield
    except (UnbraidError, MemoryError):
        raise
    except Exception as error:
        state = "damaged" if path.exists() else "missing"
        raise UnbraidError(f"{path} is {state}. Restore it from a copy, or train again.") from error


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    packed = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed, notes))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with damaged(path), safetensors.safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
