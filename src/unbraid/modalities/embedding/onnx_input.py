"""The backbone with its preprocessing, for an exported model."""

import torch
from torch import Tensor

from unbraid.modalities.embedding.format import EmbeddingFormat
from unbraid.modalities.embedding.vision_models import unrecorded_scaling
from unbraid.modalities.image.onnx_input import PixelInput


class BackboneInput(PixelInput):
    """A module that takes pictures as `PixelInput` does, and gives their standardised features."""

    def __init__(self, format_: EmbeddingFormat) -> None:
        pictures = format_.pictures
        resized = {"source_size": (pictures.height, pictures.width)} if pictures.from_files else {}
        super().__init__(pictures.model_copy(update=resized))
        self.backbone = format_.loaded()
        self.model = self.backbone.model.cpu()  # so that its weights are exported
        self.scaling = format_.scaling or unrecorded_scaling(format_.backbone)
        self.layout = format_.layout
        self.centre, self.spread = torch.tensor(format_.centre), torch.tensor(format_.spread)

    def forward(self, x: Tensor) -> Tensor:
        features = self.backbone.vectors(super().forward(x), self.scaling, self.layout)
        return (features - self.centre) / self.spread
