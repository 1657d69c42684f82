"""From a path, a glob or a frame to a `Table`. A file's content shows its format."""

import contextlib
import io
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from ..errors import InputError
from . import delimited, forking, frames, sources, workbooks
from .layout import Selection
from .objects import series_of
from .table import DEFAULTS, Part, ReadOptions, Table


def read(
    data: Any,
    wanted: Sequence[str],
    *,
    everything: bool = False,
    verbatim: Collection[str] = (),
    options: ReadOptions | None = None,
) -> Table:
    """Read the `wanted` columns, which must exist, and with `everything` the rest too.

    In a text file, the `verbatim` columns stay text, exactly as they were written.
    """
    options = checked_options(options)
    selection = Selection(list(dict.fromkeys(map(str, wanted))), everything, verbatim)
    forking.note_use()
    if not isinstance(data, str | os.PathLike):
        return frames.read(data, selection, options)
    forking.require_threads(f"read {data}")
    first, *others = sources.expand(name := os.fspath(data))
    table = read_file(first, selection, options)
    if not others:
        return table
    # The first file says what "everything" is.
    names = [column for column in table.names if column not in table.unnamed]
    selection = Selection(names, verbatim=verbatim)
    tables = [table, *(read_file(other, selection, options) for other in others)]
    return _joined(tables, names, name)


def checked_options(options: ReadOptions | None) -> ReadOptions:
    if not isinstance(options := options or DEFAULTS, ReadOptions):
        raise InputError('Give reading options as read=od.ReadOptions(separator=";").')
    return options


def read_file(name: str, selection: Selection, options: ReadOptions) -> Table:
    source = sources.load(name)
    start = source.content[:8]
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return workbooks.read(source, selection, options)
    frame: pl.DataFrame | pl.LazyFrame
    with reading_typed(source.name):
        if start.startswith(b"PAR1\x15") or start[:4] == source.content[-4:] == b"PAR1":
            frame = pl.scan_parquet(source.for_polars, glob=False)
        elif start.startswith(b"ARROW1\0\0"):
            frame = pl.scan_ipc(source.for_polars, glob=False)
        elif start.startswith(b"\xff\xff\xff\xff"):
            frame = pl.read_ipc_stream(io.BytesIO(source.content))
        else:
            return delimited.read(source, selection, options)
        return frames.of_polars(frame, selection, options, source.name)


@contextlib.contextmanager
def reading_typed(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(
            f"Cannot read {name} ({str(error).splitlines()[0]}). It may be "
            "damaged or cut short; write it again."
        ) from None


def _joined(tables: list[Table], names: list[str], origin: str) -> Table:
    """One after another, with columns matched by name."""
    starts = itertools.accumulate((table.rows for table in tables), initial=0)
    placed = list(zip(starts, tables, strict=False))
    leans = [table.lean for table in tables]
    return replace(
        tables[0],
        frame=pl.DataFrame(
            [_stacked([table.frame[name] for table in tables]) for name in names]
        ),
        rows=sum(table.rows for table in tables),
        origin=origin,
        parts=tuple(
            table.parts[0]
            if table.parts
            else Part(table.origin, "row", range(1, table.rows + 1))
            for table in tables
        ),
        notes=tuple(note for table in tables for note in table.notes),
        # Files that disagree are at best a weak hint, which settles no 1.234.
        lean=-1 if min(leans) < 0 <= max(leans) else min(leans, key=abs),
        ragged={at + row: why for at, t in placed for row, why in t.ragged.items()},
        totals=tuple(at + row for at, t in placed for row in t.totals),
        skipped=sum(table.skipped for table in tables),
    )


def _stacked(parts: list[pl.Series]) -> pl.Series:
    filled = [part for part in parts if part.null_count() < len(part)] or parts[:1]
    if len(kinds := {part.dtype for part in filled}) == 1:
        return pl.concat([part.cast(filled[0].dtype) for part in parts])
    if all(kind.is_numeric() for kind in kinds):
        whole = all(kind.is_integer() for kind in kinds)
        return pl.concat(
            [part.cast(pl.Int128 if whole else pl.Float64) for part in parts]
        )
    return series_of(parts[0].name, [value for part in parts for value in part])
