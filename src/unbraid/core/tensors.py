"""Files of tensors and arrays, which hold no code."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from unbraid.core.files import damaged, write_bytes


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    """Writes a safetensors file, with the notes and a checksum in its header."""
    packed = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(packed, {**(notes or {}), "crc32": _checksum(packed)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Reads a file's tensors and notes, and checks its checksum."""
    with damaged(path), safetensors.safe_open(path, "pt") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
        notes = file.metadata() or {}
        if "crc32" in notes and notes["crc32"] != _checksum(tensors):
            raise ValueError("its checksum is wrong")
        return tensors, notes


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    """Gives the tensors' CRC-32, since safetensors itself notices only a file that is cut short."""
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return f"{value:08x}"
