"""The last linear layer of a user's torch module."""

import copy
from typing import Any

import numpy as np
import torch
from torch import nn

from unbraid.core.errors import UnbraidError
from unbraid.data.predictions import Predictions
from unbraid.networks.probing import watching
from unbraid.sites.leaning.refitting import Head
from unbraid.sources.model_answers import answers_of

_AGREEING = 0.99  # of the classes, since near ties may fall either way


class OpenedModule:
    """The `features` that enter that layer for each sample, and the `own` scores that it gives."""

    def __init__(self, module: nn.Module, x: Any, predictions: Predictions) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise UnbraidError("A TorchScript module cannot be changed. Audit the original one.")
        layers, given, last = set[nn.Linear](), list[torch.Tensor](), list[Any]()

        def note(layer: nn.Module, entering: torch.Tensor, _: torch.Tensor) -> None:
            if isinstance(layer, nn.Linear):
                last[:] = [(layer, entering)]

        def keep(*_: Any) -> None:
            for layer, entering in last:
                layers.add(layer)
                given.append(entering.to("cpu", torch.float64, copy=True))

        with watching(module, note), module.register_forward_hook(keep):
            answers_of(module, x)
        count = sum(part.shape[:-1].numel() for part in given)
        if len(layers) != 1 or count != len(predictions.truth):
            raise _no_head()
        self._module, self._layer = module, layers.pop()
        self.features = torch.cat([part.flatten(0, -2) for part in given]).numpy()
        weight = self._layer.weight.double().numpy(force=True).T
        bias = 0 * weight[0] if self._layer.bias is None else self._layer.bias.tolist()
        self._weight, self._bias = weight, np.array(bias)
        outputs = self.features @ weight + self._bias
        rounding = torch.finfo(self._layer.weight.dtype).eps
        self._there, self._level = _reading(outputs, predictions, rounding)
        self.own = outputs @ self._there + self._level

    def with_head(self, head: Head) -> nn.Module:
        """Gives a copy in which the head has taken that layer's place."""
        back = np.linalg.pinv(self._there)
        weight = head.weight @ back + head.share * self._weight
        bias = (head.bias + (head.share - 1) * self._level) @ back + head.share * self._bias
        layer = nn.utils.skip_init(nn.Linear, *weight.shape).to(self._layer.weight)
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
        return copy.deepcopy(self._module, {id(self._layer): layer}).eval()


def _reading(
    outputs: np.ndarray, predictions: Predictions, rounding: float
) -> tuple[np.ndarray, float]:
    """Gives the matrix and the level that turn the layer's outputs into the model's scores."""
    known, width = np.isfinite(predictions.scores).all(1), outputs.shape[1]
    outputs, scores = outputs[known], predictions.scores[known]
    if not predictions.classes and width == 1:  # the module may scale its number
        slope, level = np.linalg.lstsq(np.c_[outputs, np.ones(len(scores))], scores[:, 0])[0]
        allowed = 0.01 * scores.std() + 2 * rounding * np.abs(scores).max()
        if np.abs(slope * outputs + level - scores).max() <= allowed:
            return np.array([[slope]]), float(level)
    elif predictions.classes:
        one_logit = np.array([[-0.5, 0.5]])
        for there in (np.eye(width), one_logit, -one_logit):
            fits = there.shape == (width, len(predictions.classes))
            if fits and ((outputs @ there).argmax(1) == scores.argmax(1)).mean() >= _AGREEING:
                return there, 0.0
    raise _no_head()


def _no_head() -> UnbraidError:
    return UnbraidError(
        "The module's answers do not come from one last nn.Linear, so it has no head to refit. "
        "Pass it as Disentangler(backbone=...), and fit that with sites=."
    )
