"""What the user is told: errors, warnings and notes."""

import difflib
import logging
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from itertools import takewhile
from traceback import walk_stack
from typing import Any

from unbraid.core.arguments import for_caller


def _worded(record: logging.LogRecord) -> bool:
    record.msg = for_caller(record.msg)
    return True


log = logging.getLogger("unbraid")
log.addFilter(_worded)
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


class UnbraidError(ValueError):
    """A mistake that the caller can mend. The message gives the cause and the remedy.

    It is a `ValueError`. The command line prints it, and exits with the status 2.
    """

    def __str__(self) -> str:
        return for_caller(super().__str__())


class UnbraidWarning(UserWarning):
    """A warning of something that works, but perhaps not as meant, such as a row left out.

    To stop at each one, use `warnings.simplefilter("error", unbraid.UnbraidWarning)`.
    """


def warn(message: str) -> None:
    """Gives an `UnbraidWarning`, which the command line prints once."""
    for record in _records.get():
        record.append(message)
    frames = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    ours = sum(1 for _ in takewhile(lambda name: name.startswith("unbraid."), frames))
    warnings.warn(for_caller(message), UnbraidWarning, stacklevel=ours + 1)  # the caller's line


@contextmanager
def recording() -> Iterator[list[str]]:
    """Gives a list of what `warn` says within the block, whatever the caller's filters hide."""
    token = _records.set((*_records.get(), record := list[str]()))
    try:
        yield record
    finally:
        _records.reset(token)


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """Quotes the first few items, and says how many more there are."""
    names = [repr(str(item)) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def near_match(wrong: str, known: Iterable[str]) -> str:
    """Gives a question with the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(wrong, list(known), n=1, cutoff=0.6)
    return f"Did you mean {nearest[0]!r}?" if nearest else ""


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Gives a sentence with the nearest known name, or the choices when none is near."""
    names = list(known)
    return near_match(wrong, names) or f"Choose from {some_of(names, 20)}."


def optional(module: str, extra: str, purpose: str) -> Any:
    """Imports a library that only some users need, or raises an error that names its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnbraidError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({error}). In "
            f'your clone of unbraid, run: pip install ".[{extra}]"'
        ) from error
