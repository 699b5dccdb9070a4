"""The command line. Each command imports its work when it runs, so that `--help` is quick."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer

from unbraid._version import __version__
from unbraid.cli import drawing, listing, sites, studying, training, using
from unbraid.cli.options import flag
from unbraid.core.arguments import naming_flags
from unbraid.core.errors import UnbraidError, UnbraidWarning, log
from unbraid.core.process import tune_process

app = typer.Typer(
    name="unbraid",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(training.demo)
app.command("train")(training.train_command)
_APPLY = (using.evaluate, using.predict, using.encode, sites.adapt, sites.harmonize)
_DRAW = (drawing.swap, drawing.interpolate, drawing.traverse)
_STUDY = (studying.audit, studying.validate, studying.score, studying.compare, studying.reproduce)
for _command in (*_APPLY, *_DRAW, using.report, using.export, *_STUDY):
    app.command()(_command)
app.command("list")(listing.list_names)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: bool = flag(None, "Print the version.", False, "--version", callback=_print_version),
    files: list[str] | None = flag(
        "FILE.py", "Load your own methods from it first.", None, "--import"
    ),
) -> None:
    """Separate what a sample is from how it looks, from class labels or from pairs."""
    for file in files or ():
        from unbraid.methods.importing import import_methods

        import_methods(file)


class _Notes(logging.Handler):
    """A handler that says each note once. It looks stderr up each time, as a bar redirects it."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr, flush=True)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    log.warning(f"Warning: {message}")


@naming_flags()
def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command. A user's mistake ends it with a message and the exit status 2."""
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    notes, level = _Notes(), log.level
    log.addHandler(notes)
    logging.getLogger("tifffile").addHandler(quiet := logging.NullHandler())  # a line for each file
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=UnbraidWarning):
            warnings.showwarning = _show_warning
            given = sys.argv[1:] if arguments is None else list(arguments)
            app(arguments, prog_name="unbraid", obj=given)
    except (UnbraidError, PermissionError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(notes)
        logging.getLogger("tifffile").removeHandler(quiet)
        log.setLevel(level)
