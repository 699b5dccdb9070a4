"""The preprocessing of pictures, for an exported model."""

from typing import Any

import torch
from torch import Tensor, nn

from unbraid.modalities.image.format import PictureFormat


class PixelInput(nn.Module):
    """A module that takes pictures as training's arrays were, or files once decoded and resized."""

    def __init__(self, format_: PictureFormat) -> None:
        super().__init__()
        self.format = format_
        # Resizing is linear, so two small matrices do it exactly, in any runtime.
        for name, matrix in zip(("down", "across"), format_.resizing(), strict=True):
            self.register_buffer(name, matrix)
        self.low, self.high = (torch.from_numpy(end).float() for end in format_.scale())

    def example(self) -> dict[str, Tensor]:
        """Gives inputs to trace the model with, by name."""
        height, width = self.format.source_size
        sizes = {"H": height, "W": width, "C": self.format.channels}
        return {"pictures": torch.zeros(2, *(sizes[axis] for axis in self.format.axes))}

    def described(self) -> dict[str, Any]:
        """Says what each input must be, for the file's metadata."""
        format_, shape = self.format, list(self.example()["pictures"].shape[1:])
        told = f"float32 (N, {', '.join(format_.axes)}) = (N, {', '.join(map(str, shape))})"
        scales = format_.channel_scales or [(format_.low, format_.high)]
        told += ", on the scale " + ", ".join(f"{low:g} to {high:g}" for low, high in scales)
        if format_.file_unit != 1 or format_.channel_scales or format_.stack:
            told += ". Divide a file's 16-bit values by 257, and multiply its floats by 255"
            told += f". Take the {format_.stack} of a stack" * bool(format_.stack)
            told += ". Resize each channel with Pillow's BILINEAR"
        elif format_.from_files:
            mode = "L" if format_.channels == 1 else "RGB"
            told += f". Decode each file as {mode}, upright, and resize it with Pillow's BILINEAR"
        return {"pictures": told}

    def forward(self, x: Tensor) -> Tensor:
        format_ = self.format
        if format_.axes != "CHW":
            x = x[:, None] if format_.axes == "HW" else x.permute(0, 3, 1, 2)
        x = self.get_buffer("down") @ x @ self.get_buffer("across")
        return ((x - self.low) / (self.high - self.low)).clamp(0, 1)
