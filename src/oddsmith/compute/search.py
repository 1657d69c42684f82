"""Exact neighbour search: choosing the index, and asking until the answer is sure.

An index returns a fixed number of candidates and a horizon. How many rows a
query needs is not known beforehand, because of ties and weights. So the caller
says which queries it could settle, and the rest are asked again for more.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import threads
from .blocks import as_floats
from .heap import Found
from .jit import Bools, Floats, Ints
from .screen import Screen
from .tree import LEAF, Tree

# Takes the queries' numbers and their candidates; says which are now settled.
Settle = Callable[[Ints, Found], Bools]

_TREE_DIMENSIONS = 7  # measured: beyond this the screen is faster
_FEW_QUERIES = 32  # scanning for this many costs about as much as building a tree


class Search:
    """The rows of x, ready to be searched under the distance ‖(x - q) * scale‖."""

    def __init__(self, x: NDArray[Any], scale: Floats) -> None:
        self.rows, self.scale = len(x), scale
        sample = as_floats(x[:: len(x) // 512 | 1])
        few = _dimensions(sample * scale, len(x)) <= _TREE_DIMENSIONS
        self.tree = Tree(x, scale) if few else None
        self.screen = None if few else Screen(x, scale, sample)

    def run(self, queries: NDArray[Any], count: int, settle: Settle) -> None:
        """Offer `settle` at least `count` candidates a query, then more as needed."""
        pending = np.arange(len(queries))
        if self.screen is not None:
            blunt, wanted = [pending[:0]], count + 3 + count // 8
            while pending.size:
                pending, sharp = self._ask(
                    self.screen.nearest, queries, pending, wanted, settle, 256
                )
                blunt.append(pending[~sharp])
                pending, wanted = pending[sharp], 4 * wanted
            pending = np.concatenate(blunt)
        while pending.size:
            if (
                self.screen is not None
                and self.tree is None
                and pending.size <= _FEW_QUERIES
            ):
                nearest, size = self.screen.scan, 1
            else:
                nearest, size = self._tree().nearest, 2048
                pending = self._by_locality(queries, pending)
            pending, _ = self._ask(nearest, queries, pending, count, settle, size)
            count *= 4

    def _tree(self) -> Tree:
        if self.tree is None:
            assert self.screen is not None
            self.tree = Tree(self.screen.x, self.scale)
        return self.tree

    def _by_locality(self, queries: NDArray[Any], pending: Ints) -> Ints:
        if pending.size < 1024:
            return pending
        tree = self._tree()
        leaves = threads.each(
            lambda span: tree.leaves_of(as_floats(queries.take(pending[span], axis=0))),
            threads.spans(pending.size, 16384),
        )
        return pending[np.argsort(np.concatenate(leaves))]

    def _ask(
        self,
        nearest: Callable[[Floats, int], Found],
        queries: NDArray[Any],
        pending: Ints,
        count: int,
        settle: Settle,
        size: int,
    ) -> tuple[Ints, Bools]:
        """Return the unsettled queries, and whether more candidates would help each."""
        count = min(count, self.rows)

        def ask(span: slice) -> tuple[Ints, Bools]:
            numbers = pending[span]
            found = nearest(np.ascontiguousarray(queries[numbers], np.float64), count)
            if count == self.rows:
                found.horizon[:] = np.inf
            left = ~settle(numbers, found) & (count < self.rows)
            # A horizon far short of the candidates means that the screen cannot
            # tell these rows apart: they lie in a tight cluster, or far out.
            return numbers[left], found.horizon[left] > 0.9 * found.squares[left, -1]

        # Blocks whose candidate lists stay in cache, and enough for all threads.
        size = min(size, max(1, 65536 // count), max(16, pending.size // 8))
        parts = threads.each(ask, threads.spans(pending.size, size))
        numbers, sharp = zip(*parts, strict=True)
        return np.concatenate(numbers), np.concatenate(sharp)


def _dimensions(sample: Floats, rows: int) -> int:
    """In how many columns rows still differ much once a tree has cut them to leaves."""
    if sample.shape[1] <= _TREE_DIMENSIONS:
        return int(sample.shape[1])
    spread = np.abs(sample - np.median(sample, axis=0)).mean(axis=0)
    for _ in range((rows // LEAF).bit_length()):
        spread[spread.argmax()] /= 2
    return int(np.sum(spread**2) / max(spread.max() ** 2, 1e-300) + 0.5)
