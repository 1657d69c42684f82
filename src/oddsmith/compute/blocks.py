"""Blocks of rows, and the sources that yield them.

A method sees its data only through `Source.reduce`: it says how to summarise a
block and how to merge two summaries. Where the blocks come from is the source's
business.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import threads
from .jit import NO_FLOATS, Floats, Ints
from .mixed import Mixed

S = TypeVar("S")

# Large enough to hide Python's overhead, small enough for the last-level cache.
BLOCK_CELLS = 1 << 20
_MOST_ROWS = 1 << 16

# Spreadsheets and R write 15 digits, so a double from a file may hold no more.
DECIMAL_ROUNDING = 1e-14
FLOAT32_ROUNDING = 2.0**-24


class Matrix(Protocol):
    """Anything that gives a 2-d array for a slice or an array of row numbers."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> NDArray[Any]: ...


class Block(NamedTuple):
    """Rows in memory. An absent weight or offset is an empty array."""

    x: Floats  # (n, p), any strides; from a `compact` source, perhaps `Mixed`
    y: NDArray[Any]  # (n,): float64 values, or int64 class codes
    weight: Floats = NO_FLOATS  # (n,), positive
    offset: Floats = NO_FLOATS  # (n,)

    def take(self, rows: slice | Ints) -> "Block":
        return _take(self, rows, expand=False)

    def weights(self) -> Floats:
        """The weights, with ones where there are none."""
        return self.weight if self.weight.size else np.ones(len(self.y))


class Source(Protocol):
    """Rows that can be read any number of times, a block at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def rounding(self) -> float | Floats:
        """The relative error with which x was stored, overall or by column."""

    @property
    def compact(self) -> "Source":
        """The same rows, for a summary that can take a block whose x is `Mixed`."""

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        """Summarise every block, and merge the summaries in row order."""

    def peek(self, count: int) -> Block:
        """A few rows, cheaply, from which to choose a rough centre."""


class Rows(NamedTuple):
    """A source in memory. Other types than float64 are converted block by block."""

    x: Matrix
    y: NDArray[Any]
    weight: Floats = NO_FLOATS
    offset: Floats = NO_FLOATS
    rounding: float | Floats = DECIMAL_ROUNDING
    expand: bool = True  # whether a `Mixed` matrix gives dense blocks

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    @property
    def compact(self) -> "Rows":
        return self._replace(expand=False) if isinstance(self.x, Mixed) else self

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        spans = row_spans(self.x, expand=self.expand)
        if len(spans) == 1:
            return summarise(self.take(spans[0]))
        return threads.reduce(lambda rows: summarise(self.take(rows)), spans, merge)

    def peek(self, count: int) -> Block:
        # An odd stride does not lock onto rows that alternate.
        return self.take(slice(None, None, self.shape[0] // count | 1))

    def take(self, rows: slice | Ints) -> Block:
        return _take(self, rows, expand=self.expand)


@dataclass(frozen=True, slots=True, eq=False)
class Mapped:
    """Another source with `change` applied to each of its blocks."""

    source: Source
    change: Callable[[Block], Block]
    columns: int
    rounding: float | Floats = DECIMAL_ROUNDING

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape[0], self.columns

    @property
    def compact(self) -> "Mapped":
        return self

    def reduce(self, summarise: Callable[[Block], S], merge: Callable[[S, S], S]) -> S:
        return self.source.reduce(lambda block: summarise(self.change(block)), merge)

    def peek(self, count: int) -> Block:
        return self.change(self.source.peek(count))


def with_columns(
    source: Source, change: Callable[[Floats], Floats], count: int
) -> Source:
    """The source with each block's x replaced by `change(x)`, of `count` columns."""
    return Mapped(source, lambda block: block._replace(x=change(block.x)), count)


def gather(source: Source, choose: Callable[[Block], Block] = lambda b: b) -> Block:
    """What `choose` keeps of each block, joined in memory."""
    blocks = source.reduce(lambda block: [choose(block)], list.__iadd__)
    if len(blocks) == 1:
        return blocks[0]
    xs, *rest = zip(*blocks, strict=True)
    x: Any = Mixed.joined(xs) if isinstance(xs[0], Mixed) else np.concatenate(xs)
    return Block(x, *map(np.concatenate, rest))


def row_spans(x: Matrix, *, expand: bool = True) -> list[slice]:
    """The blocks of a matrix. They depend on its shape alone, not on the threads."""
    rows, columns = x.shape
    if isinstance(x, Mixed) and not expand:
        cells = max(BLOCK_CELLS, min(columns**2, 8 * BLOCK_CELLS))
        return threads.spans(rows, max(cells // x.cells_per_row, 1))
    # A block's p × p summary must stay small beside the block itself.
    size = max(BLOCK_CELLS // max(columns, 1), min(4 * columns, BLOCK_CELLS >> 8), 1)
    return threads.spans(rows, min(size, _MOST_ROWS))


def as_floats(x: NDArray[Any]) -> Floats:
    """x as aligned, native float64, copied only if it is not that already."""
    return x if x.dtype == np.float64 and x.flags.aligned else x.astype(np.float64)


def rows_of(x: Matrix, rows: slice | Ints, *, expand: bool = True) -> Floats:
    """Some rows as float64. Without `expand`, those of a `Mixed` matrix stay mixed."""
    if isinstance(x, Mixed) and not expand:
        return cast(Floats, x.part(rows))
    return as_floats(x[rows])


def _take(data: Block | Rows, rows: slice | Ints, *, expand: bool) -> Block:
    y, weight, offset = data.y, data.weight, data.offset
    return Block(
        rows_of(data.x, rows, expand=expand),
        np.ascontiguousarray(y[rows]),
        np.ascontiguousarray(weight[rows]) if weight.size else weight,
        np.ascontiguousarray(offset[rows]) if offset.size else offset,
    )
