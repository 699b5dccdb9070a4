"""Arguments that several commands share, and printing results."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Argument, Option

from unbraid.core.errors import UnbraidError

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A folder, zip, .npz or table, or a built-in name.", show_default=False
    ),
]
RunPath = Annotated[
    Path, Argument(metavar="RUN", help="The folder that train wrote.", show_default=False)
]

Skip = Annotated[bool, Option("--skip-unreadable", help="Leave out undecodable pictures.")]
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

_T = TypeVar("_T")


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
