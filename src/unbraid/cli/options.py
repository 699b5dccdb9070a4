"""Arguments that several commands share, and printing results."""

import json
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Context, Option

from unbraid.core.errors import UnbraidError
from unbraid.readers.read_options import ReadOptions


def argument(metavar: str, meaning: str, default: Any = ...) -> Any:
    """Gives a positional argument, which is required unless it has a default."""
    return Argument(default, metavar=metavar, help=meaning, show_default=False)


def flag(metavar: str | None, meaning: str, default: Any = ..., *names: str, **more: Any) -> Any:
    """Gives an option, which is required unless it has a default."""
    return Option(default, *names, metavar=metavar, help=meaning, **more)


def _needs_no_options(context: Context, dry_run: bool) -> bool:
    for parameter in context.command.params if dry_run else ():
        parameter.required &= parameter.param_type_name != "option"
    return dry_run


Data = Annotated[str, argument("DATA", "A folder, zip, .npz or table, or a built-in name.")]
RunPath = Annotated[Path, argument("RUN", "The folder that train wrote.")]
Skip = Annotated[bool, Option("--skip-unreadable", help="Leave out undecodable pictures.")]
Replace = Annotated[bool, Option("--overwrite", help="Replace a file that unbraid did not write.")]
DryRun = Annotated[
    bool,
    Option(
        "--dry-run",
        help="Print how the data is understood, and stop.",
        is_eager=True,
        callback=_needs_no_options,
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one flat object of numbers.")]
PRIOR = flag("balanced|training", "'training' suits data like the training data.", "balanced")
JOBS = flag("N", "Runs at once; by default one a core.", None, min=1)
RAY = flag("ADDRESS", "A Ray cluster to run on, in place of this machine.", None)
REDO = flag("NAME", "Train this method's runs again; repeatable.", None)
SEEN_STYLES = flag("K,K", "Styles that each class shows in training.", None)

_T = TypeVar("_T")


def listed(text: str | None, kind: Callable[[str], _T], option: str) -> list[_T]:
    """Reads the distinct values of an option that has commas between them."""
    parts = filter(None, map(str.strip, (text or "").split(",")))
    try:
        return list(dict.fromkeys(map(kind, parts)))
    except ValueError as error:
        remedy = "Give numbers with commas between them."
        raise UnbraidError(f"Cannot read {option} {text}. {remedy}") from error


def command_of(context: Context) -> str:
    """Gives the command for a page that may be shared, with absolute paths cut to their names."""
    words = []
    for word in context.obj:
        flag, equals, value = word.partition("=") if word.startswith("--") else ("", "", word)
        words.append(flag + equals + (Path(value).name if os.path.isabs(value) else value))
    return shlex.join(["unbraid", *words])


def print_dry_run(
    data: str, options: ReadOptions, settings: Mapping[str, Any], split: str = ""
) -> None:
    """Prints how the data is understood, for `--dry-run`."""
    from unbraid.planning.dry_run import dry_run

    print(dry_run(data, options, settings, split))


def print_scores(scores: Mapping[str, float], as_json: bool = False) -> None:
    """Prints a line for each score, or one JSON object."""
    if as_json:
        print(json.dumps(scores))
    else:
        for name, value in scores.items():
            print(f"{name:<26}{value:>10.4f}")
