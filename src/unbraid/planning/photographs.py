"""Giving photographs a backbone unasked. Their styles and objects are beyond the pixel networks."""

from unbraid.core import hub
from unbraid.core.errors import log, warn
from unbraid.data.dataset import Dataset
from unbraid.modalities.base import Dotted
from unbraid.modalities.registry import modality_for

BACKBONE = "facebook/dinov2-small"
_MAX_TRAINED = 10_000  # more would take the better part of an hour
_FOR_PIXELS = ("method.name", "method.augment", "network.", "data.side", "data.square")


def with_backbone(dataset: Dataset, settings: Dotted, to_train: bool) -> Dotted:
    """Gives photographs a backbone, unless the user chose one or a setting asks for pixels."""
    if settings.get("preset") == "paper" or any(key.startswith(_FOR_PIXELS) for key in settings):
        return settings
    photographs = modality_for(dataset.samples).are_photographs(dataset.samples)
    if "data.backbone" in settings or not (dataset.labels and photographs):
        return settings
    slow = f"It would be slow for so many. To use it anyway, pass --backbone {BACKBONE}"
    if reason := slow if to_train and len(dataset.rows) > _MAX_TRAINED else obstacle():
        warn(f"These look like photographs, but the backbone {BACKBONE} is not used. {reason}.")
        return settings
    log.info(f"These look like photographs, so {BACKBONE} is used. --backbone none keeps to pixels")
    return {**settings, "data.backbone": BACKBONE}


def obstacle() -> str | None:
    """Says why the backbone cannot be had, and what to do."""
    reason = hub.why_unavailable(BACKBONE)
    return reason and f"{reason}. Mend that, or give --backbone a folder that holds it"
