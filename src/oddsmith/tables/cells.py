"""Giving cells a meaning: numbers, dates, booleans or labels.

`learn` decides what a training column holds, and `parse` reads later data as that.
Text is interpreted once for each distinct word, and not once for each row.
"""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Bools, Floats, Ints
from ..decisions.labels import Label, text
from ..errors import InputError, listed
from . import dates, forking, numerals
from .coding import FEW_ROWS, coded
from .columns import Kind, Labels, Values
from .spelling import MISSING_WORDS, cleaned, folded, recognised, usual_spellings
from .table import Table, option

# How the formula uses a column: bare, inside C(), in arithmetic, or to split rows.
Role = Literal["term", "category", "number", "key"]

_MANY_VALUES = 10
_TRUTH = {"false": 0, "true": 1}
_BITS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1}
_WANTED = {"number": "a number", "date": "a date", "time": "a time of day"}
_WANTED |= {"duration": "a duration", "boolean": "true or false"}
_DIGIT = re.compile(r"\d")
_WORD = re.compile(rf"(?!{dates.MONTH}|(?i:inf))[A-Za-z]")  # no quantity starts so
_BOUND = re.compile(r"[<>≤≥]=? ?-?[\d.,]+")


class Learned(NamedTuple):
    values: Values
    kind: Kind
    decimal: str = ""  # the mark, where numbers were written as text
    notes: tuple[str, ...] = ()


class Parsed(NamedTuple):
    values: Values
    unreadable: dict[int, str]  # why a row's cell could not be read; it is left missing


class _Words(NamedTuple):
    """A column of text. Empty cells have the code len(words)."""

    words: list[str]
    codes: Ints
    repeats: Ints | None

    def counts(self) -> Ints:
        counts = np.bincount(self.codes, self.repeats, len(self.words) + 1)
        return counts[:-1].astype(np.int64, copy=False)

    def absent(self) -> Bools:
        """The words that mean missing, where they stand among numbers."""
        return np.array([word.lower() in MISSING_WORDS for word in self.words], bool)

    def numbers(self, values: Floats) -> Floats:
        return np.append(values, np.nan)[self.codes]

    def labels(self, meant: list[Label | None], levels: tuple[Label, ...]) -> Labels:
        position: dict[Label | None, int] = {x: at for at, x in enumerate(levels)}
        lookup = np.array([*(position.get(label, -1) for label in meant), -1])
        return Labels(lookup[self.codes], levels)


def learn(table: Table, name: str, role: Role = "term") -> Learned:
    """A training column, as whatever it holds. A mistyped cell is refused."""
    declared = name in table.categories and role != "number"
    number = "." if table.lean > 0 else ""
    if (given := table.frame.get_column(name)).dtype == pl.Float64 and not declared:
        return Learned(_unless_missing(given.to_numpy(), table), "number", number)
    series = _column(table, name)
    if series.dtype == pl.Boolean:
        return Learned(parse(table, name, "boolean").values, "boolean")
    if series.dtype.is_temporal() and role != "category":
        kind, values = dates.of_typed(series)
        return Learned(values, kind, notes=_unit(name, kind, role))
    if series.dtype.is_numeric() and not (
        (declared or role in ("category", "key")) and _too_long(series)
    ):
        values = _floats(series, table, categorical=declared or role == "category")
        if declared and role == "term":
            return Learned(Labels.of_numbers(values), "text")
        return Learned(values, "number", number)

    if role != "category" and not declared and (plain := _plain(series, table)):
        return Learned(plain[0], "number", plain[1])

    column = _words(series, table)
    present = [w for w in column.words if w.lower() not in MISSING_WORDS]
    if all(word.lower() in _TRUTH for word in present) and present:
        return Learned(parse(table, name, "boolean").values, "boolean")
    if declared and role != "key":
        return _labels(table, name, column)
    if not present:
        return Learned(np.full(table.rows, np.nan), "number")
    worded = "%" not in (table.options.dates or "") and all(map(_WORD.match, present))
    if any(map(_DIGIT.search, present)) and not worded:
        return _quantities(table, name, column, role) or _labels(table, name, column)
    return _labels(table, name, column)


