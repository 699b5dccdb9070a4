"""The flags that say how to read data and how to train, which reach a command as two arguments."""

import re
import tomllib
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from unbraid.cli.options import Skip, flag
from unbraid.core.errors import UnbraidError, some_of, warn
from unbraid.readers.read_options import FILE_OPTIONS, JOINED, ReadOptions

Command = Callable[..., None]


def _flag(kind: Any, metavar: str, meaning: str, *names: str, **limits: Any) -> Any:
    return Annotated[kind | None, flag(metavar, meaning, ..., *names, **limits)]


def _switch(name: str, meaning: str) -> Any:
    return Annotated[bool, flag(None, meaning, ..., name)]


_FLAGS = {
    "method": _flag(str, "NAME", "A name or FILE.py:Class; by default the best for this data."),
    "seed": _flag(int, "N", "Of the split, weights and batches; 0 by default."),
    "label": _flag(list[str], "COL", "The column of classes: or a factor, or a DICOM field."),
    "inputs": _flag(list[str], "COL", "A column or a glob to learn from; repeatable.", "--input"),
    "style": _flag(list[str], "COL", "A column of styles, for splits and scores; repeatable."),
    "sites": _flag(list[str], "COL", "A column of sites, or of batches; repeatable.", "--site"),
    "subject": _flag(
        list[str], "COL", "A column of patients or replicates, kept together; repeatable."
    ),
    "sequence": _flag(
        list[str], "COL", "A column of clips or series, whose samples give pairs; repeatable."
    ),
    "order": _flag(str, "COL", "A sample's place in its batch's run, or in its sequence."),
    "target": _flag(list[str], "COL", "A column with a number to predict, in place of --label."),
    "covariates": _flag(
        list[str], "COL", "Real variation to keep, such as age; repeatable.", "--covariate"
    ),
    "exclude_classes": _flag(list[str], "NAME", "A class to omit; repeatable.", "--exclude-class"),
    "id": _flag(list[str], "COL", "A column that names the samples in output files."),
    "ignore": _flag(list[str], "COL", "A column or a glob to pass over; repeatable."),
    "split": _flag(str, "COL[=VALUE]", "The data's own split, or the rows to hold out; or none."),
    "sample_sheet": _flag(str, "FILE", "A table that describes a matrix's samples by name."),
    "samples_in": _flag(str, "rows|columns", "Where a matrix has its samples."),
    "layer": _flag(str, "NAME", "The layer of an .h5ad to read in place of X."),
    "not_missing": _flag(list[str], "NAME", "A class or site, such as NA, to keep; repeatable."),
    "missing_codes": _flag(
        list[str],
        "VALUE",
        "What stands for a missing number, or none; repeatable.",
        "--missing-code",
    ),
    "merge_spellings": _switch(
        "--merge-spellings", "Ignore case, spaces and a full stop in names."
    ),
    "keep_masks": _switch("--keep-masks", "Take masks in a folder for samples too."),
    "backbone": _flag(str, "NAME", "A pretrained model, by name or folder; auto; or none."),
    "stack": _flag(str, "HOW", "For slices or frames: max, mean, middle, first or channels."),
    "skip_unreadable": Skip,
    "preset": _flag(str, "fast|paper", "Our best recipe (default), or the paper's."),
    "steps": _flag(int, "N", "Training steps."),
    "device": _flag(str, "D", "auto (default), cpu, cuda or mps."),
    "config": _flag(Path, "FILE.toml", "Settings, as `list methods` names them."),
    "assignments": _flag(list[str], "KEY=VALUE", "One setting; repeatable.", "--set"),
    "sep": _flag(str, "C", "A table's separator: a character, tab or space."),
    "decimal": _flag(str, "C", "A table's decimal mark: . or ,"),
    "encoding": _flag(str, "NAME", "A table's encoding, such as utf-8 or cp1251."),
    "skip_rows": _flag(int, "N", "Lines above a table's header.", min=0),
    "skip_footer": _flag(int, "N", "Lines below a table's last sample.", min=0),
    "no_header": _switch("--no-header", "Name a table's columns 'column 1' and so on."),
}
_SETTINGS = {
    "method": "method.name",
    "seed": "seed",
    "backbone": "data.backbone",
    "stack": "data.stack",
    "skip_unreadable": "data.skip_unreadable",
    "preset": "preset",
    "steps": "training.steps",
    "device": "training.device",
}
COLUMNS = ("label", "target", "inputs", "style", "sites")
# These go with any data, whether it is to train or is new to a run.
NEW = (
    "id",
    "ignore",
    "sample_sheet",
    "samples_in",
    "layer",
    "not_missing",
    "missing_codes",
    "merge_spellings",
    "keep_masks",
)
_OF_PICTURES = ("backbone", "stack", "skip_unreadable")
_ROLES = (*COLUMNS, "subject", "covariates", "order")
READ = (*_ROLES, "exclude_classes", "split", *NEW, *_OF_PICTURES)
FIT = ("preset", "steps", "device", "config", "assignments")


def takes(*names: str) -> Callable[[Command], Command]:
    """Gives a command these flags, and --sep and its like.

    Their values reach it as `read_options` and, if it has that parameter, as dotted `settings`.
    """

    def decorate(command: Command) -> Command:
        own = dict(signature(command).parameters)
        del own["read_options"]
        has_settings = own.pop("settings", None)
        for name in (flags := (*names, *FILE_OPTIONS)):
            kind = _FLAGS[name]
            default = False if kind.__origin__ is bool else None
            own[name] = Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)

        @wraps(command)
        def with_flags(**arguments: Any) -> None:
            values = {name: arguments.pop(name) for name in flags}
            passed = {k: v for k, v in values.items() if v is not None and v is not False}
            read = {f.name: passed[f.name] for f in fields(ReadOptions) if f.name in passed}
            read = {k: _settled(k, v) if isinstance(v, list) else v for k, v in read.items()}
            arguments |= {"settings": _settings(passed)} if has_settings else {}
            command(**arguments, read_options=ReadOptions(**read))

        with_flags.__signature__ = Signature([*own.values()])  # type: ignore[attr-defined]
        with_flags.__annotations__ = {name: part.annotation for name, part in own.items()}
        return with_flags

    return decorate


def _settled(name: str, given: list[str]) -> Any:
    """Settles a flag that was given several times. Columns that name something combine."""
    if name in ("style", "subject", "sequence", "id"):
        return JOINED.join(given)
    if name not in ("label", "target"):
        return tuple(given)
    if len(set(given)) > 1:
        warn(f"--{name} takes one column, so of {some_of(given)} the last is used.")
    return given[-1]


def _settings(passed: dict[str, Any]) -> dict[str, Any]:
    """Gathers the settings from the file, then each --set, then the other flags."""
    settings = _read_config(passed["config"]) if "config" in passed else {}
    for assignment in passed.get("assignments", ()):
        key, equals, value = assignment.partition("=")
        if not equals:
            remedy = "Write KEY=VALUE, such as method.beta=0.5."
            raise UnbraidError(f"Cannot read --set {assignment}. {remedy}")
        settings[key.strip()] = value.strip()
    settings = {"method.name" if key == "method" else key: value for key, value in settings.items()}
    return settings | {key: passed[name] for name, key in _SETTINGS.items() if name in passed}


def _read_config(path: Path) -> dict[str, Any]:
    from unbraid.core.settings import flatten
    from unbraid.readers.text_files import read_text

    try:
        return flatten(tomllib.loads(re.sub("\r\n?", "\n", read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise UnbraidError(f"{path} is not valid TOML: {error}. Mend that line.") from error
