"""Samples laid out as one picture. They come in the network's form: (..., C, H, W) from 0 to 1."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from unbraid.core.files import write_bytes

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
_SIGNATURE = "Drawn by unbraid"
_CELL_SIDE = 56
_GAP = 3
_PAPER, _GIVEN = (255, 255, 255), (232, 133, 31)


def grid(
    cells: Tensor,
    left: Tensor | None = None,
    top: Tensor | None = None,
    right: Tensor | None = None,
) -> Image.Image:
    """`cells` is (rows, columns, ...). The margins hold the real samples, framed in orange."""
    rows, columns = cells.shape[:2]
    zoom = max(1, round(_CELL_SIDE / max(cells.shape[-2:])))
    height, width = (side * zoom + 2 * _GAP for side in cells.shape[-2:])
    down, across = int(top is not None), int(left is not None)
    size = (across + columns + (right is not None)) * width, (down + rows) * height
    canvas = Image.new("RGB", size, _PAPER)

    def place(sample: Tensor, row: int, column: int, frame: tuple[int, int, int]) -> None:
        x, y = column * width, row * height
        canvas.paste(frame, (x, y, x + width, y + height))
        canvas.paste(_picture(sample, zoom), (x + _GAP, y + _GAP))

    for row, column in np.ndindex(rows, columns):
        place(cells[row, column], down + row, across + column, _PAPER)
    for column, sample in enumerate(() if top is None else top):
        place(sample, 0, across + column, _GIVEN)
    for margin, column in ((left, 0), (right, across + columns)):
        for row, sample in enumerate(() if margin is None else margin):
            place(sample, down + row, column, _GIVEN)
    return canvas


def _picture(sample: Tensor, zoom: int) -> Image.Image:
    """Three or more channels show their first three as colours, and fewer their first as grey."""
    shown = sample[:3] if len(sample) >= 3 else sample[:1].expand(3, -1, -1)
    pixels = (255 * shown.permute(1, 2, 0)).round().clamp(0, 255).byte().numpy()
    return Image.fromarray(pixels.repeat(zoom, 0).repeat(zoom, 1))


def encoded(picture: Image.Image, suffix: str = ".png") -> bytes:
    buffer = io.BytesIO()
    if suffix == ".png":
        notes = PngInfo()
        notes.add_text("comment", _SIGNATURE)
        picture.save(buffer, "PNG", pnginfo=notes)
    else:
        picture.save(buffer, "JPEG", quality=95, comment=_SIGNATURE)
    return buffer.getvalue()


def is_signed(path: Path) -> bool:
    with Image.open(path, formats=("PNG", "JPEG", "GIF")) as picture:
        return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())


def save_picture(picture: Image.Image, path: Path) -> None:
    write_bytes(path, encoded(picture, path.suffix.lower()))


def save_animation(frames: Sequence[Image.Image], path: Path) -> None:
    """A GIF that runs forth and back."""
    buffer = io.BytesIO()
    rest = [*frames[1:], *frames[-2:0:-1]]
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=rest, duration=70, loop=0, comment=_SIGNATURE
    )
    write_bytes(path, buffer.getvalue())
