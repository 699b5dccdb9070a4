"""Asking a user's model for its answers."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import spelling

_BATCH = 64


def is_module(model: Any) -> bool:
    """Tells whether it is a torch module. Whoever holds one has imported PyTorch."""
    return "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module)


def answers_of(model: Any, x: Any) -> Any:
    """Gives what a torch module, a scikit-learn estimator or a function makes of the samples."""
    if is_module(model):
        return _of_module(sys.modules["torch"], model, x)
    if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
        return pandas.DataFrame(model.predict_proba(x), columns=[*map(spelling, model.classes_)])
    if not callable(ask := getattr(model, "predict", model)):
        raise UnbraidError(
            f"model is a {type(model).__name__}, which cannot predict. Give a torch module, an "
            "estimator or a function, or pass its answers as predictions=."
        )
    return ask(x)


def _of_module(torch: Any, module: Any, x: Any) -> np.ndarray:
    """Runs the module as in testing, over the samples in their order, and leaves it as it was."""
    takes_tokens = any(isinstance(part, torch.nn.Embedding) for part in module.modules())
    like, answers = next(module.parameters(), torch.zeros(())), []
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        for inputs in batches_of(torch, x):
            kind = inputs.dtype if takes_tokens and not inputs.is_floating_point() else like.dtype
            try:
                with torch.no_grad():
                    answer = module(inputs.to(like.device, kind))
            except RuntimeError as error:
                raise UnbraidError(
                    f"The module cannot take a batch of the shape {tuple(inputs.shape)}. Give X "
                    f"as it was given in training. ({str(error).splitlines()[0]})"
                ) from None
            answers.append(getattr(answer, "logits", answer).double().cpu().numpy())
    finally:
        for part, mode in modes.items():
            part.training = mode
    return np.concatenate(answers)


def batches_of(torch: Any, x: Any) -> Iterator[Any]:
    """Gives the samples as tensors, in an order that y can follow."""
    return (batch[0] if isinstance(batch, list | tuple) else batch for batch in _batches(torch, x))


def _batches(torch: Any, x: Any) -> Iterable[Any]:
    data = torch.utils.data
    if isinstance(x, data.DataLoader):
        if isinstance(x.sampler, data.RandomSampler):
            own = {"collate_fn": x.collate_fn, "generator": torch.Generator()}
            return iter(data.DataLoader(x.dataset, x.batch_size, **own))
        if isinstance(x.sampler, data.SubsetRandomSampler | data.WeightedRandomSampler):
            raise UnbraidError("X draws its samples at random. Pass a Subset, in the order of y.")
        return iter(x)
    if isinstance(x, data.Dataset):
        return iter(data.DataLoader(x, _BATCH, generator=torch.Generator()))
    x = x if torch.is_tensor(x) else np.asarray(x, float if hasattr(x, "columns") else None)
    cut = (x[start : start + _BATCH] for start in range(0, len(x), _BATCH))
    return (part if torch.is_tensor(part) else torch.tensor(part.copy()) for part in cut)
