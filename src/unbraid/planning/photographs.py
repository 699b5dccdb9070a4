"""Choosing the encoder of large pictures, which are beyond the small networks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from unbraid.core import hub
from unbraid.core.errors import UnbraidError, log, warn
from unbraid.data.dataset import Dataset
from unbraid.methods.registry import method_named
from unbraid.modalities.base import Dotted
from unbraid.modalities.registry import modality_for
from unbraid.modalities.settings import RESNET
from unbraid.planning.method_choice import default_method

BACKBONE = "facebook/dinov2-small"
AUTO = "auto"  # as the backbone: frozen features or a trained ResNet, whichever does better
_FOR_PIXELS = ("method.augment", "network.", "data.side", "data.square")
_CLASSIFYING = (None, "clear-debiased", "plain", "plain-debiased")
_FOR_FROZEN = {"classifier.select", "data.precision"}
_MIN_PICTURES = 100  # fewer could not tell the two apart, and a linear model suits them
_MAX_FROZEN = 30_000  # the features of more would take over an hour


@contextmanager
def backbone_setting(backbone: Any, dataset: Dataset | None = None) -> Iterator[dict[str, str]]:
    """Gives the setting for a Python caller's name, folder or module. It holds within the block."""
    if backbone is None or isinstance(backbone, str | os.PathLike):
        yield {"data.backbone": os.fspath(backbone)} if backbone else {}
        return
    if dataset and not (modality := modality_for(dataset.samples)).on_pixels:
        raise UnbraidError(
            f"A module is a backbone only for pictures, and this is {modality.called}. Pass the "
            "module's features as X instead."
        )
    from unbraid.modalities.own_backbone import OwnBackbone  # and with it PyTorch

    with OwnBackbone(backbone).used() as name:
        yield {"data.backbone": name}


def with_backbone(dataset: Dataset, settings: Dotted, to_train: bool) -> Dotted:
    """Gives large pictures a backbone, unless the user chose one or a setting asks for pixels."""
    if settings.get("data.backbone") == AUTO and not to_train:  # an audit trains no encoder
        return {**settings, "data.backbone": BACKBONE}
    if settings.get("preset") == "paper" or settings.get("method.name") not in _CLASSIFYING:
        return settings
    if "data.backbone" in settings or not dataset.labels:
        return with_photograph_network(dataset, settings) if to_train else settings
    modality, on_pixels = modality_for(dataset.samples), _asks_for_pixels(settings)
    if to_train and modality.are_large(dataset.samples) and not on_pixels:
        return {**settings, "data.backbone": AUTO}
    if on_pixels or not modality.are_photographs(dataset.samples):
        return settings
    if reason := obstacle(BACKBONE):
        warn(f"These look like photographs, but the backbone {BACKBONE} is not used. {reason}.")
        return settings
    log.info(f"These look like photographs, so {BACKBONE} is used. --backbone none keeps to pixels")
    return {**settings, "data.backbone": BACKBONE}


def with_photograph_network(dataset: Dataset, settings: Dotted) -> Dotted:
    """Gives labelled photographs that are to have no backbone the networks that can draw them."""
    is_open = settings.get("data.backbone") == "none" and settings.get("preset") != "paper"
    if not (
        is_open
        and dataset.labels
        and modality_for(dataset.samples).are_photographs(dataset.samples)
    ):
        return settings
    method = method_named(settings.get("method.name") or default_method(dataset, settings))
    is_own = settings.get("method.reconstruction", "squared") != "squared"
    is_own = is_own or any(key.startswith("network.") for key in settings)
    side = str(settings.get("data.side"))
    if method.name != "clear-debiased" or is_own or (side.isdecimal() and int(side) < 64):
        return settings
    log.info("These photographs will be drawn from their codes. For speed, set data.side=32")
    return {**settings, "network.kind": "photograph"}


def _asks_for_pixels(settings: Dotted) -> bool:
    """Tells whether a setting is for the small networks. A side beyond them is not."""
    side = str(settings.get("data.side"))
    others = settings.keys() - ({"data.side"} if side.isdecimal() and int(side) > 64 else set())
    return any(key.startswith(_FOR_PIXELS) for key in others)


def encoder_options(dataset: Dataset, settings: Dotted) -> list[Dotted]:
    """Gives the settings themselves, or for `AUTO` those of the ResNet, frozen features or both."""
    if settings.get("data.backbone") != AUTO:
        return [settings]
    if not (dataset.labels and modality_for(dataset.samples).on_pixels):
        raise UnbraidError("--backbone auto is for labelled pictures. Leave it out.")
    rest = {key: value for key, value in settings.items() if key != "data.backbone"}
    frozen = rest | {"data.backbone": BACKBONE}
    resnet = rest | {"data.backbone": RESNET, "network.kind": "resnet"}
    if rest.get("network.kind") == "resnet" or "data.vary" in rest:
        options = [resnet]
    elif _FOR_FROZEN & rest.keys():
        options = [frozen]
    elif len(dataset.rows) > _MAX_FROZEN:
        options = [resnet]
    else:
        options = [frozen] if len(dataset.rows) < _MIN_PICTURES else [resnet, frozen]
    for option in list(options):
        if reason := obstacle(name := option["data.backbone"]):
            warn(f"These pictures need a pretrained model, but {name} is not used. {reason}.")
            options.remove(option)
    return [*options] or [rest]


def obstacle(name: str) -> str | None:
    """Says why a pretrained model cannot be had, and what to do."""
    reason = hub.why_unavailable(name)
    more = ", and --set network.kind=resnet" * (name == RESNET)
    return reason and f"{reason}. Mend that, or give --backbone a folder that holds it{more}"
