"""Standing in for a part of a run whose file cannot be read, so that the other parts still work."""

from typing import Any, NoReturn, TypeVar

from unbraid.core.errors import UnbraidError

_T = TypeVar("_T")


class Damaged:
    """A stand-in for a damaged part. Any use of it raises the error that names the file."""

    def __init__(self, fault: str) -> None:
        self.fault = fault

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else UnbraidError(self.fault)

    def _refuse(self, *_: Any) -> NoReturn:
        raise UnbraidError(self.fault)

    __bool__ = __len__ = __getitem__ = _refuse


def intact(part: _T) -> _T | None:
    """Gives the part, or None if it is damaged, for a use that can do without it."""
    return None if isinstance(part, Damaged) else part
