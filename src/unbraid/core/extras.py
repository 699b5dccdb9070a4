"""Libraries that only some users need."""

from importlib import import_module
from typing import Any

from unbraid.core.errors import UnbraidError


def optional(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UnbraidError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). In "
            f'your clone of unbraid, run: pip install ".[{extra}]"'
        ) from error
