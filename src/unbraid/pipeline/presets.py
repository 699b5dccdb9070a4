"""The two presets: a paper's exact recipe, and our best for the data at hand."""

from unbraid.methods.base import PresetContext, Recipe
from unbraid.modalities.formats import Kind
from unbraid.modalities.text.bart import DEFAULT_NAME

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


# What replaces the recipes for pixels, in each method that has the setting.
_VECTORS: Recipe = {
    "network.kind": "mlp",
    "method.augment": 0.0,
    "method.reconstruction": "squared",
    "method.comparison": "squared",
}
_FAST_BY_KIND: dict[Kind, Recipe] = {
    "table": {
        "network.width": 8,
        "network.depth": 1,
        "network.dropout": 0.1,
        "method.switching": 5.0,
        "training.steps": 3000,
        "training.batch_size": 64,
        "training.learning_rate": 3e-3,
        "training.weight_decay": 0.05,
    },
    "features": {
        "network.depth": 1,
        "network.dropout": 0.3,
        "method.switching": 5.0,
        "training.steps": 1000,
        "training.batch_size": 64,
        "training.learning_rate": 1e-3,
        "training.weight_decay": 0.05,
    },
    "text": {
        "network.kind": "mean-token",
        "network.depth": 1,
        "network.dropout": 0.5,
        "training.steps": 800,
        "training.batch_size": 32,
        "training.learning_rate": 2e-3,
        "training.weight_decay": 0.05,
        "method.beta": 0.01,
    },
}
# The CLEAR paper gives the networks and the losses, and no settings. These are our reading.
_PAPER_TEXT: Recipe = {
    "network.kind": "end-token",
    "network.width": 48,
    "network.depth": 1,
    "method.code_size": 256,
    "method.beta": 1 / 128,
    "method.reconstruction": "cross-entropy",
    "training.epochs": 10,
    "training.batch_size": 32,
    "training.learning_rate": 5e-4,
}
_BACKBONE_SIDES = (112, 224)  # whole patches of 14 and of 16


def kind_recipe(context: PresetContext, source_side: float = 0) -> Recipe:
    """Applied after the method's own recipe, which is for pixels."""
    if context.kind == "pictures":
        return {}
    recipe = _VECTORS | (_FAST_BY_KIND[context.kind] if context.preset == "fast" else {})
    if context.kind == "text":
        recipe |= {"data.backbone": DEFAULT_NAME} | (
            _PAPER_TEXT if context.preset == "paper" else {}
        )
        if not context.by_class:  # there beta is the method itself
            del recipe["method.beta"]
    if context.kind == "features":
        recipe["data.side"] = _BACKBONE_SIDES[source_side > 128]
    return recipe


def preset_recipe(context: PresetContext, source: str) -> Recipe:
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
