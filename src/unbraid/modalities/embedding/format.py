"""Pictures as the features of a frozen pretrained model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PrivateAttr
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.data.inputs import Inputs
from unbraid.modalities.embedding.vision_models import (
    Backbone,
    Layout,
    backbone_named,
    unrecorded_scaling,
)
from unbraid.modalities.format import Format
from unbraid.modalities.image.axes import picture_shape, source_size
from unbraid.modalities.image.format import PictureFormat
from unbraid.modalities.own_backbone import OWN, OwnBackbone, in_use
from unbraid.modalities.pretrained import (
    Scaling,
    lasting_name,
    require_same,
    scale_of,
    uses_bfloat16,
)
from unbraid.modalities.resizing import resized
from unbraid.modalities.settings import DataSettings, Precision
from unbraid.modalities.store import Store, key_of
from unbraid.readers.pictures.decoding import fitted_size
from unbraid.readers.pictures.picture_files import PictureFiles
from unbraid.splits.splits import Split

THUMBNAIL_SIDE = 64
_AT_ONCE = 16
_MEASURED = 5000


class EmbeddingFormat(Format):
    """The format of standardised features. Those from `style_start` on are an early layer's."""

    kind: Literal["features"] = "features"
    backbone: str
    digest: str
    pictures: PictureFormat
    style_start: int
    centre: tuple[float, ...]
    spread: tuple[float, ...]
    scaling: Scaling | None = None
    layout: Layout = Layout()
    precision: Precision = "float32"
    probe: tuple[float, ...] = ()
    _own: OwnBackbone | None = PrivateAttr(default_factory=lambda: in_use.get())

    @classmethod
    def fit(
        cls, samples: Any, split: Split, settings: DataSettings, device: torch.device
    ) -> "EmbeddingFormat":
        """Caches the features of both parts, and takes the scale from the training part."""
        used, train = np.union1d(*split), split.train
        name = lasting_name(str(settings.backbone))
        backbone = _backbone(name, settings.side, in_use.get())
        backbone.model.to(device)
        pictures = PictureFormat.for_backbone(samples, train, settings.side, settings.stack)
        if isinstance(backbone, OwnBackbone):
            pictures, scaling = _as_given(pictures, samples, settings)
            seen, early = (x.shape[1] for x in backbone.tried(pictures.shape))
            layout, probe = Layout(), backbone.probe(pictures.shape)
        else:
            passes = 1 if pictures.channels == 3 else pictures.channels
            seen, early = (passes * width for width in backbone.widths)
            (scaling, layout), probe = backbone.preparation(), ()
        fields: dict[str, Any] = {"centre": (0,) * (seen + early), "spread": (1,) * (seen + early)}
        fields |= {
            "backbone": name,
            "digest": backbone.digest,
            "scaling": scaling,
            "layout": layout,
            "probe": probe,
        }
        raw = cls(pictures=pictures, style_start=seen, precision=settings.precision, **fields)
        inputs = raw.inputs(samples, keep=True)
        with progress("Computing features", len(used)) as advance:
            for x in inputs.chunks(used):
                advance(len(x))
        return raw.model_copy(
            update=scale_of(torch.from_numpy(inputs.take(at_most(train, _MEASURED))))
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.centre),)

    @property
    def signal_columns(self) -> np.ndarray:
        """Gives the places of the last layer's features. The early layer's are mostly style."""
        return np.arange(self.style_start)

    def loaded(self) -> Backbone | OwnBackbone:
        """Gives the backbone, if its weights are those of training."""
        backbone = _backbone(self.backbone, self.pictures.height, self._own)
        require_same(self.backbone, backbone.digest, self.digest)
        return backbone

    def check(self, samples: Any) -> None:
        if self.probe and isinstance(own := self.loaded(), OwnBackbone):
            gaps = np.subtract(own.probe(self.pictures.shape), self.probe)
            if np.abs(gaps).max() > 0.01 * np.abs(self.probe).max():
                raise UnbraidError(
                    "Your backbone has the weights of training, but gives other features. Restore "
                    "its code, or train again."
                )
        self.pictures.check(samples)

    def inputs(self, samples: Any, keep: bool = False) -> Inputs:
        pictures, files = self.pictures.inputs(samples), isinstance(samples, PictureFiles)
        # Files are read on one scale whatever their size, so splits and subsets share the cache.
        known = self.pictures
        reading = known.shape, np.ravel(known.scale(samples)).tolist(), known.stack, known.by_bits
        scaling = self.scaling or unrecorded_scaling(self.backbone)
        source = reading if files and known.from_files else (known, files)
        identity = "features", self.digest, scaling, self.layout, source, *self.probe
        store = Store(*identity, writes=keep, bfloat16=(half := uses_bfloat16(self.precision)))
        centre, spread = np.array([self.centre, self.spread], np.float32)

        @lru_cache(maxsize=2**20 if keep else 0)
        def key(row: int) -> bytes:
            if files:
                return key_of(samples.content(row))
            picture = samples[np.array([row])]
            return key_of(f"{picture.dtype}{picture.shape}".encode() + picture.tobytes())

        def computed(rows: np.ndarray) -> list[bytes]:
            backbone = self.loaded()
            parts = np.array_split(rows, -(-len(rows) // _AT_ONCE))
            each = (torch.from_numpy(pictures.take(part)) for part in parts)
            features = torch.cat([backbone.vectors(x, scaling, self.layout, half) for x in each])
            return [row.tobytes() for row in features.numpy().astype("<f4")]

        def take(rows: np.ndarray) -> np.ndarray:
            blobs = store.fetch(list(map(key, rows)), lambda places: computed(rows[places]))
            features = np.stack([np.frombuffer(blob, "<f4") for blob in blobs])
            return (features - centre) / spread

        def show(rows: np.ndarray) -> list[Tensor]:
            size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
            return [
                one for x in pictures.chunks(rows) for one in resized(torch.from_numpy(x), size)
            ]

        return Inputs(take, show, chunk=64)

    def shown(self, x: np.ndarray) -> list[Tensor]:
        return list(torch.from_numpy(x))

    @property
    def picture_channels(self) -> int:
        return self.pictures.channels

    def changed_file(self, files: Any, row: int, change: Tensor) -> bytes:
        return self.pictures.changed_file(files, row, change)

    def changed(self, array: np.ndarray, change: Tensor) -> np.ndarray:
        return self.pictures.changed(array, change)

    def restore(self, pictures: Sequence[Any]) -> np.ndarray:
        """Gives (N, H, W, C) bytes for colours, and other channels on their training scale."""
        x = torch.stack(list(pictures))
        if self.pictures.is_rgb:
            return (255 * x.permute(0, 2, 3, 1)).round().byte().numpy()
        low, high = self.pictures.scale()
        return (x.numpy() * (high - low) + low).transpose(0, 2, 3, 1).astype(np.float32)


def _backbone(name: str, side: int, own: OwnBackbone | None) -> Backbone | OwnBackbone:
    if not name.startswith(OWN):
        return backbone_named(name, side)
    if own is None:
        raise UnbraidError(
            "This run has a backbone of your own, whose code a run cannot hold. Open it with "
            "unbraid.load(path, backbone=...)."
        )
    return own


def _as_given(
    pictures: PictureFormat, samples: Any, settings: DataSettings
) -> tuple[PictureFormat, Scaling]:
    """Gives a user's module the pictures' own size, channels and values. Bytes run from 0 to 1."""
    height, width = fitted_size(*source_size(samples), settings.side, settings.square)
    if isinstance(samples, PictureFiles):
        channels, scaling = samples.survey.channels_with(settings.stack), ((0.0,), (1.0,))
    else:
        channels = picture_shape(samples.shape, pictures.axes)[0]
        white = np.iinfo(samples.dtype).max if samples.dtype in (np.uint8, np.uint16) else 1
        span = pictures.high - pictures.low
        scaling = (-pictures.low / span,), (white / span,)
    sizes = {"channels": channels, "height": height, "width": width}
    return pictures.model_copy(update=sizes), scaling
