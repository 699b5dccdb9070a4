"""Separates content from style, or a sample into single factors, from labels or pairs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid._version import __version__
from unbraid.core.errors import UnbraidError, UnbraidWarning

if TYPE_CHECKING:
    from unbraid import losses, methods, metrics
    from unbraid.analysis import AuditResult, ValidationResult, audit, compare, validate
    from unbraid.estimator.base import Codes
    from unbraid.estimator.classifier import Disentangler
    from unbraid.estimator.harmonizer import Harmonizer
    from unbraid.estimator.loading import load
    from unbraid.estimator.regressor import DisentanglerRegressor
    from unbraid.methods.registry import register
    from unbraid.model_analysis import ModelAuditResult
    from unbraid.refitting.refitting import RefitResult
    from unbraid.sources.data_file import DataFile

__all__ = [
    "AuditResult",
    "Codes",
    "DataFile",
    "Disentangler",
    "DisentanglerRegressor",
    "Harmonizer",
    "ModelAuditResult",
    "RefitResult",
    "UnbraidError",
    "UnbraidWarning",
    "ValidationResult",
    "__version__",
    "audit",
    "compare",
    "load",
    "losses",
    "methods",
    "metrics",
    "register",
    "validate",
]
_HOMES = dict.fromkeys(
    ("AuditResult", "ValidationResult", "audit", "compare", "validate"), "analysis"
) | {
    "Codes": "estimator.base",
    "DataFile": "sources.data_file",
    "Disentangler": "estimator.classifier",
    "DisentanglerRegressor": "estimator.regressor",
    "Harmonizer": "estimator.harmonizer",
    "ModelAuditResult": "model_analysis",
    "RefitResult": "refitting.refitting",
    "load": "estimator.loading",
    "register": "methods.registry",
}


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and `unbraid --help` must not wait for it.
    if name in ("losses", "methods", "metrics"):
        return import_module(f"unbraid.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
    return getattr(import_module(f"unbraid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
