"""Which rows of a table can be trained on, and what to say of the others."""

import itertools
import math
from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..compute import threads
from ..compute.jit import Bools, Floats, Ints
from ..errors import InputError, counted
from ..tables.columns import Columns, Labels, missing
from ..tables.design import Design
from ..tables.expressions import numbers
from ..tables.syntax import Node
from ..tables.table import Table, option
from .cases import Cases
from .question import Question


class Gaps(NamedTuple):
    """How many rows there were, and how many were dropped for each reason."""

    rows: int
    by_column: dict[str, int]
    missing: int
    zeros: int

    def notes(self, weights: Node | None) -> list[str]:
        """Refuses if no row is left."""
        by_column = ", ".join(f'"{name}" {n:,}' for name, n in self.by_column.items())
        if self.missing == self.rows:
            raise InputError(
                f"Every row has a missing cell (by column: {by_column}). Leave out "
                "the emptiest columns."
            )
        if weights and self.missing + self.zeros == self.rows:
            raise InputError(
                f'Every weight in "{weights.source}" is zero. Check the column.'
            )
        notes = []
        if self.missing:
            notes.append(
                f"Dropped {counted(self.missing, 'row')} with a missing cell (by "
                f"column: {by_column})."
            )
        if self.zeros:
            notes.append(f"Dropped {counted(self.zeros, 'row')} of weight 0.")
        return notes


def data_rows(table: Table) -> Table:
    """Refuse ragged lines, and leave out what is in the file but is not data."""
    if not table.rows:
        raise InputError(
            f"There are no rows in {table.origin}, only column names. Check the data."
        )
    for row, why in table.ragged.items():
        if row not in table.totals:
            raise InputError(
                f"At {table.where(row)}, {why}. Correct or remove the line; a cell "
                "that holds the separator needs quotes. If lines only lack their "
                f"last cells, give {option('short_lines', 'pad')}."
            )
    notes = [f"Left out the totals at {table.where(row)}." for row in table.totals]
    notes += [
        f'"." leaves out {name}, which has no name.' for name in sorted(table.unnamed)
    ]
    return (
        replace(table.without_totals(), notes=(*table.notes, *notes))
        if notes
        else table
    )


def clean_columns(columns: Columns, rows: int) -> frozenset[str]:
    """Those that plainly have no missing or infinite cell, found in one reading."""

    def clean(name: str) -> bool:
        values = columns[name]
        if isinstance(values, Labels):
            return bool(values.codes.min(initial=0) >= 0)
        return math.isfinite(values @ values)

    names = list(columns)
    with np.errstate(over="ignore", invalid="ignore"):
        found = threads.each(clean, names) if rows > 100_000 else map(clean, names)
        return frozenset(itertools.compress(names, found))


def usable_rows(
    table: Table, columns: Columns, weights: Node | None, clean: Set[str] = frozenset()
) -> tuple[Ints, Gaps]:
    gaps = {
        name: gap
        for name, values in columns.items()
        if name not in clean and (gap := missing(values)).any()
    }
    dropped: Bools = np.zeros(table.rows, bool)
    for gap in gaps.values():
        dropped |= gap
    incomplete, zeros = int(dropped.sum()), 0
    if weights and incomplete < table.rows:
        weight = numbers(weights, columns, table.rows)
        for row in np.flatnonzero(~dropped & ~((weight >= 0) & (weight < np.inf)))[:1]:
            raise InputError(
                f'The weight "{weights.source}" is {weight[row]:g} at '
                f"{table.where(row)}. "
                "Weights must be finite and not negative."
            )
        zeros = int(np.sum(~dropped & (weight == 0)))
        dropped |= weight == 0
    by_column = {name: int(gap.sum()) for name, gap in gaps.items()}
    return np.flatnonzero(~dropped), Gaps(table.rows, by_column, incomplete, zeros)


def check_finite(
    table: Table,
    kept: Ints,
    question: Question,
    design: Design,
    cases: Cases,
    clean: Set[str] = frozenset(),
) -> None:
    """Refuse infinity, and what a function makes of a value outside its range."""
    found: list[tuple[str, Floats]] = [(question.target.source, cases.y)]
    found += [(question.offset.source, cases.offset)] if question.offset else []
    found += [("A cost", cases.cost.sum(axis=(0, 1)))]
    for factor, values in zip(
        design.factors, design.values(cases.columns, cases.count), strict=True
    ):
        if factor.node.kind == "column" and factor.node.value in clean:
            continue
        found.append(
            (
                factor.node.source,
                np.where(values < 0, np.nan, 0)
                if factor.levels and values.min() < 0
                else values,
            )
        )
    for name, values in found:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            bad = np.argwhere(~np.isfinite(values))
            what = "undefined" if np.isnan(values[tuple(bad[0])]) else "infinite"
            rows = np.unique(bad[:, 0]).size
            others = f" and in {counted(rows - 1, 'more row')}" if rows > 1 else ""
            raise InputError(
                f'"{name}" is {what} at {table.where(int(kept[bad[0, 0]]))}{others}. '
                "Correct or drop such rows, or change the formula."
            )
