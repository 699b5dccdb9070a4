"""Finding the ResNet whose features the restyling network's losses compare."""

from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file

from unbraid.core import hub
from unbraid.core.errors import UnbraidError
from unbraid.core.hub import WEIGHTS_FILE
from unbraid.modalities.pretrained import first_sentence
from unbraid.modalities.settings import DrawingSettings
from unbraid.networks.resnet import ResNetStages


def perceptual_model(name: str) -> ResNetStages:
    """Loads the ResNet from the Hugging Face hub, or from a folder that holds its weights."""
    folder = Path(name).expanduser()
    reason = None if folder.is_dir() else hub.why_unavailable(name)
    if not reason:
        try:
            local = folder / WEIGHTS_FILE
            found = local if folder.is_dir() else try_to_load_from_cache(name, WEIGHTS_FILE)
            return ResNetStages(load_file(found or hf_hub_download(name, WEIGHTS_FILE)))
        except (KeyError, RuntimeError):
            reason = "It is not a ResNet-18 or ResNet-34 in timm's format"
        except Exception as error:  # the hub's client and the loader raise many types
            reason = first_sentence(error)
    raise UnbraidError(
        f"Swaps of photographs cannot be drawn without {name}. {reason}. Connect, or set "
        f"drawing.perceptual_model to a folder with the {WEIGHTS_FILE} of "
        f"{DrawingSettings().perceptual_model}, or set drawing.steps=0."
    )
