"""CSV and its kin.

The first rows settle the layout. Polars then parses a regular file, straight to
numbers where it can. A file with ragged lines, stray quotes or old Mac line ends
goes through Python's `csv`, which is slower but says where each record stands.
"""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Ints
from ..errors import InputError, counted
from . import numerals, records, subtotals
from .layout import (
    HEAD_ROWS,
    Row,
    Selection,
    blank,
    choose_in_file,
    find_header,
    is_total,
)
from .sources import Source, as_utf8
from .spelling import MISSING_WORDS
from .table import Part, ReadOptions, Table, option

_SEPARATORS = ",;\t|"
_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")  # common in binary files only
_QUOTED = re.compile('"[^"]*"')
_HEAD_BYTES = 1 << 16
_FEWEST_LINES = 20  # in the head, however wide they are


class _Record(NamedTuple):
    cells: Row
    first: int  # its lines, counted from 1
    last: int


@dataclass(frozen=True, slots=True, eq=False)
class _Layout:
    separator: str
    padded: bool  # with spaces between a separator and an opening quote
    header: _Record
    matches: int  # how many wanted columns the header holds
    sample: list[Row]  # the first rows below it

    @property
    def named(self) -> int:
        """The header's width without the empty cells at its end."""
        cells = self.header.cells
        return max((at + 1 for at, cell in enumerate(cells) if cell.strip()), default=0)

    @property
    def commas(self) -> bool:
        return self.separator == "," and self.named > 1

    def width(self) -> int:
        """The cells in a line. The header or the rows may end in a spare separator."""
        usual = Counter(map(len, self.sample)).most_common(1)
        if usual and usual[0][0] >= self.named:
            beyond = len(self.header.cells)
            if all(
                blank(row[beyond:]) for row in self.sample if len(row) == usual[0][0]
            ):
                return usual[0][0]
        return len(self.header.cells)

    def rank(self) -> tuple[int, int, int]:
        width = self.width()
        regular = sum(len(row) == width for row in self.sample)
        return self.matches, (regular + 1) * (width > 1 or self.matches > 0), width


@dataclass(frozen=True, slots=True, eq=False)
class Reader:
    """What a file's first rows settle. It reads the file, or its header and a piece."""

    layout: _Layout
    offset: int  # in bytes, of the header's end
    regular: bool  # as far as the first rows show
    chosen: dict[str, int]
    numeric: dict[str, str]
    unnamed: frozenset[str]
    lean: int
    options: ReadOptions

    def read(self, source: Source) -> Table:
        layout, chosen, table = self.layout, self.chosen, None
        if self.regular:
            table = _read_regular(source, layout, self.offset, chosen, self.numeric)
        table = table or _read_irregular(source, layout, chosen, self.options)
        return replace(
            table, options=self.options, lean=self.lean, unnamed=self.unnamed
        )


def read(source: Source, selection: Selection, options: ReadOptions) -> Table:
    source, notes = as_utf8(source, options.encoding)
    return replace(reader_for(source, selection, options).read(source), notes=notes)


def reader_for(source: Source, selection: Selection, options: ReadOptions) -> Reader:
    head = _head(source, options)
    lines = _lines(head)
    separators = options.separator or _SEPARATORS
    layouts = [
        _layout(head, lines, s, selection, options, source.name)
        for s in _likely(head, separators)
    ]
    layout = max(layouts, key=_Layout.rank)
    # In UTF-16 with no byte-order mark, a name of one letter would still match.
    if len(_CONTROL.findall(head)) > len(head) / (5 if layout.matches else 50):
        raise InputError(
            f"{source.name} is not text, a workbook, Parquet or Arrow. Save it as one "
            f"of these, or if it is text, give {option('encoding', 'utf-16-le')} or "
            "whichever encoding it has."
        )
    offset = len("".join(lines[: layout.header.last]).encode())
    offset += 3 * (source.content[:3] == b"\xef\xbb\xbf")
    body = str(source.content[offset : subtotals.MOST_BYTES], "utf-8", "ignore")
    if subtotals.may_hold(body):
        found = _split(_lines(body), layout.separator, layout.padded)
        subtotals.refuse((record.cells for record in found), source.name)
    read_as = f" (read as {source.encoding})" if source.encoding else ""
    chosen, unnamed = choose_in_file(
        layout.header.cells, layout.sample, selection, source.name + read_as
    )
    lean = numerals.lean_of(
        itertools.chain.from_iterable(layout.sample),
        layout.separator if layout.named > 1 else "",
    )
    numeric = {}
    if options.decimal_mark == "." or (lean >= 0 and not options.decimal_mark):
        numeric = _plain_numbers(layout.sample, chosen, selection)
    regular = not layout.padded and not re.search("\r(?!\n)", head)
    return Reader(layout, offset, regular, chosen, numeric, unnamed, lean, options)


