"""Every method's settings, and the pieces needed to write another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unbraid.methods.built_in import *

__all__ = [
    "AdaGvae",
    "AdaMlVae",
    "AnnealedVae",
    "Autoencoder",
    "Batch",
    "BetaTcvae",
    "BetaVae",
    "Clear",
    "ClearDebiased",
    "DipVaeI",
    "DipVaeII",
    "Dsd",
    "FactorVae",
    "Gvae",
    "Method",
    "MlVae",
    "Model",
    "Needs",
    "Phase",
    "Plain",
    "PlainDebiased",
    "Posterior",
    "PresetContext",
    "SplitAutoencoder",
    "Step",
    "SwVae",
    "SwVaeGan",
    "Term",
    "Terms",
    "autoencode",
    "register",
    "require",
]


def __getattr__(name: str) -> Any:
    # A table's run reads this package's settings, and must not wait for PyTorch.
    if name not in __all__:
        raise AttributeError(f"module 'unbraid.methods' has no attribute {name!r}")
    return getattr(import_module("unbraid.methods.built_in"), name)


def __dir__() -> list[str]:
    return __all__
