"""A sheet of pictures as one picture."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from unbraid.core.channels import composite
from unbraid.core.files import write_bytes
from unbraid.data.inputs import Rendered
from unbraid.data.sheet import Sheet

TIFF_SUFFIXES = (".tif", ".tiff")
_SIGNATURE = "Drawn by unbraid"
_CELL_SIDE = 56
_GAP = 3
_NOTE_SIZE = (250, 22)
_PAPER, _GIVEN = (255, 255, 255), (232, 133, 31)


def grid(sheet: Sheet, max_side: int = 1024) -> Image.Image:
    """Draws a sheet as one picture. The margins hold the real samples, framed in orange."""
    rows, columns = len(sheet.cells), len(sheet.cells[0])
    size = as_picture(sheet.cells[0][0], max_side).size
    zoom = max(1, round(_CELL_SIDE / max(size)))
    width, height = (side * zoom + 2 * _GAP for side in size)
    down, across = bool(sheet.top), bool(sheet.left)
    whole = (across + columns + bool(sheet.right)) * width, (down + rows) * height
    note = _NOTE_SIZE if sheet.note else (0, 0)
    canvas = Image.new("RGB", (max(whole[0], note[0]), whole[1] + note[1]), _PAPER)

    def place(sample: Rendered, row: int, column: int, frame: tuple[int, int, int]) -> None:
        x, y = column * width, row * height
        canvas.paste(frame, (x, y, x + width, y + height))
        zoomed = size[0] * zoom, size[1] * zoom
        picture = as_picture(sample, max(size)).resize(zoomed, Image.Resampling.NEAREST)
        canvas.paste(picture, (x + _GAP, y + _GAP))

    for row, column in np.ndindex(rows, columns):
        place(sheet.cells[row][column], down + row, across + column, _PAPER)
    for column, sample in enumerate(sheet.top):
        place(sample, 0, across + column, _GIVEN)
    for margin, column in ((sheet.left, 0), (sheet.right, across + columns)):
        for row, sample in enumerate(margin):
            place(sample, down + row, column, _GIVEN)
    if sheet.note:
        ImageDraw.Draw(canvas).text((_GAP, whole[1] + _GAP), sheet.note, "black", font_size=13)
    return canvas


def as_picture(sample: Rendered, max_side: int) -> Image.Image:
    """Turns a sample into a picture. Channels that are neither grey nor RGB make a composite."""
    shown = composite(np.asarray(sample))
    picture = Image.fromarray((255 * shown.transpose(1, 2, 0)).round().clip(0, 255).astype("u1"))
    picture.thumbnail((max_side, max_side))
    return picture


def encoded(picture: Image.Image, suffix: str = ".png") -> bytes:
    """Encodes a picture as a PNG or a JPEG, with a comment that marks it as ours."""
    buffer = io.BytesIO()
    if suffix == ".png":
        notes = PngInfo()
        notes.add_text("comment", _SIGNATURE)
        picture.save(buffer, "PNG", pnginfo=notes)
    else:
        picture.save(buffer, "JPEG", quality=95, comment=_SIGNATURE)
    return buffer.getvalue()


def is_signed(path: Path) -> bool:
    """Tells whether a picture has the comment that marks it as ours, and so may be replaced."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with tifffile.TiffFile(path) as tiff:
            return bool(tiff.pages.first.software == _SIGNATURE)
    with Image.open(path, formats=("PNG", "JPEG", "GIF")) as picture:
        return picture.info.get("comment") in (_SIGNATURE, _SIGNATURE.encode())


def save_hyperstack(sheet: Sheet, path: Path) -> None:
    """Saves the drawn pictures with all their channels, as floats. ImageJ's frames are the rows."""
    values = np.array([[np.asarray(cell) for cell in row] for row in sheet.cells], np.float32)
    about = {"axes": "TZCYX", "mode": "composite"}
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, imagej=True, metadata=about, software=_SIGNATURE)
    write_bytes(path, buffer.getvalue())


def save_animation(frames: Sequence[Image.Image], path: Path) -> None:
    """Saves a GIF that runs forth and back."""
    buffer = io.BytesIO()
    rest = [*frames[1:], *frames[-2:0:-1]]
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=rest, duration=70, loop=0, comment=_SIGNATURE
    )
    write_bytes(path, buffer.getvalue())
