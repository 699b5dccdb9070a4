"""The two presets: a paper's exact recipe, and our best for the data at hand."""

from unbraid.methods.base import PresetContext, Recipe

_STANDARD_SETUP: Recipe = {  # Locatello et al., 2019
    "data.side": 64,
    "data.square": True,
    "network.kind": "standard",
    "training.steps": 300_000,
    "training.batch_size": 64,
    "training.learning_rate": 1e-4,
    "training.schedule": "constant",
}
_FAST_BY_CLASS: Recipe = {"training.steps": 2400, "training.learning_rate": 5e-3}
_FAST_SMALL_BY_CLASS: Recipe = {"training.steps": 1000, "training.learning_rate": 1.5e-2}
_FAST_BY_FACTOR: Recipe = {
    "training.steps": 6000,
    "training.batch_size": 64,
    "training.learning_rate": 4e-3,
}
_FAST_CLASSIFIER: Recipe = {"classifier.steps": 1000, "classifier.batch_size": 256}
_PAPER_CLASSIFIER: Recipe = {
    "classifier.epochs": 41,
    "classifier.learning_rate": 3e-4,
    "classifier.schedule": "constant",
}
# For the CLEAR paper's study of unseen combinations on digits, in place of its gMIG recipe.
PAPER_UNSEEN_DIGITS: Recipe = {
    "method.temperature": 0.1,
    "training.learning_rate": 1e-3,
    "training.epochs": 41,
}


def preset_recipe(context: PresetContext, source: str) -> Recipe:
    """Gives the preset's settings, before the modality and the method change any."""
    if context.preset == "fast":
        by_class = _FAST_SMALL_BY_CLASS if context.small else _FAST_BY_CLASS
        return _FAST_CLASSIFIER | (by_class if context.by_class else _FAST_BY_FACTOR)
    if not context.by_class:
        return _PAPER_CLASSIFIER | _STANDARD_SETUP
    side, rate, epochs = (28, 5e-4, 31) if context.small else (64, 3e-5, 41)
    return _PAPER_CLASSIFIER | {
        "data.side": side,
        "data.square": True,
        "data.max_train": 40_000 if source in ("styled-mnist", "colored-mnist") else None,
        "network.kind": "clear",
        "training.epochs": epochs,
        "training.learning_rate": rate,
        "training.schedule": "constant",
    }
