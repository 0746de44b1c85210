"""A line on the terminal that says what a command is busy with, and goes when it is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(doing: str, detail: Callable[[], str] = str) -> Iterator[None]:
    """`detail` is called from another thread, a few times a second."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    start = time.monotonic()

    def line() -> Text:
        return Text(f"[{time.monotonic() - start:.0f} s] {doing}{detail()}")  # a narrow terminal cuts the end

    # What is printed meanwhile goes above the line, unless it is meant for a file or a pipe.
    console = Console(stderr=True, soft_wrap=True)
    with Live(get_renderable=line, console=console, transient=True, redirect_stdout=sys.stdout.isatty()):
        yield
