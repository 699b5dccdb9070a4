"""Messages are written with the command's flags. A Python caller reads arguments in their place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_names_flags = ContextVar("names flags", default=False)
_OF_SAMPLES = {"label": "y", "site": "sites", "style": "groups", "subject": "subjects"}
_OF_SAMPLES |= {"covariate": "covariates", "sequence": "sequences", "order": "order"}
_OF_CALLS = {"backbone", "method", "methods", "device", "out", "overwrite", "redo", "to"}
_OF_CALLS |= {"seen_styles", "rare_share", "splits", "seeds"}
_OF_SETTINGS = {"stack", "skip_unreadable"}
_OF_FILES = {"input", "target", "id", "ignore", "split", "exclude_class", "layer", "sample_sheet"}
_OF_FILES |= {"sep", "decimal", "encoding", "skip_rows", "skip_footer", "no_header", "samples_in"}
_OF_FILES |= {"not_missing", "missing_code", "merge_spellings", "keep_masks", *_OF_SAMPLES}
_SWITCHES = {"overwrite", "skip_unreadable", "no_header", "merge_spellings", "keep_masks"}
# What follows a flag is its value if it is quoted, is no plain word, or is one of these.
_WORDS = "none|auto|plain|style|folder|rows|columns|y|max|mean|middle|first|channels"
_VALUE = rf"""'[^']*'|"[^"]*"|[\w./=-]*(?:[A-Z\d]|[./=]\w)\w*|{_WORDS}"""
_FLAG = re.compile(rf"`[^`]*`|(?<!\S)(?:an? )?--([a-z-]+)(?: ({_VALUE})(?!\w))?")


@contextmanager
def naming_flags() -> Iterator[None]:
    """Leaves messages as they are written, for the command line."""
    token = _names_flags.set(True)
    try:
        yield
    finally:
        _names_flags.reset(token)


def either(command: str, python: str) -> str:
    """Picks the caller's wording, where the remedy in Python is no mere argument."""
    return command if _names_flags.get() else python


def for_caller(message: str) -> str:
    """Turns the flags into arguments, unless a command is running."""
    return message if _names_flags.get() else _FLAG.sub(_argument, message)


def _argument(found: re.Match[str]) -> str:
    name, value = (found[1] or "").replace("-", "_"), found[2]
    if name == "set" and value:
        key, _, value = value.partition("=")
        return f"settings={{{key!r}: {_literal(value)}}}"
    given = _literal(value) if value else "True" if name in _SWITCHES else ""
    if name in _OF_SETTINGS:
        return f"settings={{'data.{name}': {given or '...'}}}"
    if name in _OF_CALLS or (name in _OF_SAMPLES and not value):
        return f"{_OF_SAMPLES.get(name, name)}={given}"
    return f"DataFile({name}={given or '...'})" if name in _OF_FILES else found[0]


def _literal(value: str) -> str:
    return value if re.fullmatch(r"""['"].*|-?[\d.]+|N""", value) else repr(value)
