"""Writing results, so that a failure never leaves half a file."""

import contextlib
import contextvars
import errno
import gzip
import io
import math
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from ..errors import InputError
from .numerals import PLAIN
from .sources import as_path

_SLICE_ROWS = 100_000  # between which Ctrl-C and a closed pipe are noticed
_SHEET_ROWS = 1_048_575  # below the header
_CELL_CHARACTERS = 32_767
_OTHER_FORMATS = (".xls", ".xlsm", ".ods", ".json", ".jsonl", ".html", ".zip")
# What a spreadsheet would run, unless it is only a number or a run of signs.
_FORMULA = r"^\s*[-=+@＝＋－＠]|^[\t\r]"
_HARMLESS = rf"^ *(?:{PLAIN.pattern}|-?[0-9][0-9.,]*|[-+]+) *$"


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is written."""
    given = as_path(path)
    target = given.resolve()
    partial = target.parent / f".{target.name[:40]}.{uuid.uuid4().hex[:8]}"
    try:
        if given.is_char_device() or given.is_fifo():  # such as /dev/stdout
            yield given
            return
        partial.touch()
        if target.is_file():  # a private file stays private, also while it is written
            shutil.copymode(target, partial)
        yield partial
        partial.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = (
            "Free some space, or write to another disk."
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            else "Check the folder, and that no other program has the file open."
        )
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. {remedy}"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def is_replaced(path: str | os.PathLike[str] | None) -> bool:
    """Whether what is written there can still be taken back, as a stream's cannot."""
    if path is None or os.fspath(path) == "-":
        return False
    return not (as_path(path).is_char_device() or as_path(path).is_fifo())


def write(
    table: pl.DataFrame | Iterator[pl.DataFrame], path: str | os.PathLike[str] | None
) -> None:
    """Write in the format that the name ends in, or CSV to standard output.

    A table in pieces is written as they come.
    """
    frames = iter([table]) if isinstance(table, pl.DataFrame) else table
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        for piece in _csv(frames, ","):
            while piece:  # an unbuffered stream may take only a part
                piece = piece[sys.stdout.buffer.write(piece) :]
        return
    name = Path(path).name.lower()
    if name.endswith(_OTHER_FORMATS):
        raise InputError(
            f"Cannot write {path} in that format. End the name in .csv, .tsv, .csv.gz, "
            ".parquet, .arrow or .xlsx."
        )
    with replacing(path) as partial, partial.open("wb") as file:
        if name.endswith((".parquet", ".pq")):
            _sink(table, "parquet", file)
        elif name.endswith((".arrow", ".feather", ".ipc")):
            _sink(table, "ipc", file)
        elif name.endswith(".xlsx"):
            file.write(_workbook(_flat(_sheetful(frames))))
        else:
            tabs = name.removesuffix(".gz").endswith(".tsv")
            for piece in _csv(frames, "\t" if tabs else ","):
                packed = name.endswith(".gz")  # gzip members may follow one another
                file.write(gzip.compress(piece, 6, mtime=0) if packed else piece)


