"""The networks, the likelihood and the renderer that a config and a kind of data call for."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from unbraid.codes.frozen import FixedContent, Regressor
from unbraid.core.errors import UnbraidError
from unbraid.core.torch_seeds import torch_stream
from unbraid.losses.likelihoods import Columns
from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named
from unbraid.modalities.renderer import Renderer
from unbraid.networks.choice import build_decoder, build_encoder
from unbraid.networks.layers import classifier_head
from unbraid.networks.model import Model
from unbraid.planning.config import RunConfig

CustomNetworks = Mapping[str, nn.Module]


class Built(NamedTuple):
    """A model, and a `head` for labelled data unless the method trains a classifier of its own."""

    model: Model
    head: nn.Module | None


def build_model(
    config: RunConfig, format_: Format, classes: int, own: CustomNetworks | None = None
) -> Built:
    """Builds a run's untrained networks. `own` holds the user's networks, which are copied."""
    method, shape, network = config.method, format_.shape, config.network
    if not method.decodes:
        network = network.model_copy(update={"token_size": 0})
    encoder = partial(build_encoder, content=method.content, varied=config.data.varied)
    builders: dict[str, Callable[..., nn.Module]] = {"encoder": encoder}
    builders |= (
        {"decoder": partial(build_decoder, content=method.content)} if method.decodes else {}
    )
    with torch_stream(config.seed, "weights"):
        networks = {
            name: _copied(name, own or {}, shape, method.code_size)
            if network.own in (name, "both")
            else build(network, shape, method.code_size)
            for name, build in builders.items()
        }
        networks |= method.extra_networks(shape, classes)
        width, head = method.content or method.code_size, None
        if config.classifier.select != "none":
            features = format_.vector_width
            networks["encoder"] = FixedContent(networks["encoder"], features, width)
            networks["classifier"] = nn.Linear(width, classes).requires_grad_(False)
        elif classes and "classifier" not in networks:
            head = classifier_head(width, classes)
    likelihood = modality_named(format_.kind).likelihood(format_) or Columns(shape[0])
    return Built(Model(networks, likelihood), head)


def with_regressor(model: Model, config: RunConfig) -> Model:
    """Adds the network that turns the content into a number. It must then adopt its weights."""
    with torch_stream(config.seed, "regressor"):
        model["regressor"] = Regressor(config.method.content or config.method.code_size)
    return model


def renderer_for(config: RunConfig, format_: Format) -> type[Renderer[Any]]:
    """Gives the class that turns such a run's codes into samples."""
    modality = modality_named(format_.kind)
    if config.drawing.steps and modality.refiner:
        return modality.refiner
    return modality.renderer(config.method) or Renderer


def _copied(name: str, own: CustomNetworks, shape: tuple[int, ...], code_size: int) -> nn.Module:
    if not isinstance(own.get(name), nn.Module):
        raise UnbraidError(
            f"This model has its own {name}, whose code a run cannot hold. In Python, pass it as a "
            f"torch Module: Disentangler({name}=...) or unbraid.load(path, {name}=...)."
        )
    network = copy.deepcopy(own[name]).cpu()
    takes, gives = (shape, (2 * code_size,)) if name == "encoder" else ((code_size,), shape)
    try:
        with torch.no_grad():
            outcome = tuple(copy.deepcopy(network).eval()(torch.zeros(2, *takes)).shape)
    except Exception as error:  # the user's code may raise anything
        outcome = (f"{type(error).__name__}: {error}",)
    if outcome != (2, *gives):
        raise UnbraidError(
            f"Your {name} must turn {(2, *takes)} into {(2, *gives)}, but gave {outcome}. The "
            f"encoder gives {code_size} means and as many log-variances; method.code_size sets "
            "that."
        )
    network.register_forward_pre_hook(_contiguous)
    return network


def _contiguous(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Makes pictures contiguous, since a user's `view` would fail on those with channels last."""
    return inputs[0].clone(memory_format=torch.contiguous_format)
