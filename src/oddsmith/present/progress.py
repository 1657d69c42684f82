"""A progress bar for long work, on a terminal only."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ..compute.pieces import unheard

T = TypeVar("T")

_QUIET_SECONDS = 1.0


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def tracked(items: Sequence[T], description: str) -> Iterator[T]:
    """The items, with a bar on standard error once the work has proved slow."""
    started = time.monotonic()
    terminal = _on_terminal()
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


class Passes:
    """Counts the passes over a table in pieces, and the rows done in each."""

    def __init__(self) -> None:
        self.number, self.started = 0, time.monotonic()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[Callable[[int], None]]:
        self.number += 1
        if not _on_terminal():
            yield unheard
            return
        done, line = 0, ""

        def advance(rows: int) -> None:
            nonlocal done, line
            done += rows
            if time.monotonic() - self.started > _QUIET_SECONDS:
                line = f"Pass {self.number}" + (f": {done:,} rows" if done else "")
                print(line, end="\r", file=sys.stderr, flush=True)

        try:
            advance(0)
            yield advance
        finally:
            if line:
                print(" " * len(line), end="\r", file=sys.stderr, flush=True)