def _sink(table: pl.DataFrame | Iterator[pl.DataFrame], kind: str, file: Any) -> None:
    if isinstance(table, pl.DataFrame):
        getattr(table, f"write_{kind}")(file)
        return
    from polars.io.plugins import register_io_source

    first, failures = next(table), list[BaseException]()
    context = contextvars.copy_context()  # Polars asks from a thread of its own

    def frames(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            while (
                not failures and (frame := context.run(next, table, None)) is not None
            ):
                yield frame
        except BaseException as error:  # Polars would make it an error of its own
            failures.append(error)

    class Output(io.RawIOBase):
        # Told of a full disk, Polars would return with its thread still in `frames`,
        # and that aborts the process at exit.
        def write(self, content: Any, /) -> int:
            try:
                file.write(b"" if failures else content)
            except OSError as error:
                failures.append(error)
            return len(content)

    sink = getattr(register_io_source(frames, schema=first.schema), f"sink_{kind}")
    try:
        sink(Output())
    except pl.exceptions.PolarsError as error:
        raise OSError(str(error).splitlines()[0]) from None
    for failure in failures:
        raise failure


def _sheetful(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """All the rows, or enough of them to show that they are too many."""
    whole = next(frames)
    while whole.height <= _SHEET_ROWS and (frame := next(frames, None)) is not None:
        whole = whole.vstack(frame)
    return whole


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """With text in place of the types that only Parquet and Arrow can hold."""

    def flat(series: pl.Series) -> pl.Series:
        if series.dtype in (pl.Categorical, pl.Enum):
            return series.cast(pl.String)
        if series.dtype.is_nested() or series.dtype in (
            pl.Duration,
            pl.Binary,
            pl.Object,
        ):
            words = [None if v is None else str(v) for v in series.to_list()]
            return pl.Series(series.name, words, pl.String)
        return series

    return pl.DataFrame([flat(series) for series in frame])


def _csv(frames: Iterator[pl.DataFrame], separator: str) -> Iterator[bytes]:
    for at, frame in enumerate(frames):
        yield from _lines(frame, separator, header=not at)


def _lines(frame: pl.DataFrame, separator: str, *, header: bool) -> Iterator[bytes]:
    names = _as_text(pl.Series(frame.columns, dtype=pl.String))
    for start in range(0, max(frame.height, 1), _SLICE_ROWS):
        piece = pl.DataFrame(
            [
                (_as_text(series) if series.dtype == pl.String else series).alias(name)
                for name, series in zip(
                    names, _flat(frame.slice(start, _SLICE_ROWS)), strict=True
                )
            ]
        )
        piece.write_csv(
            buffer := io.BytesIO(),
            separator=separator,
            include_header=header and not start,
        )
        yield buffer.getvalue()


def _as_text(words: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    risky = words.str.contains(_FORMULA)
    if not risky.any():
        return words
    risky = (risky & ~words.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + words).zip_with(risky, words)


def _workbook(frame: pl.DataFrame) -> bytes:
    import xlsxwriter  # type: ignore[import-untyped]

    longest = (
        s.str.len_chars() > _CELL_CHARACTERS for s in frame if s.dtype == pl.String
    )
    if frame.height > _SHEET_ROWS or any(too_long.any() for too_long in longest):
        raise InputError(
            f"A sheet holds at most {_SHEET_ROWS:,} rows, and {_CELL_CHARACTERS:,} "
            "characters in a cell. Write .csv or .parquet."
        )
    buffer = io.BytesIO()
    book = xlsxwriter.Workbook(buffer, {"in_memory": True, "remove_timezone": True})
    sheet = book.add_worksheet("predictions")
    sheet.freeze_panes(1, 0)
    shapes = {
        pl.Date: "yyyy-mm-dd",
        pl.Datetime: "yyyy-mm-dd hh:mm:ss",
        pl.Time: "hh:mm:ss",
    }
    for column, series in enumerate(frame):
        shape = next((s for kind, s in shapes.items() if series.dtype == kind), None)
        style = book.add_format({"num_format": shape}) if shape else None
        sheet.set_column(
            column, column, max(len(series.name) + 2, len(shape or "") + 2, 12)
        )
        sheet.write_string(0, column, series.name)
        for row, value in enumerate(series, 1):
            if _needs_text(value):
                sheet.write_string(row, column, str(value))
            elif value is not None:
                sheet.write(row, column, value, style)
    book.close()
    return buffer.getvalue()


def _needs_text(value: Any) -> bool:
    """A cell keeps 15 digits of a number, and has no infinity."""
    return (
        isinstance(value, str)
        or (isinstance(value, int) and abs(value) >= 10**15)
        or (isinstance(value, float) and not math.isfinite(value))
    )
