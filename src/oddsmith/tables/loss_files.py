"""A loss file: a row per true class, named in the first column; a column per action."""

import os

import numpy as np

from ..errors import InputError, warn
from . import numerals
from .objects import spelled
from .reading import read
from .spelling import MISSING_WORDS, cleaned, folded
from .syntax import parse_expression
from .table import DEFAULTS, ReadOptions, Table

_REMARKS = ("note", "remark", "comment", "description")  # columns that are no action


def read_loss_file(
    path: str | os.PathLike[str], options: ReadOptions | None = None
) -> dict[str, dict[str, float | str]]:
    """{class: {action: a number or an expression}}.

    Of the data's reading `options`, only the marks in numbers apply here too.
    """
    marks = ReadOptions(decimal=(options or DEFAULTS).decimal_mark)
    table = read(path, [], everything=True, options=marks)
    for row, why in table.ragged.items():
        raise InputError(f"At {table.where(row)}, {why}. Correct the line.")
    table = table.without_totals()
    names = [n for n in table.names if folded(n).removesuffix("s") not in _REMARKS]
    key = _class_column(table, names)
    actions = [name for name in names if name != key]
    if not table.rows or len(actions) < 2 or table.unnamed.intersection(actions):
        raise InputError(
            f"{table.origin} is not a loss. It needs a header that names each of two "
            "or more actions, and a row for each true class, named in the first column."
        )
    grid = [
        ["" if cell is None else cleaned(spelled(cell)) for cell in row]
        for row in table.frame[[key, *actions]].iter_rows()
    ]
    # All the costs are read together, so that one 1,5 settles a 1,200 elsewhere.
    words = [cell for row in grid for cell in row[1:]]
    found = numerals.read(words, np.ones(len(words), np.int64), marks, table.lean)
    for note in (
        *table.notes,
        *[f"In {table.origin}, {found.guess}"] * bool(found.guess),
    ):
        warn(note)

    loss: dict[str, dict[str, float | str]] = {}
    for row, (name, *cells) in enumerate(grid):
        if not name or name in loss:
            fault = f'gives class "{name}" again' if name else "names no true class"
            raise InputError(
                f"The loss {fault} at {table.where(row)}. Keep one row for each class."
            )
        loss[name] = {}
        for at, (action, word) in enumerate(
            zip(actions, cells, strict=True), row * len(actions)
        ):
            if np.isfinite(found.values[at]):
                loss[name][action] = float(found.values[at])
            elif word and not found.alike[at] and _is_expression(word):
                loss[name][action] = word
            elif word or folded(action) != folded(
                name
            ):  # being right may be left empty
                why = found.doubts.get(
                    at,
                    "which is neither a finite number nor an expression over columns",
                )
                raise InputError(
                    f'At {table.where(row)}, the cost of "{action}" is '
                    + (f'"{word}", {why}.' if word else "empty. Give a number.")
                )
    return loss


def _class_column(table: Table, names: list[str]) -> str:
    """The first, unless it holds costs and another lists classes from the header."""
    first = map(spelled, table.frame[names[0]]) if names else ()
    if all(word[:1].isdigit() for word in first):
        header = set(map(folded, names))
        for name in names:
            if {folded(spelled(cell)) for cell in table.frame[name]} <= header:
                return name
    return names[0] if names else ""


def _is_expression(word: str) -> bool:
    try:
        node = parse_expression(word)
    except InputError:
        return False
    # A spreadsheet turns 1-2 or 1/2 into a date, which is no subtraction.
    dated = len(word) >= 8 and not node.columns and word.count("-") == 2
    return word.lower() not in MISSING_WORDS and not dated
