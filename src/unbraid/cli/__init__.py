"""The command line. Each command imports its work when it runs, so that `--help` is quick."""

import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from unbraid._version import __version__
from unbraid.cli import drawing, listing, studying, training, using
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
for _command in (
    using.evaluate,
    using.predict,
    using.encode,
    drawing.swap,
    drawing.interpolate,
    drawing.traverse,
    using.report,
    using.export,
    studying.audit,
    studying.score,
    studying.compare,
    studying.reproduce,
):
    app.command()(_command)
app.command("list")(listing.list_names)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    files: Annotated[
        list[str] | None,
        typer.Option("--import", metavar="FILE.py", help="Load your own methods from it first."),
    ] = None,
) -> None:
    """Separate what a sample is from how it looks, from class labels or from pairs."""
    for file in files or ():
        from unbraid.methods.importing import import_methods

        import_methods(file)


class _Notes(logging.Handler):
    """Looks standard error up at each note, since a progress bar redirects it. Says each once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            print(message, file=sys.stderr, flush=True)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    log.warning(f"Warning: {message}")


def main(arguments: Sequence[str] | None = None) -> None:
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    notes, level = _Notes(), log.level
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UnbraidWarning)
            warnings.showwarning = _show_warning
            app(arguments, prog_name="unbraid")
    except (UnbraidError, PermissionError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        log.removeHandler(notes)
        log.setLevel(level)
