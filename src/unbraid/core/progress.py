"""Progress with the time left, on standard error, for whoever is watching or asks for notes."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unbraid.core.errors import log

_SECONDS_BETWEEN_LINES = 10.0
Advance = Callable[[int], None]


def duration(seconds: float) -> str:
    """Spells a length of time, such as "40 s" or "12 min"."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def shows_bars() -> bool:
    """Tells whether someone is watching a terminal."""
    return log.isEnabledFor(logging.INFO) and sys.stderr.isatty()


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Advance]:
    """Yields a function to call with each amount of work that has been finished."""
    if shows_bars():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(title), total=total, completed=done)
            yield lambda amount: bar.advance(task, amount)
    elif _is_waiting():
        widths = [0]

        def overwrite(line: str) -> None:
            print(f"\r{line.ljust(widths[-1])}", end="", file=sys.stderr, flush=True)
            widths.append(len(line))

        yield _as_lines(title, total, done, overwrite)
        if widths[-1]:
            overwrite("")
    else:
        yield _as_lines(title, total, done, log.info)


def _is_waiting() -> bool:
    """Tells whether someone waits at a notebook or a prompt, who has not set the logger's level."""
    is_interactive = "ipykernel" in sys.modules or hasattr(sys, "ps1")
    return is_interactive and not log.level and not log.isEnabledFor(logging.INFO)


def _as_lines(title: str, total: int, done: int, say: Callable[[str], None]) -> Advance:
    began = shown = time.monotonic()
    fresh = 0

    def advance(amount: int) -> None:
        nonlocal fresh, shown
        fresh += amount
        now, left = time.monotonic(), total - done - fresh
        if now - shown >= _SECONDS_BETWEEN_LINES and fresh and left > 0:
            shown = now
            wait = duration((now - began) * left / fresh)
            say(f"{title}: {done + fresh:,} of {total:,}, about {wait} left")

    return advance
