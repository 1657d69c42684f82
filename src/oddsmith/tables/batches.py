"""Reading a table a piece at a time, and deciding by its size whether to."""

import contextlib
import functools
import gzip
import itertools
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from ..compute import cluster, memory
from ..compute.pieces import Local, Pieces, Watch
from ..errors import InputError, NeedsWholeTable
from . import cutting, delimited, forking, frames, sources
from .layout import Selection, choose
from .reading import checked_options, read_file, reading_typed
from .table import Part, ReadOptions, Table

T = TypeVar("T")
Call = Callable[[], Table]

STREAM_FROM = 256e6  # bytes of text, or of the cells that are wanted
PIECE_BYTES = 1 << 24
_COPIES = 4  # of its cells, that reading and fitting a whole table may hold
_PACKING = 5  # how much larger than its gzipped file a table is taken to be
_GZIP, _PARQUET, _ARROW = b"\x1f\x8b", b"PAR1\x15", b"ARROW1\0\0"
_WHOLE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xff\xff\xff\xff", b"PAR1")


def may_be_large(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | pl.LazyFrame) or cluster.is_dask(data)


def rereads(data: Any) -> bool:
    """Whether it can be read a second time, which a pipe cannot."""
    if not isinstance(data, str | os.PathLike):
        return not hasattr(data, "read")
    return bool(_files(data)) or os.fspath(data).startswith("example:")


def by_size(
    data: Any,
    selection: Selection,
    options: ReadOptions | None,
    watch: Watch,
    whole: Callable[[], T],
    in_pieces: Callable[[Pieces[Table]], T],
) -> T:
    """Work on a large table in pieces, unless that could misread it and it fits."""
    options = checked_options(options)
    if cluster.is_dask(data):
        if not cluster.is_frame(data):
            raise InputError(
                "A formula needs a Dask frame. For arrays, use the estimators, such "
                "as od.Logistic."
            )
        if not selection.everything and set(selection.wanted) < set(data.columns):
            # Dask then reads no others.
            data = data[list(selection.wanted) or list(data.columns[:1])]
        parts = cluster.Partitions.of_frame(data, watch)
        tables = parts.map(lambda part: frames.read(part, selection, options))
        return in_pieces(tables.counted(lambda table: table.rows))
    if forking.stranded():  # Polars would hang here, which `read` knows how to say
        return whole()
    files = _files(data)
    if files and cluster.reads_files():
        calls = _calls(files, selection, options, shared=True)
        tables = cluster.Partitions.of_calls(calls, watch)
        return in_pieces(tables.counted(lambda table: table.rows))
    least = memory.megabytes("ODDSMITH_STREAM_MB", STREAM_FROM)
    if isinstance(data, pl.LazyFrame):
        size = _typed_size(data, selection)
    else:
        size = sum(_file_size(name, selection, least / len(files)) for name in files)
    if size <= least:
        return whole()

    forking.note_use()

    def load() -> Iterator[Callable[[], tuple[int, Table]]]:
        calls = (
            _calls(files, selection, options, shared=False)
            if files
            else _lazy_calls(data, selection, options)
        )
        return (functools.partial(_counted, call) for call in calls)

    try:
        return in_pieces(Local(load, watch))
    except NeedsWholeTable as reason:
        memory.require(_COPIES * size, "Reading the table whole", str(reason))
    return whole()


def _counted(call: Call) -> tuple[int, Table]:
    table = call()
    return table.rows, table


def _files(data: Any) -> list[str]:
    """None, unless they can all be read again, which a pipe cannot."""
    if not isinstance(data, str | os.PathLike) or data == "-":
        return []
    names = sources.expand(os.fspath(data))
    with contextlib.suppress(OSError):  # the reader will tell of it
        if all(sources.as_path(name).is_file() for name in names):
            return names
    return []


def _file_size(name: str, selection: Selection, least: float) -> float:
    with contextlib.suppress(OSError, pl.exceptions.PolarsError):
        path = sources.as_path(name)
        # Columns can pack very well, but asking their size takes a millisecond.
        if (size := path.stat().st_size) * 1000 <= least:
            return size
        start = _start(path)
        if (scan := _scan(path, start)) is not None:
            return _typed_size(scan, selection)
        return size * (_PACKING if start.startswith(_GZIP) else 1)
    return 0


def _typed_size(scan: pl.LazyFrame, selection: Selection) -> float:
    rows: int = scan.select(pl.len()).collect(engine="streaming").item()
    return rows * _row_bytes(scan, selection)


def _row_bytes(scan: pl.LazyFrame, selection: Selection) -> int:
    columns = scan.collect_schema() if selection.everything else selection.wanted
    return 8 * max(len(columns), 1)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _scan(path: Path, start: bytes) -> pl.LazyFrame | None:
    if start.startswith(_PARQUET):
        return pl.scan_parquet(path, glob=False)
    return pl.scan_ipc(path, glob=False) if start == _ARROW else None


