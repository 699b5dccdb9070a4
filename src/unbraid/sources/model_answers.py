"""Asking a user's model for its answers."""

import sys
from typing import Any

import numpy as np
import pandas

from unbraid.core.errors import UnbraidError
from unbraid.data.dataset import spelling

_BATCH = 64


def answers_of(model: Any, x: Any) -> Any:
    """Gives what a torch module, a scikit-learn estimator or a function makes of the samples."""
    torch = sys.modules.get("torch")  # whoever holds a module has imported it
    if torch and isinstance(model, torch.nn.Module):
        return _of_module(torch, model, x)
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
    x = x.dataset if isinstance(x, torch.utils.data.DataLoader) else x  # which may shuffle
    if isinstance(x, torch.utils.data.Dataset):
        batches = torch.utils.data.DataLoader(x, _BATCH, generator=torch.Generator())
    else:
        x = x if torch.is_tensor(x) else np.asarray(x)
        cut = (x[start : start + _BATCH] for start in range(0, len(x), _BATCH))
        batches = (part if torch.is_tensor(part) else torch.tensor(part.copy()) for part in cut)
    like, answers = next(module.parameters(), torch.zeros(())), []
    modes = {part: part.training for part in module.modules()}
    try:
        module.eval()
        for batch in batches:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            kind = like.dtype if inputs.is_floating_point() else inputs.dtype
            with torch.no_grad():
                answer = module(inputs.to(like.device, kind))
            answers.append(getattr(answer, "logits", answer).double().cpu().numpy())
    finally:
        for part, mode in modes.items():
            part.training = mode
    return np.concatenate(answers)
