"""Blocks of rows, and the sources that yield them.

A method sees its data only through `Source.reduce`: it says how to summarise a
block and how to merge two summaries. Where the blocks come from is the source's
business.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import device, threads
from .device import on_card
from .jit import NO_FLOATS, Floats, Ints
from .mixed import Mixed

S = TypeVar("S")

# Large enough to hide Python's overhead, small enough for the last-level cache.
BLOCK_CELLS = 1 << 20
_MOST_ROWS = 1 << 16
MOST_COLUMNS = 10_000  # whose cross-products, of 800 MB, may be taken
# On a GPU a block is only a view, but each costs a wait for its summary.
_CARD_ROWS = 1 << 24
_CARD_COPIED_CELLS = 1 << 24

# Spreadsheets and R write 15 digits, so a double from a file may hold no more.
DECIMAL_ROUNDING = 1e-14
FLOAT32_ROUNDING = 2.0**-24


class Matrix(Protocol):
    """Anything that gives a 2-d array for a slice or an array of row numbers."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> NDArray[Any]: ...


class Block(NamedTuple):
    """Rows in memory. An absent weight or offset is an empty array.

    From a `compact` source, the arrays that are not empty may all be on a GPU.
    """

    x: Floats  # (n, p), any strides; from a `compact` source, perhaps `Mixed`
    y: NDArray[Any]  # (n,): float64 values, or int64 class codes
    weight: Floats = NO_FLOATS  # (n,), positive
    offset: Floats = NO_FLOATS  # (n,)

    def take(self, rows: slice | Ints) -> "Block":
        return _take(self, rows, expand=False)

    def weights(self) -> Floats:
        """The weights, with ones where there are none."""
        if self.weight.size:
            return self.weight
        return cast(Floats, device.namespace(self.y).ones(len(self.y)))


class Source(Protocol):
    """Rows that can be read any number of times, a block at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def rounding(self) -> float | Floats:
        """The relative error with which x was stored, overall or by column."""

    @property
    def compact(self) -> "Source":
        """The same rows, for a summary that takes float32, `Mixed` or GPU blocks."""

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        """Summarise every block, and merge the summaries in row order."""

    def peek(self, count: int) -> Block:
        """A few rows on the host, cheaply, from which to choose a rough centre."""


class Rows(NamedTuple):
    """A source in memory. Other types than float64 are converted block by block."""

    x: Matrix
    y: NDArray[Any]
    weight: Floats = NO_FLOATS
    offset: Floats = NO_FLOATS
    rounding: float | Floats = DECIMAL_ROUNDING
    expand: bool = True  # whether blocks are always dense float64, on the host

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    @property
    def compact(self) -> "Rows":
        x = self.x
        plain = type(x) is np.ndarray
        special = _single(x) if plain else isinstance(x, Mixed) or on_card(x)
        return self._replace(expand=False) if special else self

    @property
    def on_card(self) -> bool:
        return on_card(self.x)

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        if type(self.x) is np.ndarray and 0 < self.x.size <= BLOCK_CELLS >> 4:
            return summarise(_take(self, slice(None), expand=self.expand))
        spans = row_spans(self.x, expand=self.expand)
        if len(spans) == 1:
            return summarise(self.take(spans[0]))
        # The card and its stream are this thread's.
        if self.on_card and not self.expand:
            return functools.reduce(merge, (summarise(self.take(s)) for s in spans))
        return threads.reduce(lambda rows: summarise(self.take(rows)), spans, merge)

    def peek(self, count: int) -> Block:
        # An odd stride does not lock onto rows that alternate.
        rows = slice(None, None, self.shape[0] // count | 1)
        return _take(self, rows, expand=self.expand or not isinstance(self.x, Mixed))

    def take(self, rows: slice | Ints) -> Block:
        return _take(self, rows, expand=self.expand)


@dataclass(frozen=True, slots=True, eq=False)
class Mapped:
    """Another source with `change` applied to each of its blocks."""

    source: Source
    change: Callable[[Block], Block]
    columns: int
    rounding: float | Floats = DECIMAL_ROUNDING
    portable: bool = False  # whether `change` can take a block on a GPU too

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.columns

    @property
    def compact(self) -> "Mapped":
        return replace(self, source=anywhere(self.source)) if self.on_card else self

    @property
    def on_card(self) -> bool:
        return self.portable and reaches_card(self.source)

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        return self.source.reduce(lambda block: summarise(self.change(block)), merge)

    def peek(self, count: int) -> Block:
        return self.change(self.source.peek(count))


@dataclass(frozen=True, slots=True, eq=False)
class _Cut(Mapped):
    """A GPU's blocks in parts, for NumPy's functions, whose every step is a copy."""

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        size = max(_CARD_COPIED_CELLS // (self.columns + 1), 1)
        return self.source.reduce(in_parts(summarise, merge, size), merge)


def in_parts(
    summarise: Callable[[Block], S], merge: Callable[[S, S], S], rows: int
) -> Callable[[Block], S]:
    """The same summary, taken of at most so many of a block's rows at a time."""

    def of_block(block: Block) -> S:
        parts = map(block.take, threads.spans(len(block.y), rows))
        return functools.reduce(merge, map(summarise, parts))

    return of_block


