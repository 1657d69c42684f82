"""A table as it was read, before its cells are given a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from ..errors import InputError, suggestion


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise worked out from the file."""

    separator: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()  # further words that mean missing, in any column

    @classmethod
    def parse(cls, given: Sequence[str]) -> "ReadOptions":
        """From the command line's NAME=VALUE words. `missing` may be repeated."""
        found: dict[str, Any] = {}
        known = [field.name for field in fields(cls)]
        for name, _, value in (item.partition("=") for item in given):
            if name not in known:
                raise InputError(
                    f'There is no reading option "{name}". {suggestion(name, known)}'
                )
            found[name] = (*found.get(name, ()), value) if name == "missing" else value
        return cls(**found)


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    frame: pl.DataFrame  # at least the columns that were asked for
    rows: int
    origin: str = "the data"  # a file's name, for messages
    first_line: int | None = None  # of the first row, in a text file
    index: Any = None  # the pandas index, if pandas came in
    options: ReadOptions = ReadOptions()
    notes: tuple[str, ...] = ()  # what the user should know about how it was read

    @property
    def names(self) -> list[str]:
        return self.frame.columns

    def where(self, row: int) -> str:
        """A row's place, as the user would look it up."""
        if self.first_line is not None:
            return f"line {self.first_line + row:,} of {self.origin}"
        if self.index is not None:
            return f"the row with index {self.index[row]}"
        return f"row {row + 1:,} of {self.origin}"
