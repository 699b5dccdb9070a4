"""Arguments that several commands share, and printing results."""

import inspect
import json
import re
import tomllib
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from unbraid.core.errors import UnbraidError

if TYPE_CHECKING:
    from unbraid.readers.read_options import ReadOptions

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A folder, zip, .npz or table, or a built-in name.", show_default=False
    ),
]
RunPath = Annotated[
    Path, Argument(metavar="RUN", help="The folder that train wrote.", show_default=False)
]

Label = Annotated[str | None, Option(metavar="COL", help="A table's column of classes.")]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input", metavar="COL", help="A table's column of paths, text or features; repeatable."
    ),
]
Style = Annotated[
    str | None, Option(metavar="COL", help="A table's column of styles, for splits and scores.")
]
Excluded = Annotated[
    list[str] | None, Option(metavar="NAME", help="A class to leave out; repeatable.")
]
Backbone = Annotated[
    str | None, Option(metavar="NAME", help="A frozen pretrained model, by name or folder.")
]
Skip = Annotated[
    bool, Option("--skip-unreadable", help="Leave out pictures that cannot be decoded.")
]

Preset = Annotated[
    str | None, Option(metavar="fast|paper", help="Our best recipe (default), or the paper's.")
]
Steps = Annotated[int | None, Option(metavar="N", help="Training steps.")]
Device = Annotated[str | None, Option(metavar="D", help="auto (default), cpu, cuda or mps.")]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Settings, as `list methods` names them.")
]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")
]

Jobs = Annotated[
    int | None, Option(metavar="N", min=1, help="Runs at once; by default one a core.")
]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Ray cluster to run on, in place of this machine.")
]
Redo = Annotated[
    list[str] | None, Option(metavar="NAME", help="Train this method's runs again; repeatable.")
]
SeenStyles = Annotated[
    str | None, Option(metavar="K,K", help="Styles that each class shows in training.")
]

Prior = Annotated[
    str, Option(metavar="balanced|training", help="'training' suits data like the training data.")
]
Replace = Annotated[bool, Option("--overwrite", help="Replace a file that unbraid did not write.")]
AsJson = Annotated[bool, Option("--json", help="Print one flat object of numbers.")]

_FILE_OPTIONS = {
    "sep": Annotated[
        str | None, Option(metavar="C", help="A table's separator: a character, tab or space.")
    ],
    "decimal": Annotated[str | None, Option(metavar="C", help="A table's decimal mark: . or ,")],
    "encoding": Annotated[
        str | None, Option(metavar="NAME", help="A table's encoding, such as utf-8 or cp1251.")
    ],
    "skip_rows": Annotated[
        int | None, Option(metavar="N", min=0, help="Lines above a table's header.")
    ],
    "skip_footer": Annotated[
        int | None, Option(metavar="N", min=0, help="Lines below a table's last sample.")
    ],
}
FileOptions = Mapping[str, Any]
_T = TypeVar("_T")


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --sep and its like. Their values reach it together, as `file_options`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        file_options = {name: arguments.pop(name) for name in _FILE_OPTIONS}
        command(**arguments, file_options=file_options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "file_options"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _FILE_OPTIONS.items()
    ]
    with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_options.__annotations__ = {part.name: part.annotation for part in own + added}
    return with_options


def read_options(
    file_options: FileOptions,
    label: str | None = None,
    inputs: list[str] | None = None,
    style: str | None = None,
    excluded: list[str] | None = None,
) -> "ReadOptions":
    from unbraid.readers.read_options import ReadOptions

    return ReadOptions(label, tuple(inputs or ()), style, tuple(excluded or ()), **file_options)


def dotted_settings(
    config: Path | None, assignments: list[str] | None, flags: Mapping[str, Any]
) -> dict[str, Any]:
    """The file, then each --set, then the flags that were passed."""
    settings = _read_config(config) if config else {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UnbraidError(
                f"Cannot read --set {assignment}. Write KEY=VALUE, such as method.beta=0.5."
            )
        settings[key.strip()] = value.strip()
    settings = {"method.name" if key == "method" else key: value for key, value in settings.items()}
    return settings | {key: value for key, value in flags.items() if value is not None}


def fit_flags(
    preset: str | None, steps: int | None, device: str | None, skip: bool, backbone: str | None
) -> dict[str, Any]:
    return {
        "preset": preset,
        "training.steps": steps,
        "training.device": device,
        "data.backbone": backbone,
        "data.skip_unreadable": skip or None,
    }


def _read_config(path: Path) -> dict[str, Any]:
    from unbraid.core.settings import flatten
    from unbraid.readers.text_files import read_text

    try:
        return flatten(tomllib.loads(re.sub("\r\n?", "\n", read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise UnbraidError(f"{path} is not valid TOML: {error}. Mend that line.") from error


def listed(text: str | None, kind: Callable[[str], _T], option: str) -> list[_T]:
    try:
        return list(
            dict.fromkeys(kind(part.strip()) for part in (text or "").split(",") if part.strip())
        )
    except ValueError as error:
        raise UnbraidError(
            f"Cannot read {option} {text}. Give numbers with commas between them."
        ) from error


def print_scores(scores: Mapping[str, float], as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(scores))
    else:
        for name, value in scores.items():
            print(f"{name:<22}{value:>10.4f}")
