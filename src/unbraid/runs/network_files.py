"""The files of a run's networks: their weights, their history and what their renderer learned."""

import copy
import json
from functools import partial
from typing import TYPE_CHECKING

from unbraid.codes.building import CustomNetworks, build_model, renderer_for, with_regressor
from unbraid.codes.model import CodeModel, is_exact
from unbraid.core.arrays import write_arrays
from unbraid.core.files import damaged, write_json
from unbraid.core.tensors import read_tensors, write_tensors
from unbraid.modalities.registry import modality_named
from unbraid.modalities.renderer import Trained
from unbraid.planning.config import RunConfig
from unbraid.runs.run import DataRecord
from unbraid.training.state import History

if TYPE_CHECKING:
    from unbraid.runs.folder import RunFolder

_SITES = "site_encoders."


def write_networks(folder: "RunFolder", networks: CodeModel) -> None:
    """Writes the weights, the history and, if the renderer learns anything, its file."""
    weights = networks.model.state_dict()
    for number, encoder in enumerate(networks.site_encoders.values()):
        weights |= encoder.state_dict(prefix=f"{_SITES}{number}.")
    names = list(networks.site_encoders)
    write_tensors(folder.weights, weights, {"sites": json.dumps(names)} if names else {})
    write_json(folder.history, networks.history)
    if networks.renderer.saved:
        write_arrays(folder.drawing, networks.renderer.pack())


def read_networks(
    folder: "RunFolder", config: RunConfig, data: DataRecord, own: CustomNetworks | None
) -> CodeModel:
    """Builds the networks that the settings call for, and fills in their weights."""
    model, head = build_model(config, data.format, len(data.classes), own)
    if head:
        model["classifier"] = head
    if data.cuts:
        model = with_regressor(model, config)
    with damaged(folder.weights):
        weights, notes = read_tensors(folder.weights)
        encoders = {
            name: copy.deepcopy(model["encoder"]).eval()
            for name in json.loads(notes.get("sites", "[]"))
        }
        for number, encoder in enumerate(encoders.values()):
            encoder.load_state_dict(
                {key: weights.pop(f"{_SITES}{number}.{key}") for key in encoder.state_dict()}
            )
        model.eval().load_state_dict(weights)
    kind = renderer_for(config, data.format)
    if not kind.saved and folder.drawing.exists():
        kind = modality_named(data.format.kind).stored_renderer or kind
    unpack = partial(kind.unpack, data.format, trained=Trained(model, config.method.content))
    renderer = folder.part(folder.drawing, unpack) if kind.saved else unpack({})
    history = folder.part(folder.history, _history_from)
    exact, device = is_exact(config, data.format), config.training.device
    return CodeModel(config.method, model, renderer, history, exact, encoders, device)


def _history_from(rows: History) -> History:
    if not rows:
        raise ValueError("it is empty")
    return [{"step": row["step"]} | row for row in rows]
