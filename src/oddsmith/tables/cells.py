"""Giving cells a meaning: numbers, booleans or text."""

from typing import NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Floats
from ..decisions.labels import Label
from ..errors import InputError
from .columns import Kind, Labels, Values
from .table import Table

# Missing among numbers. Among text they may be categories, such as a region "NA".
_MISSING_NUMBER = ("", "na", "n/a", "nan", "null", "none")


class Parsed(NamedTuple):
    values: Values
    unreadable: dict[int, str]  # why a row's cell could not be read; it is left missing


def infer(table: Table, name: str, *, categorical: bool = False) -> Values:
    """A training column, as whatever it holds. A mistyped cell is refused.

    `categorical` says that the user wrote C(name), so any mixture is fine.
    """
    series = table.frame[name]
    if series.dtype.is_numeric():
        return parse(table, name, "number").values
    if series.dtype == pl.Boolean:
        return parse(table, name, "boolean").values
    if series.dtype != pl.String:
        return parse(table, name, "text").values
    for kind in ("number", "boolean"):
        values, unreadable = parse(table, name, kind)
        if not unreadable:
            return values
        if kind == "number" and not categorical and len(unreadable) < table.rows / 2:
            row, why = next(iter(unreadable.items()))
            raise InputError(f"At {table.where(row)}, {why}. Correct the cell.")
    return parse(table, name, "text").values


def parse(table: Table, name: str, kind: Kind, known: tuple[Label, ...] = ()) -> Parsed:
    """A column read as the `kind` that it had in training, with the `known` levels."""
    series = table.frame[name]
    if kind == "number" and series.dtype.is_numeric():
        return Parsed(_floats(series), {})
    words = series.cast(pl.String).str.strip_chars()
    words = words.set(words.is_in(["", *table.options.missing]), None)
    if kind == "text":
        levels = sorted(words.drop_nulls().unique())
        codes = words.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
        return Parsed(Labels(codes.to_numpy(), tuple(levels)), {})
    lower = words.str.to_lowercase()
    if kind == "number":
        values = _floats(words.cast(pl.Float64, strict=False))
    else:
        values = _floats(lower.replace_strict({"false": 0, "true": 1}, default=None))
    bad = np.flatnonzero(
        np.isnan(values) & ~lower.is_in(_MISSING_NUMBER).fill_null(True).to_numpy()
    )
    what = "a number" if kind == "number" else "true or false"
    unreadable = {
        int(row): f'"{name}" holds "{words[int(row)]}", which is not {what}'
        for row in bad
    }
    if kind == "number":
        return Parsed(values, unreadable)
    return Parsed(
        Labels(np.nan_to_num(values, nan=-1).astype(np.int64), (False, True)),
        unreadable,
    )


def _floats(series: pl.Series) -> Floats:
    return series.cast(pl.Float64).to_numpy()
