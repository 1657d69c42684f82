"""Counting the cells of each record in delimited bytes.

Polars pads a short line, and overlooks a long one unless every column is read.
Either would shift columns, so the separators are counted here first.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compute.jit import Bools, Ints

_BLOCK = 1 << 19  # bytes; the masks stay in the cache
_QUOTE, _NEWLINE = b'"\n'


class Records(NamedTuple):
    ends: Ints  # where each record's line end stands, or the text stops
    odd: Ints  # the records that have another number of cells
    inner_breaks: Ints  # where line ends stand inside quotes


def survey(octets: NDArray[np.uint8], separator: str, width: int) -> Records | None:
    """None if a quote opens within a cell or never closes."""
    ends, seen, inner = [], [], [np.empty(0, np.int64)]
    mark, total, quoted = ord(separator), 0, False
    for start in range(0, len(octets), _BLOCK):
        block = octets[start : start + _BLOCK]
        marks, quotes = block == mark, block == _QUOTE
        breaks = np.flatnonzero(block == _NEWLINE)
        if quoted or quotes.any():
            places = np.flatnonzero(quotes)
            opening = start + places[int(quoted) :: 2]
            before = octets[opening[opening > 0] - 1]
            if not ((before == mark) | (before == _NEWLINE) | (before == _QUOTE)).all():
                return None
            runs = np.diff(places, prepend=0, append=len(block))
            inside = np.repeat((np.arange(len(runs)) + quoted) % 2 == 1, runs)
            quoted ^= len(places) % 2 == 1
            marks &= ~inside
            inner.append(start + breaks[inside[breaks]])
            breaks = breaks[~inside[breaks]]
        ends.append(start + breaks)
        seen.append(total + _count_before(marks, breaks))
        total += int(np.count_nonzero(marks))
    if quoted or not ends:
        return None
    if octets[-1] != _NEWLINE:
        ends.append(np.array([len(octets)]))
        seen.append(np.array([total]))
    odd = np.flatnonzero(np.diff(np.concatenate(seen), prepend=0) != width - 1)
    return Records(np.concatenate(ends), odd, np.concatenate(inner))


def _count_before(mask: Bools, places: Ints) -> Ints:
    """cumsum(mask)[places - 1], taken 64 entries at a time."""
    packed = np.zeros(len(mask) // 64 + 1, "<u8")
    bits = np.packbits(mask, bitorder="little")
    packed.view(np.uint8)[: len(bits)] = bits
    through = np.cumsum(np.bitwise_count(packed), dtype=np.int64)
    word = places >> 6
    later = np.bitwise_count(packed[word] >> (places & 63).astype(np.uint64))
    return np.asarray(through[word] - later)
