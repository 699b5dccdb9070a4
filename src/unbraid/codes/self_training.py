"""Training a copy of the encoder to repeat its surest predictions on a site's varied pictures."""

import copy

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from unbraid.codes.model import CodeModel
from unbraid.core.batch import Batch, Step, Term, Terms, require
from unbraid.core.seeds import stream
from unbraid.data.inputs import Inputs
from unbraid.methods.base import Phase
from unbraid.modalities.format import Format
from unbraid.modalities.registry import modality_named
from unbraid.networks.model import Model
from unbraid.networks.resnet import ResNetEncoder
from unbraid.planning.config import RunConfig
from unbraid.sites.adapting.pseudo_labels import pseudo_labels
from unbraid.training.devices import device_here, pick_device
from unbraid.training.loop import train
from unbraid.training.settings import TrainingSettings

# Set on blood cells.
_SETTINGS = TrainingSettings(steps=25, batch_size=32, learning_rate=2e-4, optimizer="muon")


def self_trained(
    codes: CodeModel,
    config: RunConfig,
    format_: Format,
    inputs: Inputs,
    rows: np.ndarray,
    logits: np.ndarray,
) -> nn.Module:
    """Gives an encoder for the site of these rows, for which the run predicts these logits.

    Batch norm keeps its statistics. The site's own would hide which classes it has.
    """
    shares, chances = pseudo_labels(logits)
    vary = modality_named(format_.kind).varied
    settings = _SETTINGS.model_copy(update={"device": device_here(config.training.device)})
    device = pick_device(settings.device)
    networks = {name: copy.deepcopy(codes.model[name]) for name in ("encoder", "classifier")}

    def batch(step: int) -> Batch:
        rng = stream(config.seed, "self-training", step)
        at = rng.choice(len(rows), _SETTINGS.batch_size, p=chances)
        x = vary(torch.from_numpy(inputs.take(rows[at])).to(device), format_, config.data, rng)
        return Batch(x, torch.from_numpy(shares[at]).float())

    def loss(model: Model, step: Step) -> Terms:
        encoder = model.eval()["encoder"]
        encoder.training = isinstance(encoder, ResNetEncoder)  # which then averages no mirrors
        content = model.encode(step.batch.x).mean[:, : config.method.content]
        said = model["classifier"](content)
        return {"classification": Term(cross_entropy(said, require(step.batch.labels)))}

    model, phases = Model(networks, codes.model.likelihood), [Phase(loss, ("encoder",))]
    train(model, phases, batch, settings, config.seed, title="Self-training")
    return model["encoder"]