def _head(source: Source, options: ReadOptions) -> str:
    content, stop = source.content, 0
    for _ in range(_FEWEST_LINES + min(options.header or 0, len(content))):
        stop = content.find(b"\n", stop) + 1 or len(content)
    stop = content.find(b"\n", max(stop - 1, _HEAD_BYTES)) + 1 or len(content)
    head = str(content[:stop], "utf-8-sig")
    if not head.strip():
        raise InputError(f"{source.name} is empty. It needs a header and some rows.")
    return head


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _likely(head: str, separators: str) -> list[str]:
    """Those that occur, and one that does not, for a file of a single column."""
    absent = [mark for mark in separators if mark not in head][:1]
    return [mark for mark in separators if mark in head or mark in absent]


def _split(
    lines: Sequence[str], separator: str, padded: bool, first: int = 1
) -> Iterator[_Record]:
    """Records, up to one that has a cell too long for `csv`."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
    before = first - 1
    try:
        for cells in reader:
            yield _Record(cells, first, before + reader.line_num)
            first = before + reader.line_num + 1
    except csv.Error:
        return


def _layout(
    head: str,
    lines: list[str],
    separator: str,
    selection: Selection,
    options: ReadOptions,
    origin: str,
) -> _Layout:
    padded = separator == " " or bool(
        re.search(f'{re.escape(separator)} +"(?!")', head)
    )
    start = options.header or 1
    found = list(
        itertools.islice(
            _split(lines[start - 1 :], separator, padded, start), HEAD_ROWS
        )
    )
    if not found:
        raise InputError(f"{origin} has no header at line {start:,}. Check the file.")
    rows = [record.cells for record in found]
    at, matches = find_header(rows[:1] if options.header else rows, selection.wanted)
    sample = [row for row in rows[at + 1 :] if not blank(row)]
    return _Layout(separator, padded, found[at], matches, sample)


def _plain_numbers(
    sample: list[Row], chosen: dict[str, int], selection: Selection
) -> dict[str, str]:
    """The columns that begin as plain numbers, each with its word for missing."""
    found = {}
    for name, at in chosen.items():
        cells = {row[at].lstrip(" ") for row in sample if at < len(row)} - {""}
        words = {cell for cell in cells if cell.lower() in MISSING_WORDS}
        if (
            name not in selection.verbatim
            and len(words) < 2
            and all(
                numerals.PLAIN.fullmatch(cell) and not numerals.CODE.fullmatch(cell)
                for cell in cells - words
            )
            and cells - words
        ):
            found[name] = words.pop() if words else ""
    return found


def _read_regular(
    source: Source,
    layout: _Layout,
    offset: int,
    chosen: dict[str, int],
    numeric: dict[str, str],
) -> Table | None:
    """Through Polars, from the byte `offset`. None if the file is not regular."""
    width = layout.width()
    frame = _parse(source, layout, chosen, numeric) if chosen else None
    if frame is None:
        return None
    content, first = source.content, layout.header.last + 1 + source.lines_before
    # With every column read, Polars refuses a long line and a short one ends in null.
    if (
        frame.width == width > 1
        and frame.height
        and not (frame.to_series(-1).has_nulls() or content.find(b'"', offset) >= 0)
    ):
        line = content[content.rfind(b"\n", 0, len(content) - 1) + 1 :].decode()
        if not blank(final := line.split(layout.separator)):
            return _table(
                source, layout, frame, range(first, first + frame.height), final
            )

    octets = np.frombuffer(content, np.uint8)[offset:]
    found = records.survey(octets, layout.separator, width)
    if found is None or frame.height != len(found.ends):
        return None
    ends = found.ends

    def lines(row: int) -> list[str]:
        start = ends[row - 1] + 1 if row else 0
        return _lines(octets[start : ends[row]].tobytes().decode())

    def cells(row: int) -> Row:
        record = next(_split(lines(row), layout.separator, False), None)
        return record.cells if record else []

    broken = np.unique(np.searchsorted(ends, found.inner_breaks))
    if any(_like_rows(lines(row), layout.separator, width) for row in broken):
        return None
    if not all(blank(cells(row)) for row in found.odd):
        return None
    empty = found.odd.tolist()
    if all(series.has_nulls() for series in frame):
        void = np.flatnonzero(frame.select(pl.all_horizontal(pl.all().is_null())))
        empty = sorted({*empty, *(row for row in void.tolist() if blank(cells(row)))})
    numbers: Any = range(first, first + frame.height)
    if found.inner_breaks.size:
        numbers = np.arange(first, numbers.stop)
        numbers[1:] += np.searchsorted(found.inner_breaks, ends[:-1])
    last = frame.height - 1
    while last >= 0 and blank(cells(last)):
        last -= 1
    # In a single column, an empty line is a missing cell.
    empty = [row for row in empty if row < last and layout.named > 1]
    frame, numbers = frame.head(last + 1), numbers[: last + 1]
    if empty:
        filled = np.ones(frame.height, bool)
        filled[empty] = False
        frame, numbers = frame.filter(filled), np.asarray(numbers)[filled]
    table = _table(source, layout, frame, numbers, cells(last) if frame.height else [])
    return replace(table, skipped=len(empty))


def _table(
    source: Source,
    layout: _Layout,
    frame: pl.DataFrame,
    numbers: range | Ints,
    final: Row,
) -> Table:
    """`numbers` are the rows' lines, and `final` is the last row with all its cells."""
    rows = len(numbers)
    others = layout.sample[: max(source.lines_before + rows - 1, 0)]
    total = rows > 0 and not source.continues and is_total(final, others)
    parts = (Part(source.name, "line", numbers),)
    totals = (rows - 1,) * total
    return Table(frame, rows, source.name, parts, totals=totals, commas=layout.commas)


