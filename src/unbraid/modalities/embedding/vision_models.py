"""A frozen pretrained model of pictures, called as its architecture requires."""

import inspect
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor

from unbraid.core.channels import IMAGENET
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.modalities.pretrained import (
    Scaling,
    by_place,
    digest_of,
    first_sentence,
    load_frozen,
    load_part,
    stated_in,
)

_IMAGENET = {"image_mean": IMAGENET[0], "image_std": IMAGENET[1]}
_KNOWN_TO_WORK = "facebook/dinov2-small"


class Layout(NamedTuple):
    """How a backbone orders its channels. A run of an earlier release has neither flag.

    Attributes:
        bgr: the model takes blue first.
        turns: maps that have their channels last, as Swin's do in timm, are read so.
    """

    bgr: bool = False
    turns: bool = False


class WrongSide(UnbraidError):
    """The error of a model that takes pictures of another size, `own_side`."""

    own_side = 0


class Backbone:
    """A frozen model that takes square pictures of one side, and has shown that it can."""

    def __init__(self, name: str, side: int) -> None:
        whole = load_frozen("AutoModel", name)
        self.name, self.model = name, getattr(whole, "vision_model", whole)
        self._accepted = set(inspect.signature(self.model.forward).parameters)
        if "pixel_values" not in self._accepted:
            raise UnbraidError(
                f"{name} does not take pictures. Give --backbone one that does, such as "
                f"{_KNOWN_TO_WORK}."
            )
        if self.model.config.model_type == "vit_mae":
            self.model.config.mask_ratio = 0.0
        self.digest = digest_of(self.model)
        self.widths = self._tried(side)

    @torch.no_grad()
    def features(
        self, x: Tensor, bfloat16: bool = False, turns: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Gives scaled pictures' features in the last layer, and in one a third of the way in."""
        arguments = self._arguments(x.to(self.model.device))
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            found = self.model(**arguments, output_hidden_states=True)
        layers = found.hidden_states[len(found.hidden_states) // 3], found.last_hidden_state
        early, last = (by_place(h, turns).float() for h in layers)
        class_token = [last[:, 0]] if found.last_hidden_state.ndim == 3 else []
        seen = torch.cat([*class_token, last.mean(1)], 1)
        return seen.cpu(), torch.cat([early.mean(1), early.std(1, correction=0)], 1).cpu()

    def vectors(
        self, pictures: Tensor, scaling: Scaling, layout: Layout, bfloat16: bool = False
    ) -> Tensor:
        """Gives both parts for pictures from 0 to 1. Channels other than RGB go singly, as grey."""
        mean, deviation = (torch.tensor(values).view(-1, 1, 1) for values in scaling)
        views = [pictures] if pictures.shape[1] == 3 else pictures.split(1, 1)
        scaled = (
            ((x.flip(1) if layout.bgr else x).expand(-1, 3, -1, -1) - mean) / deviation
            for x in views
        )
        seen, early = zip(*(self.features(x, bfloat16, layout.turns) for x in scaled), strict=True)
        return torch.cat([*seen, *early], 1)

    def _arguments(self, x: Tensor) -> dict[str, Any]:
        config = self.model.config
        if "spatial_shapes" in self._accepted:  # SigLIP 2 NaFlex takes a list of patches
            size = config.patch_size
            grid = x.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 4, 5, 1)
            patches = grid.flatten(3).flatten(1, 2)
            # Its name changed within transformers 5.
            mask = next(name for name in self._accepted if name.endswith("attention_mask"))
            return {
                "pixel_values": patches,
                mask: x.new_ones(patches.shape[:2], dtype=torch.int32),
                "spatial_shapes": torch.tensor([grid.shape[1:3]] * len(x), device=x.device),
            }
        arguments: dict[str, Any] = {"pixel_values": x}
        if "interpolate_pos_encoding" in self._accepted:
            arguments["interpolate_pos_encoding"] = True
        if config.model_type == "vit_mae":  # it shuffles the patches into the order of this noise
            count = (x.shape[-1] // config.patch_size) ** 2
            arguments["noise"] = torch.arange(count, device=x.device).expand(len(x), -1)
        return arguments

    def _tried(self, side: int) -> tuple[int, int]:
        """Gives the widths of both parts of the features, from a trial on one picture."""
        x = torch.linspace(-1, 1, 3 * side * side).view(1, 3, side, side)
        try:
            with torch.random.fork_rng(devices=[]):
                (seen, early), again = self.features(x), self.features(x)
        except Exception as error:  # each architecture fails in its own way
            raise self._refusal(side, first_sentence(error)) from error
        if not torch.allclose(seen, again[0], rtol=1e-3, atol=1e-4):
            raise UnbraidError(
                f"{self.name} gives other features each time it sees a picture. Give --backbone "
                f"another model, such as {_KNOWN_TO_WORK}."
            )
        return seen.shape[1], early.shape[1]

    def _refusal(self, side: int, reason: str) -> UnbraidError:
        own = getattr(self.model.config, "image_size", None) or self._timm.get("input_size") or side
        if (own := own if isinstance(own, int) else own[-1]) == side:
            return UnbraidError(
                f"{self.name} cannot give features of a {side}x{side} picture ({reason}). Give "
                f"--backbone another model, such as {_KNOWN_TO_WORK}."
            )
        refusal = WrongSide(
            f"{self.name} cannot take pictures of {side}x{side}. Set data.side={own}, the size "
            "that it was trained on."
        )
        refusal.own_side = own
        return refusal

    @property
    def _timm(self) -> dict[str, Any]:
        return getattr(self.model.config, "pretrained_cfg", None) or {}

    def preparation(self) -> tuple[Scaling, Layout]:
        """Finds what the model's own processor does, from black, white and red pictures."""
        if self._timm:
            stated = {"image_mean": self._timm["mean"], "image_std": self._timm["std"]}
            return _scaling(stated), Layout(turns=True)
        colours = [Image.new("RGB", (64, 64), name) for name in ("black", "white", "red")]
        try:
            x = load_part("AutoImageProcessor", self.name)(
                colours, return_tensors="pt"
            ).pixel_values
        except UnbraidError:  # it has none, or one that needs torchvision
            return self._stated_scaling(), Layout(turns=True)
        # SigLIP 2 NaFlex gives a list of patches.
        middle = x[:, 0, :3] if x.ndim == 3 else x[..., x.shape[-2] // 2, x.shape[-1] // 2]
        black, white, red = middle.double()
        mean, deviation = (
            v.round(decimals=6).tolist() for v in (black / (black - white), 1 / (white - black))
        )
        return (tuple(mean), tuple(deviation)), Layout(bool(red[0] == black[0]), turns=True)

    def _stated_scaling(self) -> Scaling:
        stated = stated_in(self.name, "preprocessor_config.json")
        stated = stated or stated_in(self.name, "processor_config.json").get("image_processor", {})
        if stated.get("do_normalize") is False:
            return (0.0,), (1.0,)
        if not _IMAGENET.keys() <= stated.keys():
            warn(
                f"{self.name} does not state how its pixels are scaled, so ImageNet's scaling is "
                "used. To change that, add its preprocessor_config.json."
            )
        return _scaling(stated)


def unrecorded_scaling(name: str) -> Scaling:
    """Gives the scaling of a run that records none."""
    return _scaling(stated_in(name, "preprocessor_config.json"))


def _scaling(stated: dict[str, Any]) -> Scaling:
    stated = _IMAGENET | stated
    mean, deviation = (tuple(torch.tensor(stated[key]).view(-1).tolist()) for key in _IMAGENET)
    return mean, deviation


@lru_cache(maxsize=1)
def backbone_named(name: str, side: int) -> Backbone:
    """Loads a copy for each side, since Swin keeps the windows of the first size that it sees."""
    return Backbone(name, side)


def side_for(name: str, side: int) -> int:
    """Gives `side`, or the backbone's own where it takes no other."""
    try:
        backbone_named(name, side)
    except WrongSide as refusal:
        side = refusal.own_side
        log.info(f"Pictures are resized to {side}x{side}, the size that {name} takes")
    return side
