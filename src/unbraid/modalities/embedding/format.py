"""Pictures as the features of a frozen pretrained model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.modalities.embedding.vision_models import Scaling, backbone_named, unrecorded_scaling
from unbraid.modalities.format import Format
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.image.resizing import resized
from unbraid.modalities.pretrained import lasting_name, require_same, scale_of
from unbraid.modalities.store import Store, key_of
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.splits.splits import Split

THUMBNAIL_SIDE = 64
_AT_ONCE = 16
_MEASURED = 5000


class EmbeddingFormat(Format):
    """A network sees standardised features. Those from `style_start` on are an early layer's."""

    kind: Literal["features"] = "features"
    backbone: str
    digest: str
    pictures: PictureFormat
    style_start: int
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    scaling: Scaling | None = None

    @classmethod
    def fit(
        cls, samples: Any, split: Split, name: str, side: int, device: torch.device
    ) -> "EmbeddingFormat":
        """Caches the features of both parts, and takes the scale from the training part."""
        used, train = np.union1d(*split), split.train
        backbone = backbone_named(name := lasting_name(name), side)
        backbone.model.to(device)
        pictures = PictureFormat.in_colour(samples, train, side)
        seen, early = backbone.widths
        fields: dict[str, Any] = {"centre": (0,) * (seen + early), "spread": (1,) * (seen + early)}
        fields |= {"backbone": name, "digest": backbone.digest, "scaling": backbone.scaling()}
        raw = cls(pictures=pictures, style_start=seen, **fields)
        inputs = raw.inputs(samples, keep=True)
        with progress("Computing features", len(used)) as advance:
            for x in inputs.chunks(used):
                advance(len(x))
        return raw.model_copy(update=scale_of(inputs.take(at_most(train, _MEASURED))))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.centre),)

    @property
    def signal_columns(self) -> np.ndarray:
        """The early layer's features are mostly style."""
        return np.arange(self.style_start)

    def check(self, samples: Any) -> None:
        self.pictures.check(samples)

    def inputs(self, samples: Any, keep: bool = False) -> Inputs:
        pictures, files = self.pictures.inputs(samples), isinstance(samples, PictureFiles)
        # Files are read on one scale whatever their size, so splits and subsets share the cache.
        reading = (self.pictures.shape, self.pictures.file_scale) if files else self.pictures
        scaling = self.scaling or unrecorded_scaling(self.backbone)
        store = Store("features", self.digest, scaling, reading, writes=keep)
        mean, deviation = (torch.tensor(values).view(-1, 1, 1) for values in scaling)
        centre, spread = torch.tensor(self.centre), torch.tensor(self.spread)

        @lru_cache(maxsize=2**20 if keep else 0)
        def key(row: int) -> bytes:
            if files:
                return key_of(samples.content(row))
            picture = samples[np.array([row])]
            return key_of(f"{picture.dtype}{picture.shape}".encode() + picture.tobytes())

        def computed(rows: np.ndarray) -> list[bytes]:
            backbone = backbone_named(self.backbone, self.pictures.height)
            require_same(self.backbone, backbone.digest, self.digest)
            parts = np.array_split(rows, -(-len(rows) // _AT_ONCE))
            scaled = ((pictures.take(few) - mean) / deviation for few in parts)
            features = torch.cat([torch.cat(backbone.features(x), 1) for x in scaled])
            return [row.tobytes() for row in features.numpy().astype("<f4")]

        def take(rows: np.ndarray) -> Tensor:
            blobs = store.fetch(list(map(key, rows)), lambda places: computed(rows[places]))
            features = torch.from_numpy(np.stack([np.frombuffer(blob, "<f4") for blob in blobs]))
            return (features - centre) / spread

        def show(rows: np.ndarray) -> list[Tensor]:
            size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
            return [picture for x in pictures.chunks(rows) for picture in resized(x, size)]

        return Inputs(take, show, chunk=64)

    @property
    def range_in_files(self) -> float:
        return self.pictures.range_in_files

    def changed(self, array: np.ndarray, change: Tensor) -> np.ndarray:
        return self.pictures.changed(array, change)

    def restore(self, pictures: Sequence[Any]) -> np.ndarray:
        """(N, H, W, 3) bytes."""
        return (255 * torch.stack(list(pictures)).permute(0, 2, 3, 1)).round().byte().numpy()
