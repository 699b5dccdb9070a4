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
from unbraid.codes.frozen import Frozen, Regressor
from unbraid.core.errors import UnbraidError, optional
from unbraid.core.files import write_bytes
from unbraid.runs.run import Run

PRODUCER = "unbraid"


class _Whole(nn.Module):
    def __init__(self, run: Run, preprocessing: nn.Module) -> None:
        super().__init__()
        self.preprocessing, self.model = preprocessing, run.codes.model
        self.content, self.regresses = run.config.method.content, bool(run.data.cuts)
        self.scorer = None
        if scorer := run.sites.scorer:
            self.scorer = (
                Regressor(len(scorer.weight)).adopt(scorer) if self.regresses else Frozen.of(scorer)
            )

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        code = self.model.encode(x := self.preprocessing(*inputs)).mean
        if self.scorer:
            outputs = self.scorer(x)
        elif "classifier" in self.model:
            head = self.model["regressor" if self.regresses else "classifier"]
            outputs = head(code[:, : self.content])
        else:
            return (code,)
        return code, outputs if self.regresses else outputs.softmax(1)


def export(run: Run, path: Path) -> dict[str, Any]:
    """Writes the ONNX file, and describes its inputs and outputs, as its metadata does too."""
    if run.sites.adaptation and run.sites.adaptation.fits:
        raise UnbraidError(
            "An adapted run corrects its predictions by site, which the ONNX file cannot do. "
            "Export the run that it was made from, or use it through unbraid.load."
        )
    preprocessing = run.modality.onnx_input(run.data.format)
    onnx = optional("onnx", "onnx", "Exporting")
    optional("onnxscript", "onnx", "Exporting")
    example, content = preprocessing.example(), run.config.method.content
    split = f"; the first {content} are content" if content else ""
    outputs: dict[str, Any] = {"code": f"the code, as `encode` gives it{split}"}
    if run.data.cuts:
        outputs["prediction"] = "the target, in its own units"
    elif run.data.classes:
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
    proto = program.model_proto
    described = {"inputs": preprocessing.described(), "outputs": outputs}
    proto.producer_name, proto.producer_version = PRODUCER, __version__
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with the user's own paths
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in described.items()})
    write_bytes(path, proto.SerializeToString())
    return described