def reaches_card(source: Source) -> bool:
    """Whether the source's `compact` blocks are on a GPU."""
    return bool(getattr(source, "on_card", False))


def anywhere(source: Source) -> Source:
    """Dense blocks, on the GPU if they can be, for a summary that takes either."""
    if not reaches_card(source):
        return source
    return _Cut(source.compact, lambda block: block, source.shape[1], source.rounding)


def streamed(source: Source) -> Source:
    """Rows on the host, to be sent through the GPU if that has been chosen."""
    if not device.chosen():
        return source
    return cast(Source, device.kernels("streaming").Streamed(source))


def with_columns(
    source: Source,
    change: Callable[[Floats], Floats],
    count: int,
    *,
    portable: bool = False,
) -> Source:
    """The source with each block's x replaced by `change(x)`, of `count` columns."""
    return Mapped(source, lambda b: b._replace(x=change(b.x)), count, portable=portable)


def gather(source: Source, choose: Callable[[Block], Block] = lambda b: b) -> Block:
    """What `choose` keeps of each block, joined in memory."""
    blocks = source.reduce(lambda block: [choose(block)], list.__iadd__)
    return joined_blocks(blocks)


def joined_blocks(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    xs, *rest = zip(*blocks, strict=True)
    x: Any = Mixed.joined(xs) if isinstance(xs[0], Mixed) else np.concatenate(xs)
    return Block(x, *map(np.concatenate, rest))


def row_spans(x: Matrix, *, expand: bool = True) -> list[slice]:
    """The blocks of a matrix. They depend on its shape alone, not on the threads."""
    rows, columns = x.shape
    if not expand and on_card(x):
        return threads.spans(rows, _CARD_ROWS)
    if isinstance(x, Mixed) and not expand:
        each = x.cells_per_row
        cells = max(BLOCK_CELLS, min(columns**2, 8 * BLOCK_CELLS))
        size = min(cells // each, max(_MOST_ROWS, columns**2))
    else:
        # A block's p × p summary, if there can be one, must stay small beside it.
        each = max(columns, 1)
        least = min(4 * columns, BLOCK_CELLS >> 8) * (columns <= MOST_COLUMNS)
        size = min(max(BLOCK_CELLS // each, least), _MOST_ROWS)
    if rows * each > BLOCK_CELLS // 2 and rows > 2 * columns:  # worth a second thread
        size = min(size, rows - 1)
    return threads.spans(rows, max(size, 1))


def as_floats(x: NDArray[Any]) -> Floats:
    """x as aligned, native float64, copied only if it is not that already."""
    return x if x.dtype == np.float64 and x.flags.aligned else x.astype(np.float64)


def rows_of(x: Matrix, rows: slice | Ints, *, expand: bool = True) -> Floats:
    """Some rows as float64. Without `expand`, those of a `Mixed` matrix stay mixed.

    Nor is float32 then converted, nor do rows on a GPU leave it.
    """
    if on_card(x):
        return as_floats(device.to_host(x[rows])) if expand else x[rows]
    if isinstance(x, Mixed) and not expand:
        return cast(Floats, x.part(rows))
    return x[rows] if not expand and _single(x) else as_floats(x[rows])


def _single(x: Matrix) -> bool:
    """Whether x is float32, which the kernels that pack it can read as it is."""
    return type(x) is np.ndarray and x.dtype == np.float32 and x.flags.aligned


def _take(data: Block | Rows, rows: slice | Ints, *, expand: bool) -> Block:
    y, weight, offset = data.y, data.weight, data.offset
    plain = type(data.x) is np.ndarray  # spares a small fit the other questions
    x = (
        as_floats(data.x[rows])
        if plain and expand
        else rows_of(data.x, rows, expand=expand)
    )
    if not plain and on_card(data.x):
        return Block(x, *(_next_to(x, v, rows) for v in (y, weight, offset)))
    return Block(
        x,
        np.ascontiguousarray(y[rows]),
        np.ascontiguousarray(weight[rows]) if weight.size else weight,
        np.ascontiguousarray(offset[rows]) if offset.size else offset,
    )


def _next_to(x: Floats, values: NDArray[Any], rows: slice | Ints) -> NDArray[Any]:
    if not values.size:
        return device.to_host(values)
    if not on_card(x):
        return np.ascontiguousarray(device.to_host(values[rows]))
    return cast(Floats, device.cupy().ascontiguousarray(device.beside(values[rows], x)))
