"""Giving cells their meaning when a column comes in pieces.

`cells` judges text by its distinct words and their counts. Those merge, so a column
of few words is judged once, exactly as if it were whole. One of many words holds
quantities. It is judged piece by piece, and the pieces must agree.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from ..compute.pieces import Pieces, each
from ..errors import NeedsWholeTable
from . import cells, numerals
from .columns import Kind, Labels, missing
from .table import Table, option

MOST_WORDS = 50_000
_EITHER_ORDER = r"^\s*\d{1,2}\s*[./-]\s*\d{1,2}\s*[./-]\s*\d"

Counts = dict[str, pl.DataFrame | None]  # None: too many words, or not all are text


class Held(NamedTuple):
    """A piece whose typed columns are learned. Its table keeps only the text."""

    table: Table
    typed: dict[str, cells.Learned]


class Style(NamedTuple):
    """How one piece of a column was read."""

    kind: Kind
    decimal: str
    percent: bool
    place: str

    def merge(self, other: "Style", name: str) -> "Style":
        marks = {self.decimal, other.decimal} - {""}
        places = f"from {self.place} on, and from {other.place} on"
        if self.kind != other.kind or self.percent != other.percent:
            raise NeedsWholeTable(
                f'"{name}" holds different kinds of value {places}. Make them alike, '
                f"or if they are categories, write C({name})."
            )
        if len(marks) > 1:
            raise NeedsWholeTable(
                f'"{name}" has different decimal marks {places}. Say which is right, '
                f"as in {option('decimal', '.')}."
            )
        return self._replace(decimal="".join(marks))


@dataclass(frozen=True, slots=True, eq=False)
class _Digest(Table):
    """A row for each distinct word, which stands where that word first does."""

    locate: Callable[[str], str] = str

    def where(self, row: int) -> str:
        return self.locate(self.frame[row, 0])


class Vocabulary(NamedTuple):
    words: pl.Series  # the last is null
    learned: cells.Learned  # a value for each

    def applied(self, series: pl.Series) -> cells.Learned:
        codes = series.cast(pl.Enum(self.words[:-1])).to_physical().cast(pl.UInt32)
        rows = codes.fill_null(len(self.words) - 1).to_numpy()
        return self.learned._replace(values=self.learned.values[rows])


def hold(table: Table, roles: Mapping[str, cells.Role]) -> Held:
    wordy = (pl.String, pl.Enum, pl.Categorical)
    text = [name for name in roles if table.frame[name].dtype in wordy]
    typed = {n: cells.learn(table, n, roles[n]) for n in roles if n not in text}
    frame = pl.DataFrame([table.frame[name].cast(pl.String) for name in text])
    return Held(replace(table, frame=frame), typed)


def vocabularies(
    held: Pieces[Held], roles: Mapping[str, cells.Role], like: Table
) -> dict[str, Vocabulary]:
    """Of the columns of few words. `like` says how the files are read."""
    found = {}
    for name, counts in held.reduce(_count, _merge).items():
        if counts is None or not counts.height:
            continue

        def locate(word: str, name: str = name) -> str:
            return next(filter(None, each(held, lambda h: _place(h, name, word))))

        words = counts["word"].extend_constant(None, 1)
        digest = _Digest(
            pl.DataFrame({name: words}),
            len(words),
            options=like.options,
            lean=like.lean,
            commas=like.commas,
            categories=like.categories,
            repeats=np.append(counts["count"].to_numpy(), 0),
            locate=locate,
        )
        found[name] = Vocabulary(words, cells.learn(digest, name, roles[name]))
    return found


def learn(
    held: Held, name: str, role: cells.Role, known: Mapping[str, Vocabulary]
) -> tuple[cells.Learned, Style | None]:
    """A piece of a column, and unless it is all missing, how it was read."""
    table, percent = held.table, False
    if name in held.typed:
        found = held.typed[name]
    elif name in known:
        found = known[name].applied(table.frame[name])
    else:
        _require_ungrouped(table, name, "")
        found = cells.learn(table, name, role)
        if isinstance(found.values, Labels) and found.kind == "text":
            raise NeedsWholeTable(
                f'From {table.where(0)} on, "{name}" holds labels, but elsewhere it '
                f"holds numbers or more than {MOST_WORDS:,} labels. Leave it out, or "
                f"write C({name}) for categories or I({name}) for quantities."
            )
        _require_order(table, name, found.kind)
        percent = bool(table.frame[name].str.contains("%", literal=True).any())
    if missing(found.values).all():
        return found, None
    return found, Style(found.kind, found.decimal, percent, table.where(0))


def require_plain(table: Table, name: str, kind: Kind, habit: str) -> None:
    """For `cells.parse`: refuse a piece whose reading other pieces might change."""
    series = table.frame[name]
    if series.dtype not in (pl.String, pl.Enum, pl.Categorical):
        return
    _require_order(table, name, kind)
    if kind != "number" or table.options.decimal_mark:
        return
    _require_ungrouped(table, name, habit)
    usual = "," if table.lean < -1 else "." if table.lean > 0 else habit or "."
    series = series.cast(pl.String).alias("word")
    if series.str.contains("," if usual == "." else ".", literal=True).any():
        words, counts = series.drop_nulls().str.strip_chars().value_counts()
        found = numerals.read(
            words.to_list(),
            counts.to_numpy(),
            table.options,
            table.lean,
            habit,
            commas=table.commas,
        )
        if (
            found.mark not in ("", usual)
            or np.isin(
                np.flatnonzero(words.str.contains(f"^{numerals.TWO_WAYS.pattern}$")),
                list(found.doubts),
                invert=True,
            ).any()
        ):
            raise NeedsWholeTable(
                f'From {table.where(0)} on, the decimal mark of "{name}" is in doubt. '
                f"Say which it is, as in {option('decimal', usual)}."
            )


def _require_ungrouped(table: Table, name: str, habit: str) -> None:
    """Whether 1.200 is in doubt turns on whether 950, or 0.5, stands anywhere else."""
    if table.commas or table.options.decimal_mark or table.lean + (habit == ".") >= 3:
        return
    words = table.frame[name].cast(pl.String).drop_nulls().str.strip_chars()
    if words.str.contains(".", literal=True).any() and numerals.maybe_grouped(words):
        raise NeedsWholeTable(
            f'From {table.where(0)} on, "." in "{name}" could mark decimals or '
            "thousands. Say which mark is the decimal one, as in "
            f"{option('decimal', '.')}."
        )


def _require_order(table: Table, name: str, kind: Kind) -> None:
    if (
        kind == "date"
        and not table.options.dates
        and table.frame[name].cast(pl.String).str.contains(_EITHER_ORDER).any()
    ):
        raise NeedsWholeTable(
            f'A part of "{name}" cannot show whether its day or its month comes '
            f"first. Say which, as in {option('dates', 'day-first')}."
        )


def _count(held: Held) -> Counts:
    found: Counts = {
        name: None for name, t in held.typed.items() if not missing(t.values).all()
    }
    for series in held.table.frame:
        found[series.name] = _summed(
            series.alias("word")
            .drop_nulls()
            .to_frame()
            .with_columns(count=pl.lit(1, pl.Int64))
        )
    return found


def _merge(a: Counts, b: Counts) -> Counts:
    for name, later in b.items():
        if name not in a:
            a[name] = later
        elif (earlier := a[name]) is not None:
            a[name] = None if later is None else _summed(pl.concat([earlier, later]))
    return a


def _summed(counts: pl.DataFrame) -> pl.DataFrame | None:
    counts = counts.group_by("word", maintain_order=True).sum()
    return counts if counts.height <= MOST_WORDS else None


def _place(held: Held, name: str, word: str) -> str | None:
    row = None if name in held.typed else held.table.frame[name].index_of(word)
    return None if row is None else held.table.where(row)
