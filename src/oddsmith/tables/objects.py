"""A column from Python objects, as a dict, a workbook or pandas may hold them."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from ..decisions.labels import text
from .numerals import TWO_WAYS, lean_of

_TYPES: dict[frozenset[type], Any] = {
    frozenset(): pl.Null,
    frozenset([str]): pl.String,
    frozenset([bool]): pl.Boolean,
    frozenset([int]): pl.Int64,
    frozenset([float]): pl.Float64,
    frozenset([int, float]): pl.Float64,
    frozenset([dt.date]): pl.Date,
    frozenset([dt.datetime]): pl.Datetime("us"),
    frozenset([dt.time]): pl.Time,
    frozenset([dt.timedelta]): pl.Duration("us"),
}
_BUILT_IN = {type(None), *(kind for kinds in _TYPES for kind in kinds)} - {dt.datetime}
_NESTED = (list, tuple, set, dict, np.ndarray, bytes, complex)


def series_of(name: str, values: Sequence[Any], mark: str | None = None) -> pl.Series:
    """In the values' common type. A mixture becomes text, which `cells` then judges."""
    kinds = set(map(type, values))
    if any(issubclass(kind, _NESTED) for kind in kinds):
        return pl.Series(name, values, pl.Object)
    if not kinds <= _BUILT_IN or (float in kinds and len(kinds) > 1):
        values = list(map(_built_in, values))
        kinds = set(map(type, values))
    kinds.discard(type(None))
    if kinds == {dt.date, dt.datetime}:
        midnight = dt.time()
        values = [
            dt.datetime.combine(v, midnight) if type(v) is dt.date else v
            for v in values
        ]
        kinds = {dt.datetime}
    dtype = _TYPES.get(frozenset(kinds))
    if dtype is None or (int in kinds and any(v and abs(v) >= 2**63 for v in values)):
        return pl.Series(name, spelled_alike(values, mark), pl.String)
    return pl.Series(name, values, dtype)


def spelled(value: Any) -> str:
    """As text that reads back in one way only: a true 1.234 is "1.2340"."""
    word = text(value)
    return f"{word}0" if isinstance(value, float) and TWO_WAYS.fullmatch(word) else word


def spelled_alike(values: Sequence[Any], mark: str | None) -> list[str | None]:
    """As text. True numbers take the decimal `mark`, or else that of the text."""
    if not mark and any(isinstance(value, float) for value in values):
        words = {value.strip() for value in values if isinstance(value, str)}
        # Respelled numbers must not be what settles a doubtful 1,500.
        doubtful = any("," in word and TWO_WAYS.fullmatch(word) for word in words)
        mark = "," if lean_of(words) < 0 and not doubtful else "."
    return [
        spelled(v).replace(".", mark or ".")
        if isinstance(v, float)
        else None
        if v is None
        else text(v)
        for v in values
    ]


def _built_in(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.char}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType"):  # of pandas
        return None
    if isinstance(value, Decimal):
        value = None if value.is_nan() else float(value)
    if isinstance(value, dt.datetime):
        moment = value.astimezone(dt.UTC) if value.tzinfo else value
        return dt.datetime.combine(moment.date(), moment.time())
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)
    return None if isinstance(value, float) and value != value else value