def parse(
    table: Table,
    name: str,
    kind: Kind,
    known: tuple[Label, ...] = (),
    *,
    decimal: str = "",
    categorical: bool = False,
    notes: list[str] | None = None,
) -> Parsed:
    """A column read as the `kind` that it had in training, with the `known` levels.

    `decimal` is the training data's mark. What had to be guessed is added to `notes`.
    """
    series = _column(table, name)
    if kind == "number" and (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        return Parsed(_floats(series, table, categorical=categorical), {})
    if series.dtype.is_temporal() and (typed := dates.of_typed(series))[0] == kind:
        return Parsed(typed[1], {})
    if kind == "boolean" and series.dtype == pl.Boolean and not series.has_nulls():
        return Parsed(Labels(series.to_numpy().astype(np.int64), (False, True)), {})
    if kind == "number" and (plain := _plain(series, table, decimal)):
        return Parsed(plain[0], {})
    column = _words(series, table)
    if kind == "text":
        return Parsed(_known_labels(table, column, known), {})

    doubts: dict[int, str] = {}
    if kind == "number":
        found = numerals.read(
            column.words,
            column.counts(),
            table.options,
            table.lean,
            decimal,
            commas=table.commas,
        )
        values, doubts = found.values, found.doubts
        if found.guess and notes is not None:
            notes.append(f'In "{name}", {found.guess}')
    elif kind == "date":
        values, _, doubts = dates.read_dates(column.words, table.options)
    elif kind == "time":
        values = dates.read_times(column.words).values
    else:
        meanings = _TRUTH | _BITS if kind == "boolean" else {}
        values = np.array(
            [meanings.get(w.lower(), np.nan) for w in column.words], float
        )
    unreadable = _unreadable(name, kind, column, values, doubts)
    if kind == "boolean":
        meant: list[Label | None] = [None if np.isnan(v) else bool(v) for v in values]
        return Parsed(column.labels(meant, (False, True)), unreadable)
    return Parsed(column.numbers(values), unreadable)


def _quantities(table: Table, name: str, column: _Words, role: Role) -> Learned | None:
    """The column as numbers, dates or times, if most of it is written as such."""
    counts, present = column.counts(), ~column.absent()

    def mostly(alike: Bools) -> bool:
        if role in ("category", "key"):  # any mixture is fine here, as labels
            return bool(alike[present].all())
        # Measurements may be outnumbered by one word, such as "<5".
        varied = alike.sum() >= max(_MANY_VALUES, present.sum() / 2)
        return bool(varied or counts[alike].sum() >= counts[present].sum() / 2)

    stated = "%" in (table.options.dates or "") and role != "category"
    number = numerals.read(
        column.words, counts, table.options, table.lean, commas=table.commas
    )
    bounds = np.array([bool(_BOUND.fullmatch(word)) for word in column.words])
    censored = (
        role == "term" and number.alike.any() and (number.alike | bounds)[present].all()
    )
    if (censored or mostly(number.alike)) and not (
        stated and mostly(dates.read_dates(column.words, table.options).alike)
    ):
        if role == "category" and (
            number.doubts or number.guess or _conflated(number.values)
        ):
            return None
        # Among decimals, a long whole number is only a large one.
        code = (
            _code(column) if role != "number" and number.alike[present].all() else None
        )
        if code and role == "term" and _stray(code, column):
            guess = (
                f'"{code}" was read as {int(code)}. If it is a code, write C({name}).'
            )
            number = number._replace(guess=guess)
        elif code:
            note = (
                f'"{name}" holds codes, such as "{code}", and is taken as categories. '
                f"If they are quantities, write I({name})."
            )
            labels = _labels(table, name, column, among_numbers=True)
            return labels._replace(notes=(note,) * (role == "term"))
        _refuse_mistyped(table, name, "number", column, number.values, number.doubts)
        notes = (f'In "{name}", {number.guess}',) if number.guess else ()
        return Learned(column.numbers(number.values), "number", number.mark, notes)
    if role == "category":
        return None
    kind: Kind = "date"
    if not mostly((found := dates.read_dates(column.words, table.options)).alike):
        kind, found = "time", dates.read_times(column.words)
        if not mostly(found.alike):
            if role != "term" or number.alike.sum() <= present.sum() / 2:
                return None
            word = column.words[int((present & ~number.alike).argmax())]
            note = (
                f'"{name}" holds numbers and words, such as "{word[:60]}", and is '
                "taken as categories. "
                f"If the word means missing, give {option('missing', word)}."
            )
            labels = _labels(table, name, column)
            return labels._replace(notes=(note, *labels.notes))
    _refuse_mistyped(table, name, kind, column, found.values, found.doubts)
    return Learned(column.numbers(found.values), kind, notes=_unit(name, kind, role))


def _code(column: _Words) -> str | None:
    """A word that shows a column of whole numbers to hold codes."""
    if any("." in word or "," in word for word in column.words):
        return None
    return min(filter(numerals.CODE.fullmatch, column.words), default=None)


def _stray(code: str, column: _Words) -> bool:
    """Whether leading zeros are the exception, as with one 05 among 0 to 11."""
    counts, present = column.counts(), ~column.absent()
    widths = np.array([len(word) for word in column.words])
    padded = np.array([bool(numerals.CODE.fullmatch(word)) for word in column.words])
    short = present & ~padded & (widths < len(code))
    return bool(widths.max() < 16 and counts[short].sum() > counts[padded].sum())


def _conflated(values: Floats) -> bool:
    """Whether reading as numbers would make one category of 1.1 and 1.10."""
    fractions = values[np.isfinite(values) & (values != np.floor(values))]
    return len(np.unique(fractions)) < len(fractions)


def _unit(name: str, kind: Kind, role: Role) -> tuple[str, ...]:
    return () if role == "key" else (f'"{name}" is in {dates.UNITS[kind]}.',)


def _refuse_mistyped(
    table: Table,
    name: str,
    kind: Kind,
    column: _Words,
    values: Floats,
    doubts: dict[int, str],
) -> None:
    bad = np.isnan(values) & ~column.absent()
    if not bad.any():
        return
    rows = np.flatnonzero(np.append(bad, False)[column.codes])
    at = int(column.codes[rows[0]])
    word = column.words[at]
    count = column.counts()[bad].sum()
    others = f" It is the first of {count:,} such cells." if count > 1 else ""
    remedy = (
        f" Correct the cell, or if it means missing, give {option('missing', word)}. "
        f"If the column holds categories, write C({name})."
    )
    raise InputError(
        f"At {table.where(int(rows[0]))}, {_reason(name, kind, word, doubts.get(at))}."
        + others
        + ("" if at in doubts else remedy)  # a doubt comes with its own
    )


def _unreadable(
    name: str, kind: Kind, column: _Words, values: Floats, doubts: dict[int, str]
) -> dict[int, str]:
    bad = np.isnan(values) & ~column.absent()
    if not bad.any():
        return {}
    reasons = {
        at: _reason(name, kind, column.words[at], doubts.get(at))
        for at in np.flatnonzero(bad).tolist()
    }
    rows = np.flatnonzero(np.append(bad, False)[column.codes])
    return dict(
        zip(
            rows.tolist(),
            map(reasons.__getitem__, column.codes[rows].tolist()),
            strict=True,
        )
    )


def _reason(name: str, kind: Kind, word: str, doubt: str | None) -> str:
    return f'"{name}" holds "{word[:60]}", {doubt or f"which is not {_WANTED[kind]}"}'


def _labels(
    table: Table, name: str, column: _Words, *, among_numbers: bool = False
) -> Learned:
    words, notes = column.words, []
    if table.options.labels == "merge" and len(set(map(folded, words))) < len(words):
        usual = usual_spellings(words, column.counts().tolist())
        merged = sorted(word for word in words if usual[word] != word)
        more = f", and also {listed(merged[1:], most=4)}" if merged[1:] else ""
        notes.append(
            f'In "{name}", labels that differ only by case or spaces were merged: '
            f'"{merged[0]}" with "{usual[merged[0]]}"{more}. To keep them apart, give '
            f"{option('labels', 'exact')}."
        )
        words = [usual[word] for word in words]
    levels = set(words)
    if suspect := sorted(word for word in levels if word.lower() in MISSING_WORDS):
        if among_numbers:
            levels -= set(suspect)
        elif name not in table.categories:
            notes.append(
                f'In "{name}", {listed(suspect)} is taken as a category. If it means '
                f"missing, give {option('missing', suspect[0])}."
            )
    labels = column.labels(list(words), tuple(sorted(levels)))
    return Learned(labels, "text", notes=tuple(notes))


def _known_labels(table: Table, column: _Words, known: tuple[Label, ...]) -> Labels:
    """The `known` levels first, and after them any that are new."""
    found = recognised(column.words, known, exact=table.options.labels == "exact")
    new = sorted(
        word
        for word in column.words
        if word not in found and not (known and word.lower() in MISSING_WORDS)
    )
    return column.labels([found.get(w, w) for w in column.words], (*known, *new))


def _column(table: Table, name: str) -> pl.Series:
    series = table.frame.get_column(name).alias("")  # Polars takes ^a$ for a pattern
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary):
        raise InputError(
            f'"{name}" holds values of type {series.dtype}. Use a column with one '
            "number, label or date in each row."
        )
    return series


