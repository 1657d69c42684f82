"""A column of text as its words and their codes, which spares work on every row."""

import numpy as np
import polars as pl

from ..compute import threads
from ..compute.jit import Ints
from . import forking

FEW_ROWS = 100  # Python tells this many words apart sooner than Polars starts to
_GLANCE = 256  # rows
_FEW_WORDS = 5  # comparing each row with this many is faster than hashing it


def coded(series: pl.Series) -> tuple[list[str | None], Ints]:
    """The words in use, which may repeat, and each row's position among them.

    The series holds strings, or categories of either kind. A missing cell's word is
    None. It may stand last although no row has it, and its position may be -1.
    """
    rows = len(series)
    if rows <= FEW_ROWS or forking.stranded():
        return series.to_list(), np.arange(rows)
    if series.dtype == pl.String:
        words, codes = _of_strings(series)
        return [*words, None], codes
    # The categories may be far more than these rows use.
    codes = _physical(series).astype(np.int64)
    row = np.full(codes.max() + 2, -1)
    row[codes] = np.arange(rows)
    used = row >= 0
    return series.gather(row[used]).to_list(), (np.cumsum(used) - 1)[codes]


def _of_strings(series: pl.Series) -> tuple[list[str], Ints]:
    # A glance mostly shows every word, which spares hashing each row twice.
    words = _distinct(series.head(_GLANCE).to_list())
    if 4 * len(words) > _GLANCE:
        words = _distinct(series.unique().to_list())
    codes = _positions(series, words)
    if np.count_nonzero(codes < 0) > series.null_count():
        left = np.flatnonzero(codes < 0)
        rest = series.gather(left)
        more = _distinct(rest.unique().to_list())
        found = _positions(rest, more)
        codes[left] = np.where(found < 0, -1, found + len(words))
        words += more
    return words, codes


def _distinct(cells: list[str | None]) -> list[str]:
    return [word for word in dict.fromkeys(cells) if word is not None]


def _positions(series: pl.Series, words: list[str]) -> Ints:
    """Of each row among the words, or -1."""
    codes = np.empty(len(series), np.int64)
    few = len(words) <= _FEW_WORDS and not series.has_nulls()
    kind = None if few else pl.Enum(words)

    def fill(span: slice) -> None:
        part = series.slice(span.start, span.stop - span.start)
        if kind:
            codes[span] = _physical(part.cast(kind, strict=False))
            return
        found = np.full(len(part), -1, np.int8)
        for number, word in enumerate(words, 1):
            found += (part == word).to_numpy().view(np.int8) * number
        codes[span] = found

    threads.each(fill, threads.spans(len(series), 1 << 16))
    return codes


def _physical(series: pl.Series) -> Ints:
    physical = series.to_physical()
    if physical.has_nulls():
        physical = physical.cast(pl.Int64).fill_null(-1)
    return physical.to_numpy()
