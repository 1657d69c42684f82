"""Polars' threads do not survive a fork, and a child that waits for them hangs.

So a forked child codes the words of a frame in Python, and refuses to read a file
or to turn text into numbers or dates.
"""

import os

from ..errors import InputError

_used = False  # whether this process may have started Polars' threads
_stranded = False


def note_use() -> None:
    global _used
    _used = True


def stranded() -> bool:
    """Whether this is a fork of a process that had read a table."""
    return _stranded


def require_threads(work: str) -> None:
    if _stranded:
        raise InputError(
            f"Cannot {work} in a process that was forked after a table was read: "
            "Polars would hang. Pass a frame whose numbers and dates are not text, or "
            'start the workers with multiprocessing.get_context("spawn").'
        )


def _after_fork() -> None:
    global _stranded
    _stranded = _used


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
