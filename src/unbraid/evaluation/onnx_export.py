"""A run's encoder and classifier as one ONNX file, with the preprocessing inside."""

import io
import json
import logging
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from unbraid._version import __version__
from unbraid.core.errors import UnbraidError
from unbraid.core.extras import optional
from unbraid.core.files import write_bytes
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.table.format import FARTHEST, TableFormat
from unbraid.runs.run import Run

PRODUCER = "unbraid"


class _Pixels(nn.Module):
    """Takes pictures as training's arrays were, or files once they are decoded and resized."""

    def __init__(self, format_: PictureFormat) -> None:
        super().__init__()
        self.format = format_
        # Resizing is linear, so two small matrices do it exactly, in any runtime.
        for name, matrix in zip(("down", "across"), format_.resizing(), strict=True):
            self.register_buffer(name, matrix)

    def example(self) -> dict[str, Tensor]:
        height, width = self.format.source_size
        sizes = {"H": height, "W": width, "C": self.format.channels}
        return {"pictures": torch.zeros(2, *(sizes[axis] for axis in self.format.axes))}

    def described(self) -> dict[str, Any]:
        format_, shape = self.format, list(self.example()["pictures"].shape[1:])
        told = f"float32 (N, {', '.join(format_.axes)}) = (N, {', '.join(map(str, shape))})"
        told += f", on the scale {format_.low:g} to {format_.high:g}"
        if format_.from_files:
            mode = "L" if format_.channels == 1 else "RGB"
            told += f". Decode each file as {mode}, upright, and resize it with Pillow's BILINEAR"
        return {"pictures": told}

    def forward(self, x: Tensor) -> Tensor:
        format_ = self.format
        x = (
            x[:, None]
            if format_.axes == "HW"
            else x
            if format_.axes == "CHW"
            else x.permute(0, 3, 1, 2)
        )
        x = self.get_buffer("down") @ x @ self.get_buffer("across")
        return ((x - format_.low) / (format_.high - format_.low)).clamp(0, 1)


class _Columns(nn.Module):
    def __init__(self, format_: TableFormat) -> None:
        super().__init__()
        self.format = format_
        self.numeric = [column.name for column in format_.columns if not column.levels]

    def example(self) -> dict[str, Tensor]:
        inputs = {
            "numbers": torch.zeros(2, len(self.numeric), dtype=torch.float64),
            "categories": torch.zeros(2, len(self.format.of_levels), dtype=torch.long),
        }
        return {name: values for name, values in inputs.items() if values.numel()}

    def described(self) -> dict[str, Any]:
        told = {
            "numbers": {"as": "float64 in their own units, NaN for a gap", "columns": self.numeric},
            "categories": {
                "as": "int64 places in these lists, -1 for any other value",
                "columns": {column.name: column.levels for column in self.format.of_levels},
            },
        }
        return {name: told[name] for name in self.example()}

    def forward(self, *inputs: Tensor) -> Tensor:
        format_, parts = self.format, []
        if self.numeric:
            places = {name: number for number, name in enumerate(self.numeric)}
            values = inputs[0][
                :, torch.tensor([places[column.name] for column in format_.of_numbers])
            ]
            centre, spread, knee = map(torch.from_numpy, format_.scales())
            bent = (values / knee.where(knee > 0, 1)).float().asinh().double()
            gaps = values != values
            scaled = ((bent.where(knee > 0, values) - centre) / spread).float()
            parts.append(scaled.where(~gaps, 0).clamp(-FARTHEST, FARTHEST))
            parts += [gaps.float()[:, format_.flagged]] if format_.flagged else []
        for place, column in enumerate(format_.of_levels):
            parts.append((inputs[-1][:, place, None] == torch.arange(len(column.levels))).float())
        return torch.cat(parts, 1)


class _Whole(nn.Module):
    def __init__(self, run: Run, preprocessing: nn.Module) -> None:
        super().__init__()
        self.preprocessing, self.model, self.content = (
            preprocessing,
            run.model,
            run.config.method.content,
        )

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        code = self.model.encode(self.preprocessing(*inputs)).mean
        if "classifier" not in self.model:
            return (code,)
        return code, self.model["classifier"](code[:, : self.content]).softmax(1)


def export(run: Run, path: Path) -> dict[str, Any]:
    """Gives the description of the inputs and outputs, which the file's metadata holds too."""
    format_ = run.data.format
    if format_.kind == "text" or format_.kind == "features":
        raise UnbraidError(
            f"This run needs {format_.backbone}, and only models of pictures or tables without a "
            "backbone can be exported. Use it through unbraid.load."
        )
    onnx = optional("onnx", "onnx", "Exporting")
    optional("onnxscript", "onnx", "Exporting")
    preprocessing = _Pixels(format_) if format_.kind == "pictures" else _Columns(format_)
    example, content = preprocessing.example(), run.config.method.content
    outputs: dict[str, Any] = {
        "code": "posterior means" + (f"; the first {content} are content" if content else "")
    }
    if run.data.classes:
        outputs["probabilities"] = {"as": "with the balanced prior", "classes": run.data.classes}
    count, chatter = torch.export.Dim("N"), logging.getLogger("torch.onnx")
    level = chatter.level
    chatter.setLevel(logging.ERROR)  # it lists the operators of torchvision that it lacks
    try:
        # Some versions of onnxscript print, and standard output is for the description.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            program = torch.onnx.export(
                _Whole(run, preprocessing).eval(),
                (list(example.values()),),
                input_names=list(example),
                output_names=list(outputs),
                dynamic_shapes=([{0: count}] * len(example),),
                verbose=False,
            )
    finally:
        chatter.setLevel(level)
    assert program is not None
    proto, described = (
        program.model_proto,
        {"inputs": preprocessing.described(), "outputs": outputs},
    )
    proto.producer_name, proto.producer_version = PRODUCER, __version__
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the user's own paths
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in described.items()})
    write_bytes(path, proto.SerializeToString())
    return described
