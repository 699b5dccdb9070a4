"""Finding the weights of a pretrained ResNet, on the Hugging Face hub or in a folder."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import huggingface_hub  # which loads its parts on first use, and with them a noisy tqdm
from safetensors.torch import load_file

from unbraid.core import hub
from unbraid.core.errors import UnbraidError
from unbraid.core.hub import WEIGHTS_FILE
from unbraid.modalities.pretrained import first_sentence
from unbraid.modalities.settings import RESNET
from unbraid.networks.resnet import FrozenResNet, ResNetStages, Weights

_Network = TypeVar("_Network")


def perceptual_model(name: str) -> FrozenResNet:
    """Loads the ResNet whose features the restyling network's losses compare."""
    message = (
        "Swaps of photographs cannot be drawn without {}. Connect, or set drawing.perceptual_model "
        "to a folder with {}, or set drawing.steps=0."
    )
    return _loaded(name, FrozenResNet, "a ResNet-18 or ResNet-34", message)


def pretrain(stages: ResNetStages, name: str) -> ResNetStages:
    """Gives these stages the weights of the named ResNet-18."""

    def adopt(weights: Weights) -> ResNetStages:
        if "layer1.2.conv1.weight" in weights:  # a deeper one would fit, and lose its later blocks
            raise KeyError(name)
        return stages.adopt(weights)

    message = "The encoder cannot start from {}. Connect, or give --backbone a folder with {}."
    return _loaded(name, adopt, "a ResNet-18", message)


def _loaded(name: str, build: Callable[[Weights], _Network], kind: str, message: str) -> _Network:
    folder = Path(name).expanduser()
    reason = None if folder.is_dir() else hub.why_unavailable(name)
    if not reason:
        try:
            local = folder / WEIGHTS_FILE
            found = (
                local
                if folder.is_dir()
                else huggingface_hub.try_to_load_from_cache(name, WEIGHTS_FILE)
            )
            return build(load_file(found or huggingface_hub.hf_hub_download(name, WEIGHTS_FILE)))
        except (KeyError, RuntimeError):
            reason = f"It is not {kind} in timm's format"
        except Exception as error:  # the hub's client and the loader raise many types
            reason = first_sentence(error)
    raise UnbraidError(message.format(f"{name}. {reason}", f"the {WEIGHTS_FILE} of {RESNET}"))