def _lazy_calls(
    data: pl.LazyFrame, selection: Selection, options: ReadOptions
) -> Iterator[Call]:
    names = data.collect_schema().names()
    chosen = choose(names, selection, "the data", loosely=False)
    rows, done = max(PIECE_BYTES // _row_bytes(data, selection), 1), 0
    picked = data.select(map(pl.nth, list(chosen.values()) or [0]))
    for frame in picked.collect_batches(chunk_size=rows):
        yield functools.partial(
            _placed, frames.of_polars(frame, selection, options), done
        )
        done += frame.height


def _placed(table: Table, before: int) -> Table:
    numbers = range(before + 1, before + table.rows + 1)
    return replace(table, parts=(Part(table.origin, "row", numbers),))


def _calls(
    files: list[str], selection: Selection, options: ReadOptions, *, shared: bool
) -> Iterator[Call]:
    """What reads each piece. If `shared`, it holds a place in a file, and no rows."""
    for name in files:
        path = sources.as_path(name).absolute()
        with _reading(name):
            start, stamp = _start(path), _stamp(path)
            if start.startswith((_PARQUET, _ARROW)):
                calls = _typed_calls(name, path, start, selection, options)
            elif start.startswith(_WHOLE) or stamp[0] < min(
                PIECE_BYTES, cutting.HEAD_BYTES
            ):
                whole = str(path) if shared else name
                calls = iter([functools.partial(read_file, whole, selection, options)])
            else:
                calls = _text_calls(name, path, start, selection, options, shared)
            for call in calls:
                yield functools.partial(_unchanged, call, name, path, stamp)
                if (
                    selection.everything and files[1:]
                ):  # the first file says what that is
                    table = call()
                    names = [n for n in table.names if n not in table.unnamed]
                    selection = Selection(names, verbatim=selection.verbatim)


def _typed_calls(
    name: str, path: Path, start: bytes, selection: Selection, options: ReadOptions
) -> Iterator[Call]:
    def part(before: int, rows: int) -> Table:
        with reading_typed(name):
            scan = _scan(path, start)
            assert scan is not None
            table = frames.of_polars(scan.slice(before, rows), selection, options, name)
        return _placed(table, before)

    with reading_typed(name):
        scan = _scan(path, start)
        assert scan is not None
        row, size = _row_bytes(scan, selection), _typed_size(scan, selection)
    rows = max(2 * PIECE_BYTES // row, 1)  # they need no room for text
    for before in range(0, max(int(size) // row, 1), rows):
        yield functools.partial(part, before, rows)


def _text_calls(
    name: str,
    path: Path,
    start: bytes,
    selection: Selection,
    options: ReadOptions,
    shared: bool,
) -> Iterator[Call]:
    packed = start.startswith(_GZIP)
    file: Any
    with gzip.open(path) if packed else path.open("rb") as file:
        chunks = cutting.chunks(file, name, options.encoding, PIECE_BYTES)
        head, left = cutting.head(chunks)
        if head.startswith((*_WHOLE, _ARROW)):
            raise NeedsWholeTable(f"{name} is a gzipped binary file. Unpack it.")
        if shared and (packed or options.encoding or start[0] >= 0xFE):
            raise InputError(
                f"Workers cannot each read a part of {name}. Save it as Parquet, or as "
                "UTF-8 text that is not gzipped."
            )
        reader = delimited.reader_for(sources.Source(name, head), selection, options)
        header, layout = head[: reader.offset], reader.layout
        body, size = head[reader.offset :] + left, PIECE_BYTES
        # The first piece is short, because it is parsed twice: once for its columns.
        edges = [0, *range(min(size, cutting.HEAD_BYTES), len(body), size), len(body)]
        first = (body[start:stop] for start, stop in itertools.pairwise(edges))
        chunks = itertools.chain(first, chunks)
        pieces = cutting.pieces(chunks, layout.separator, layout.padded)
        at, lines, piece = reader.offset, 0, next(pieces)
        while piece is not None:
            following: Any = next(pieces, None)
            source = sources.Source(name, header, None, lines, following is not None)
            content = (path, at, len(piece)) if shared else piece
            yield functools.partial(_text_piece, reader, source, content)
            at, lines = at + len(piece), lines + cutting.line_count(piece)
            piece = following


def _text_piece(
    reader: delimited.Reader,
    header: sources.Source,
    content: bytes | tuple[Path, int, int],
) -> Table:
    if not isinstance(content, bytes):
        path, start, size = content
        with path.open("rb") as file:
            file.seek(start)
            content = file.read(size)
    return reader.read(replace(header, content=bytes(header.content) + content))


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def _unchanged(call: Call, name: str, path: Path, stamp: tuple[int, int]) -> Table:
    with _reading(name):
        _stamp(path)
        table = call()
        if _stamp(path) != stamp:
            raise InputError(f"{name} changed while it was being read. Run this again.")
    return table


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {name} ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror}. It must stay in place until the "
            "work is done, and on a cluster every worker must see it."
        ) from None
