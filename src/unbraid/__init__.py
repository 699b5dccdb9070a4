"""Separates content from style, or a sample into single factors, from labels or pairs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid._version import __version__
from unbraid.core.errors import UnbraidError, UnbraidWarning

if TYPE_CHECKING:
    from unbraid import losses, methods, metrics
    from unbraid.analysis import AuditResult, audit, compare
    from unbraid.estimator import Codes, Disentangler, DisentanglerRegressor, Harmonizer, load
    from unbraid.methods.registry import register
    from unbraid.sources.data_file import DataFile

__all__ = [
    "AuditResult",
    "Codes",
    "DataFile",
    "Disentangler",
    "DisentanglerRegressor",
    "Harmonizer",
    "UnbraidError",
    "UnbraidWarning",
    "__version__",
    "audit",
    "compare",
    "load",
    "losses",
    "methods",
    "metrics",
    "register",
]


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and `unbraid --help` must not wait for it.
    if name in ("losses", "methods", "metrics"):
        return import_module(f"unbraid.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
    homes = dict.fromkeys(("AuditResult", "audit", "compare"), "analysis")
    homes |= {"register": "methods", "DataFile": "sources.data_file"}
    return getattr(import_module(f"unbraid.{homes.get(name, 'estimator')}"), name)


def __dir__() -> list[str]:
    return __all__
