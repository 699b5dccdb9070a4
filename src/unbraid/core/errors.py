"""What the user is told: errors, warnings and notes."""

import difflib
import logging
import warnings
from collections.abc import Iterable

log = logging.getLogger("unbraid")


class UnbraidError(ValueError):
    """A mistake the user can mend. The message gives the cause and the remedy."""


class UnbraidWarning(UserWarning):
    """Something that works, but perhaps not as the user meant."""


def warn(message: str) -> None:
    warnings.warn(message, UnbraidWarning, stacklevel=2)


def some_of(items: Iterable[object], limit: int = 5) -> str:
    """The first few items, quoted, and how many more there are."""
    names = [repr(str(item)) for item in items]
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, or the choices when none is near."""
    names = list(known)
    nearest = difflib.get_close_matches(wrong, names, n=1, cutoff=0.6)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {some_of(names, 20)}."