def _parse(
    source: Source, layout: _Layout, chosen: dict[str, int], numeric: dict[str, str]
) -> pl.DataFrame | None:
    """If a later cell is neither a number nor NA, `cells` gets the text to judge."""
    attempts = [numeric]
    # Where 1.200 may yet turn out to stand beside 950, its spelling is needed.
    unsure = [
        name
        for name in (() if layout.commas else numeric)
        if numerals.maybe_grouped(
            row[chosen[name]].strip()
            for row in layout.sample
            if chosen[name] < len(row)
        )
    ]
    if numeric:
        attempts += [{name: word or "NA" for name, word in numeric.items()}, {}]
    for attempt in attempts:
        schema: dict[str, Any] = dict.fromkeys(
            map(str, range(layout.width())), pl.String
        )
        schema |= {str(chosen[name]): pl.Float64 for name in attempt}
        missing = {str(chosen[name]): word for name, word in attempt.items() if word}
        scan = pl.scan_csv(
            source.for_polars,
            has_header=False,
            separator=layout.separator,
            skip_lines=layout.header.last,
            schema=schema,
            null_values=missing or None,
            glob=False,
        )
        with contextlib.suppress(pl.exceptions.PolarsError):
            picked = scan.select(pl.nth(at).alias(n) for n, at in chosen.items())
            frame = picked.collect().rechunk()  # NumPy can then share the columns
            if not (attempt and any((frame[name] % 1 > 0).any() for name in unsure)):
                return frame
    return None


def _read_irregular(
    source: Source, layout: _Layout, chosen: dict[str, int], options: ReadOptions
) -> Table:
    lines = _lines(str(source.content, "utf-8-sig"))
    width, named, beyond = layout.width(), layout.named, len(layout.header.cells)
    columns: dict[int, list[str | None]] = {at: [] for at in chosen.values()}
    numbers: list[int] = []
    ragged: dict[int, str] = {}
    final: Row = []
    done = end = layout.header.last  # of the latest record, and the latest filled one
    skipped, swallowed = 0, ""
    for cells, first, last in _split(
        lines[done:], layout.separator, layout.padded, done + 1
    ):
        if last > first and not _closed(lines[first - 1 : last], layout):
            break
        if (
            last > first
            and options.line_breaks == "check"
            and _like_rows(lines[first - 1 : last], layout.separator, width)
        ):
            swallowed = (
                f" The quote takes in {counted(last - first, 'more line')} with the "
                "cells of a row. If that is really one cell, "
                f"give {option('line_breaks', 'keep')}."
            )
            break
        done = last
        if blank(cells):
            continue
        gap = first - end - 1
        if gap and named == 1:  # in a single column, an empty line is a missing cell
            numbers += range(first - gap, first)
            for column in columns.values():
                column += [None] * gap
        else:
            skipped += gap
        final, end, count = cells, last, len(cells)
        if (count > beyond and not blank(cells[beyond:])) or (
            count not in (width, named)
            and (count > width or options.short_lines != "pad")
        ):
            ragged[len(numbers)] = (
                f"the line has {counted(count, 'cell')} where the header has {named}, "
                "so its columns may have shifted"
            )
        numbers.append(first)
        for at, column in columns.items():
            column.append(cells[at] or None if at < count else None)
    if done < len(lines):
        raise InputError(
            f"At line {source.lines_before + done + 1:,} of {source.name}, a quote "
            "opens and is not closed at the end of its cell. Close it, and write a "
            'quote within quotes as "".' + swallowed
        )
    frame = pl.DataFrame(
        {name: pl.Series(columns[at], dtype=pl.String) for name, at in chosen.items()}
    )
    table = _table(
        source, layout, frame, np.array(numbers, np.int64) + source.lines_before, final
    )
    return replace(table, ragged=ragged, skipped=skipped)


def _like_rows(lines: list[str], separator: str, width: int) -> bool:
    """Whether a record of several lines is rather rows between two stray quotes.

    They have the table's `width`, and no words where the first has numbers.
    """
    first, *rest = (_QUOTED.sub("", s).split(separator) for s in lines if s.strip())
    if len(first) != width:
        return False
    numeric = [at for at, c in enumerate(first) if numerals.PLAIN.fullmatch(c.strip())]
    alike = sum(
        len(row) == width
        and all(
            re.search(r"\d|^\W*$", row[at]) or row[at].strip().lower() in MISSING_WORDS
            for at in numeric
        )
        for row in rest
    )
    return alike > len(rest) / 2


def _closed(lines: list[str], layout: _Layout) -> bool:
    """Whether a record of several lines is one, and not a stray quote's doing."""
    try:
        next(
            csv.reader(
                lines,
                delimiter=layout.separator,
                skipinitialspace=layout.padded,
                strict=True,
            )
        )
    except csv.Error:
        return False
    return True
