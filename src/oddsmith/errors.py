"""The one error and the one warning that oddsmith raises about its input."""

import contextlib
import difflib
import itertools
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_OURS = (f"{Path(__file__).parent}{os.sep}", contextlib.__file__)  # which wraps methods


class InputError(ValueError):
    """The data, formula or options cannot be used. The message gives the remedy."""


class NeedsWholeTable(InputError):
    """Read in pieces, the table might be misread. It is read whole if it fits."""


class AbsentColumn(InputError):
    """A table lacks the column called `name`."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class OddsmithWarning(UserWarning):
    """The result stands, but it is not quite what was asked for."""


def warn(message: str) -> None:
    """Issue a warning that points at the caller's own line."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_OURS):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, OddsmithWarning, stacklevel=level)


def listed(
    names: Iterable[object], *, most: int = 8, word: str = "and", count: int = 0
) -> str:
    """Quote names for a message: '"a", "b" and "c"'. A `count` saves reading all."""
    quoted = [f'"{name}"' for name in itertools.islice(names, most if count else None)]
    if (more := (count or len(quoted)) - most) > 0:
        quoted[most:] = [f"{more:,} more"]
    if len(quoted) < 2:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} {word} {quoted[-1]}"


def counted(number: float, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,.10g} {noun}{ending}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the likeliest intended name, or else all of them."""
    folded = {option.casefold(): option for option in known}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f'Did you mean "{folded[close[0]]}"?'
    return f"Choose from {listed(folded.values(), most=12, word='or')}."
