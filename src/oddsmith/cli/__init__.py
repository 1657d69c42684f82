"""The command line. It parses arguments and calls `od.`, importing that only then."""

import logging
import os
import sys
import warnings

from ..errors import InputError
from .commands import app, tell


def main() -> None:
    """Results go to standard output and notes to standard error. Bad input exits 2."""
    warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
    log = logging.getLogger("oddsmith")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        try:
            app(prog_name="oddsmith")
        finally:
            sys.stdout.flush()
    except InputError as error:
        tell(f"Error: {error}")
        sys.exit(2)
    except BrokenPipeError:
        # The reader has what it wanted. Python must not flush into the pipe again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
