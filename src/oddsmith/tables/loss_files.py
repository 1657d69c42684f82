"""A loss file: a row per true class, named in the first column; a column per action."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, warn
from . import numerals
from .layout import says_total
from .objects import spelled, spelled_alike
from .reading import read
from .spelling import MISSING_WORDS, cleaned, folded
from .syntax import parse_expression
from .table import DEFAULTS, ReadOptions, Table

_REMARKS = ("note", "remark", "comment", "description")  # columns that are no action
_DECIDED = re.compile(r"decision|decide|action|predict|choice")
_COST = re.compile(r"cost|loss|penalt")


def read_loss_file(source: Any, options: ReadOptions | None = None) -> dict[str, Any]:
    """{class: {action: a number or an expression}}, from a path or a frame.

    A single column of costs gives {class: the cost of missing it}.

    Of the data's reading `options`, only the marks in numbers apply here too.
    """
    marks = ReadOptions(decimal=(options or DEFAULTS).decimal_mark)
    table = read(_with_index(source), [], everything=True, options=marks)
    if not table.parts and hasattr(source, "columns"):
        table = replace(table, origin="the loss table")
    for row, why in table.ragged.items():
        raise InputError(f"At {table.where(row)}, {why}. Correct the line.")
    names = [n for n in table.names if folded(n).removesuffix("s") not in _REMARKS]
    key = _class_column(table, names)
    actions = [name for name in names if name != key]
    classes = [folded(spelled(cell)) for cell in table.frame[key]] if key else []
    if classes and says_total(classes[-1]):  # elsewhere, "total" is a data column
        table = table.without_totals()
    if _DECIDED.match(folded(key)):
        raise InputError(
            f'The rows of {table.origin} are headed "{key}", but each row must be a '
            "true class and each column an action. Transpose it, or if the rows are "
            'the true classes, head them "truth".'
        )
    single = len(actions) == 1 and bool(_COST.search(folded(actions[0])))
    if (
        not table.rows
        or (len(actions) < 2 and not single)
        or table.unnamed.intersection(actions)
        or folded(key) in classes  # a column of costs, in a table with no labels
    ):
        raise InputError(
            f"{table.origin} is not a loss. It needs a header that names each of two "
            "or more actions, and a row for each true class, named in the first "
            "column. "
            'For the cost of missing each class, use the columns "class" and "cost".'
        )
    # All the costs are read together, so that one 1,5 settles a 1,200 elsewhere.
    costs = [cell for row in table.frame[actions].iter_rows() for cell in row]
    words = [cleaned(word or "") for word in spelled_alike(costs, marks.decimal)]
    found = numerals.read(
        words, np.ones(len(words), np.int64), marks, table.lean, commas=table.commas
    )
    for note in (
        *table.notes,
        *[f"In {table.origin}, {found.guess}"] * bool(found.guess),
    ):
        warn(note)

    loss: dict[str, dict[str, float | str]] = {}
    for row, label in enumerate(table.frame[key]):
        name = "" if label is None else cleaned(spelled(label))
        if not name or name in loss:
            fault = f'gives class "{name}" again' if name else "names no true class"
            raise InputError(
                f"The loss {fault} at {table.where(row)}. Keep one row for each class."
            )
        loss[name] = {}
        for at, action in enumerate(actions, row * len(actions)):
            word = words[at]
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
    return {name: row[actions[0]] for name, row in loss.items()} if single else loss


def _with_index(source: Any) -> Any:
    """A pandas frame whose index names the classes gets it as its first column."""
    if not hasattr(source, "reset_index"):
        return source
    index = source.index
    if index.name or index.dtype.kind not in "iu" or set(index) <= set(source.columns):
        return source.reset_index(allow_duplicates=True)
    return source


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
