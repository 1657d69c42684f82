"""The command line. It parses arguments and calls `od.`, importing that only then."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
import warnings

from ..errors import InputError


def main() -> None:
    """Results go to standard output and notes to standard error. Bad input exits 2.

    Ctrl-C, a request to stop and a closed pipe exit quietly with the shell's codes
    for them. Each unwinds the stack first, which removes any half-written file.
    """
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing makes millions of objects and next to no garbage. Sweeping them again
    # and again, and once more at exit, would take a fifth of a short run.
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
    try:
        _run()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        _drop_output()
        sys.exit(141)


def _run() -> None:
    from .commands import app, tell

    warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
    log = logging.getLogger("oddsmith")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="oddsmith")
        finally:
            sys.stdout.flush()
    except InputError as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except SystemExit as stop:
        # Typer turns a closed pipe into exit code 1, which would read as a failure.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        raise
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _drop_output()
        tell("Error: Cannot write the output, as the disk is full. Free some space.")
        sys.exit(2)


def _drop_output() -> None:
    """Keep Python from flushing into the same failure as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
