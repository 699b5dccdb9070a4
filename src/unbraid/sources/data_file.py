"""The flags that say how to read data, for a Python program."""

import os
from dataclasses import fields
from typing import Any

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.readers.read_options import JOINED, ReadOptions

_PLURALS = {"input": "inputs", "site": "sites", "covariate": "covariates"}
_PLURALS |= {"exclude_class": "exclude_classes", "missing_code": "missing_codes"}


class DataFile:
    """A file or a folder, with the flags that say how to read it, to pass in place of X.

    `Disentangler`, `DisentanglerRegressor`, `audit` and `compare` take it.

    Args:
        path: as the command line takes it.
        flags: each by its name, with underscores: `label="diagnosis"` for `--label diagnosis`,
            `keep_masks=True`, or `ignore=["Location_*", "date"]` for one that is repeated.

    Examples:
        >>> import unbraid
        >>> counts = unbraid.DataFile("counts.tsv", sample_sheet="samples.csv", site="batch")
        >>> counts.options.sites
        ('batch',)
    """

    def __init__(self, path: str | os.PathLike[str], **flags: Any) -> None:
        defaults, given = {field.name: field.default for field in fields(ReadOptions)}, {}
        for flag, value in ((flag, value) for flag, value in flags.items() if value is not None):
            if flag in ("stack", "skip_unreadable"):
                raise UnbraidError(
                    f"{flag} is a setting. Give it as settings={{'data.{flag}': ...}}."
                )
            if (name := _PLURALS.get(flag, flag)) not in defaults:
                known = [*_PLURALS, *(name for name in defaults if name not in _PLURALS.values())]
                raise UnbraidError(f"DataFile has no flag {flag!r}. {suggestion(flag, known)}")
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            if defaults[name] == ():
                value = tuple(map(str, [value] if isinstance(value, str | int | float) else value))
            elif isinstance(value, list | tuple):
                value = JOINED.join(value)
            given[name] = value
        self.path, self.options = path, ReadOptions(**given)

    def __repr__(self) -> str:
        return f"DataFile({os.fspath(self.path)!r})"
