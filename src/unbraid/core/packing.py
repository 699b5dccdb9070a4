"""Nested dataclasses of arrays as the flat members of an .npz, and back."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

_T = TypeVar("_T")


def packed(value: Any, name: str = "") -> dict[str, np.ndarray]:
    """Each array, number and text under its dotted path. A tuple also notes its length."""
    if _is_record(type(value)):
        parts = {key: getattr(value, key) for key in get_type_hints(type(value))}
    elif isinstance(value, tuple):
        parts = {"length": len(value)} | {str(place): part for place, part in enumerate(value)}
    else:
        return {name.removesuffix("."): np.asarray(value)}
    return {k: v for key, part in parts.items() for k, v in packed(part, f"{name}{key}.").items()}


def unpacked(kind: type[_T], arrays: Mapping[str, np.ndarray], name: str = "") -> _T:
    """The inverse of `packed`, by the annotations of `kind`."""
    made: Any
    if _is_record(kind):
        hints = get_type_hints(kind).items()
        made = kind(**{key: unpacked(hint, arrays, f"{name}{key}.") for key, hint in hints})
    elif get_origin(kind) is tuple:
        places = range(int(arrays[f"{name}length"]))
        made = tuple(unpacked(get_args(kind)[0], arrays, f"{name}{place}.") for place in places)
    else:
        made = arrays[name.removesuffix(".")]
        made = made if kind is np.ndarray else made.item()
    return made


def _is_record(kind: Any) -> bool:
    return is_dataclass(kind) or hasattr(kind, "_fields")
