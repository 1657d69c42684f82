"""A table as it was read, before its cells are given a meaning."""

import codecs
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Ints
from ..errors import InputError, suggestion

_SPELLED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SPELLED |= {"point": "."}
_CHOICES = {
    "decimal": (None, ".", ","),
    "thousands": (None, ",", ".", " ", "'"),
    "labels": ("merge", "exact"),
    "short_lines": ("refuse", "pad"),
    "line_breaks": ("check", "keep"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise worked out from the file.

    Attributes:
        separator: The one character between cells.
        encoding: Such as "cp932".
        sheet: A workbook's sheet, by name or by number from 1.
        header: The line or row, counted from 1, that holds the column names.
        decimal, thousands: The marks in numbers.
        dates: "day-first", "month-first", or a format such as "%d/%m/%y".
        missing: Further words that mean missing, in any column.
        labels: "exact" keeps labels apart that differ only by letter case.
        short_lines: "pad" takes the cells that a line lacks to be its last ones.
        line_breaks: "keep" takes lines within quotes as one cell, even if they look
            like rows.
    """

    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    labels: str = "merge"
    short_lines: str = "refuse"
    line_breaks: str = "check"

    def __post_init__(self) -> None:
        words = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(w).strip() for w in words))
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                self._refuse(name, " or ".join(f'"{c}"' for c in choices if c))
        if self.decimal and self.decimal == self.thousands:
            self._refuse("thousands", "a mark other than the decimal one")
        if (mark := self.separator) is not None and (
            len(mark) != 1 or not mark.isascii() or mark in '"\r\n'
        ):
            self._refuse("separator", 'one character, such as ";", or "tab"')
        if self.header is not None and (
            not isinstance(self.header, int) or self.header < 1
        ):
            self._refuse("header", "a line's number, counted from 1")
        if self.dates not in (None, "day-first", "month-first") and "%" not in str(
            self.dates
        ):
            self._refuse("dates", 'day-first, month-first or a format like "%d/%m/%y"')
        try:
            codecs.encode("", self.encoding or "utf-8").decode(self.encoding or "utf-8")
        except (LookupError, TypeError, AttributeError):
            self._refuse("encoding", "a name such as utf-8, cp1252 or cp932")

    def _refuse(self, name: str, wanted: str) -> None:
        raise InputError(
            f'The reading option {name} is "{getattr(self, name)}". Give {wanted}.'
        )

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark, if it was given or follows from the thousands mark."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    @classmethod
    def parse(cls, given: Sequence[str]) -> "ReadOptions":
        """From the command line's NAME=VALUE words. `missing` may be repeated."""
        found: dict[str, Any] = {}
        known = [option.name for option in fields(cls)]
        for name, _, value in (item.partition("=") for item in given):
            if (name := name.replace("-", "_")) not in known:
                raise InputError(
                    f'There is no reading option "{name}". {suggestion(name, known)}'
                )
            if name == "missing":
                found[name] = (*found.get(name, ()), value)
            elif name == "header":
                found[name] = int(value) if value.isdecimal() else value
            else:
                found[name] = value if name == "sheet" else _SPELLED.get(value, value)
        return cls(**found)


DEFAULTS = ReadOptions()


def option(name: str, value: str) -> str:
    """How to give a reading option, for a message."""
    typed = f"{name.replace('_', '-')}={shlex.quote(value)}"
    return f'--read {typed} (in Python, read=od.ReadOptions({name}="{value}"))'


class Part(NamedTuple):
    """The rows that came from one file."""

    origin: str
    unit: str  # "line" or "row"
    numbers: range | Ints  # of each row, as the user's editor shows them


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    frame: pl.DataFrame  # the columns that were asked for
    rows: int
    origin: str = "the data"  # a file's name, for messages
    parts: tuple[Part, ...] = ()
    index: Any = None  # the pandas index, if pandas came in
    options: ReadOptions = DEFAULTS
    notes: tuple[str, ...] = ()  # what the user should know about how it was read
    lean: int = 0  # the file's hints at a decimal point (above 0) or comma (below)
    categories: frozenset[str] = frozenset()  # columns whose type says categorical
    unnamed: frozenset[str] = frozenset()  # columns with nothing in the header
    ragged: Mapping[int, str] = field(default_factory=dict)  # row: what is wrong
    totals: tuple[int, ...] = ()  # rows that sum up the others
    skipped: int = 0  # empty rows between the others, which are not among the `rows`
    commas: bool = False  # whether commas separate its cells
    repeats: Ints | None = None  # how many rows each stands for, if not one

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    def without_totals(self) -> "Table":
        """Each row of totals is the last of its file."""
        if not self.totals:
            return self
        ends = np.cumsum([len(part.numbers) for part in self.parts])
        parts = (
            part._replace(numbers=part.numbers[:-1]) if end - 1 in self.totals else part
            for part, end in zip(self.parts, ends, strict=True)
        )
        data = np.ones(self.rows, bool)
        data[list(self.totals)] = False
        frame = self.frame.filter(data)
        return replace(
            self, frame=frame, rows=int(data.sum()), parts=tuple(parts), totals=()
        )

    def where(self, row: int) -> str:
        """A row's place, as the user would look it up."""
        for part in self.parts:
            if row < len(part.numbers):
                return f"{part.unit} {part.numbers[row]:,} of {part.origin}"
            row -= len(part.numbers)
        if self.index is not None:
            return f"the row with index {self.index[row]}"
        return f"row {row + 1:,} of {self.origin}"
