"""A progress bar for long work, on a terminal only."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0


def tracked(items: Sequence[T], description: str) -> Iterator[T]:
    """The items, with a bar on standard error once the work has proved slow."""
    started = time.monotonic()
    terminal = sys.stderr is not None and sys.stderr.isatty()
    for done, item in enumerate(items):
        if terminal and time.monotonic() - started > _QUIET_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            with Progress(console=Console(stderr=True), transient=True) as bar:
                task = bar.add_task(description, total=len(items), completed=done)
                for rest in items[done:]:
                    yield rest
                    bar.advance(task)
            return
        yield item