def _plain(
    series: pl.Series, table: Table, habit: str = ""
) -> tuple[Floats, str] | None:
    if series.dtype != pl.String or len(series) <= FEW_ROWS or forking.stranded():
        return None
    return numerals.read_plain(series, table.options, table.lean, habit)


def _too_long(series: pl.Series) -> bool:
    """Whether float64 would make one of two whole numbers."""
    return bool(
        series.dtype.is_integer() and (series.cast(pl.Float64).abs() >= 2**53).any()
    )


def _floats(series: pl.Series, table: Table, *, categorical: bool) -> Floats:
    # By way of its digits, 0.1 is the same category in any precision.
    if series.dtype.is_decimal() or (categorical and series.dtype == pl.Float32):
        series = series.cast(pl.String)
    floats = series if series.dtype == pl.Float64 else series.cast(pl.Float64)
    return _unless_missing(floats.to_numpy(), table)


def _unless_missing(values: Floats, table: Table) -> Floats:
    if codes := [w for w in table.options.missing if numerals.PLAIN.fullmatch(w)]:
        return np.where(np.isin(values, np.array(codes, float)), np.nan, values)
    return values


def _words(series: pl.Series, table: Table) -> _Words:
    """The distinct words, cleaned, and each row's position among them."""
    if series.dtype.is_float():
        series = series.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    elif series.dtype == pl.Datetime:
        series = series.dt.to_string("%F %T%.f").str.strip_suffix(" 00:00:00")
    elif series.dtype == pl.Duration:
        series = series.dt.to_string("iso")
    elif series.dtype not in (pl.String, pl.Enum, pl.Categorical):
        series = series.cast(pl.String)

    raw, positions = coded(series)
    tidy = [cleaned(text(word)) if word else "" for word in raw]
    words = sorted(set(tidy) - {"", *table.options.missing})
    number = {word: at for at, word in enumerate(words)}
    lookup = np.array([number.get(word, len(words)) for word in tidy], np.int64)
    return _Words(words, lookup[positions], table.repeats)
