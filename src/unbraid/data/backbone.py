"""Pictures as the features of a frozen pretrained model."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from unbraid.core.errors import UnbraidError
from unbraid.core.progress import progress
from unbraid.core.seeds import at_most
from unbraid.core.settings import Settings
from unbraid.data.inputs import Inputs
from unbraid.data.picture_files import PictureFiles
from unbraid.data.pictures import PictureFormat
from unbraid.data.pretrained import (
    digest_of,
    lasting_name,
    load_frozen,
    preprocessing_of,
    require_same,
    scale_of,
)
from unbraid.data.resizing import resized
from unbraid.data.store import Store, key_of

THUMBNAIL_SIDE = 48
_AT_ONCE = 16
_MEASURED = 5000
_IMAGENET = {"image_mean": (0.485, 0.456, 0.406), "image_std": (0.229, 0.224, 0.225)}


class Backbone:
    def __init__(self, name: str) -> None:
        whole = load_frozen("AutoModel", name)
        self.model = getattr(whole, "vision_model", whole)
        accepted = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in accepted:
            raise UnbraidError(
                f"{name} does not take pictures. Give --backbone one that does, such as "
                "facebook/dinov2-small."
            )
        self._options = dict.fromkeys({"interpolate_pos_encoding"} & set(accepted), True)
        stated = _IMAGENET | preprocessing_of(name)
        self._centre, self._spread = (torch.tensor(stated[key]).view(-1, 1, 1) for key in _IMAGENET)
        self.digest = digest_of(self.model)

    @torch.no_grad()
    def features(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """What the last layer sees, and how the picture looks to a layer a third of the way in."""
        x = ((pictures - self._centre) / self._spread).to(self.model.device)
        found = self.model(pixel_values=x, output_hidden_states=True, **self._options)
        early, last = (
            layer.flatten(2).mT if layer.ndim == 4 else layer  # picture, place, channel
            for layer in (
                found.hidden_states[len(found.hidden_states) // 3],
                found.last_hidden_state,
            )
        )
        class_token = [last[:, 0]] if found.last_hidden_state.ndim == 3 else []
        seen = torch.cat([*class_token, last.mean(1)], 1)
        return seen.cpu(), torch.cat([early.mean(1), early.std(1, correction=0)], 1).cpu()


@lru_cache(maxsize=1)
def backbone_named(name: str) -> Backbone:
    return Backbone(name)


class FeatureFormat(Settings):
    """A network sees standardised features. Those from `looks_from` on are an early layer's."""

    kind: Literal["features"] = "features"
    backbone: str
    digest: str
    pictures: PictureFormat
    looks_from: int
    centre: tuple[float, ...]
    spread: tuple[float, ...]

    @classmethod
    def fit(
        cls,
        samples: Any,
        used: np.ndarray,
        train: np.ndarray,
        name: str,
        side: int,
        device: torch.device,
    ) -> "FeatureFormat":
        """Caches the `used` rows' features, and takes the scale from the `train` rows."""
        backbone = backbone_named(name := lasting_name(name))
        backbone.model.to(device)
        pictures = PictureFormat.in_colour(samples, train, side)
        seen, looks = (part.shape[1] for part in backbone.features(torch.zeros(1, *pictures.shape)))
        scale: dict[str, Any] = {"centre": (0,) * (seen + looks), "spread": (1,) * (seen + looks)}
        raw = cls(
            backbone=name, digest=backbone.digest, pictures=pictures, looks_from=seen, **scale
        )
        inputs = raw.inputs(samples, keep=True)
        with progress("Computing features", len(used)) as advance:
            for x in inputs.chunks(used):
                advance(len(x))
        return raw.model_copy(update=scale_of(inputs.take(at_most(train, _MEASURED))))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.centre),)

    def check(self, samples: Any) -> None:
        self.pictures.check(samples)

    def inputs(self, samples: Any, keep: bool = False) -> Inputs:
        pictures, files = self.pictures.inputs(samples), isinstance(samples, PictureFiles)
        # Files are read on one scale whatever their size, so splits and subsets share the cache.
        reading = (self.pictures.shape, self.pictures.file_scale) if files else self.pictures
        store = Store("features", self.digest, reading, writes=keep)
        centre, spread = torch.tensor(self.centre), torch.tensor(self.spread)

        @lru_cache(maxsize=2**20 if keep else 0)
        def key(row: int) -> bytes:
            if files:
                return key_of(samples.content(row))
            picture = samples[np.array([row])]
            return key_of(f"{picture.dtype}{picture.shape}".encode() + picture.tobytes())

        def computed(rows: np.ndarray) -> list[bytes]:
            backbone = backbone_named(self.backbone)
            require_same(self.backbone, backbone.digest, self.digest)
            parts = np.array_split(rows, -(-len(rows) // _AT_ONCE))
            features = torch.cat(
                [torch.cat(backbone.features(pictures.take(few)), 1) for few in parts]
            )
            return [row.tobytes() for row in features.numpy().astype("<f4")]

        def take(rows: np.ndarray) -> Tensor:
            blobs = store.fetch(list(map(key, rows)), lambda places: computed(rows[places]))
            features = torch.from_numpy(np.stack([np.frombuffer(blob, "<f4") for blob in blobs]))
            return (features - centre) / spread

        def show(rows: np.ndarray) -> list[Tensor]:
            size = (THUMBNAIL_SIDE, THUMBNAIL_SIDE)
            return [picture for x in pictures.chunks(rows) for picture in resized(x, size)]

        return Inputs(take, show, chunk=64)

    def restore(self, pictures: Sequence[Any]) -> np.ndarray:
        """(N, H, W, 3) bytes."""
        return (255 * torch.stack(list(pictures)).permute(0, 2, 3, 1)).round().byte().numpy()
