"""Exact neighbour search: choosing the index, and asking until the answer is sure.

An index returns a fixed number of candidates and a horizon. How many rows a
query needs is not known beforehand, because of ties and weights. So the caller
says which queries it could settle, and the rest are asked again for more. A
query that a screen is too blunt for goes on to a sharper index: from 8 bits to
16, and from there to the tree, which measures exactly.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import packets, threads
from .blocks import rows_of
from .cells import Cells, Projected
from .grid import fine_unit
from .heap import Found
from .jit import Bools, Floats, Ints
from .measure import ranked
from .mixed import Mixed
from .plan import TREE_DIMENSIONS, Plan
from .scan import nearest_by_scan
from .screen import Screen
from .tree import LEAF, Tree

# Takes the queries' numbers and their candidates; says which are now settled.
Settle = Callable[[Ints, Found], Bools]
_Nearest = Callable[[Any, int], Found]
_Sizes = tuple[int, int]  # how many candidates to measure at least, and to keep

_PILOTS = 64
_WORTH_SORTING = 1024  # queries, by where they fall
_WORTH_A_THREAD = 50_000  # cells of candidates, when found in packets
_SPARE = 1.125  # times the candidates needed, which covers most ties and rounding
_FEW_QUERIES = 32  # scanning for this many costs about as much as building a screen


class Search:
    """The rows of x, ready to be searched under the distance ‖(x - q) * scale‖.

    No index is built until enough queries have come to pay for it.
    """

    def __init__(self, x: NDArray[Any], scale: Floats) -> None:
        self.x, self.rows, self.scale = x, len(x), scale
        self._wide = x.shape[1] > TREE_DIMENSIONS
        self._scans_left = _FEW_QUERIES * (1 if self._wide else 4)
        self._tree: Tree | None = None
        self._plan: Plan | None = None
        self._cells: Cells | None = None
        self._share = 1.0  # of the rows that a query is screened against
        self._screens: dict[bool, Screen] = {}

    def run(self, queries: NDArray[Any], count: int, settle: Settle) -> None:
        """Offer `settle` at least `count` candidates a query, then more as needed."""
        pending = np.arange(len(queries))
        if self._wide and (self._plan or pending.size > self._scans_left):
            with threads.threads():  # even for a few queries, planning calls BLAS
                pending = self._run_screens(queries, pending, count, settle)
        if not pending.size:
            return
        nearest: _Nearest
        if self._tree is None and pending.size <= self._scans_left:
            self._scans_left -= pending.size
            nearest = functools.partial(nearest_by_scan, self.x, self.scale)
            count = _with_spare(count, _SPARE)  # or a tie would cost a second scan
            size = None  # a scan shares out the rows, and not the queries
        else:
            tree, nearest, size = self._by_tree(pending.size, count)
            pending = _by_locality(tree.planes.leaves_of, queries, pending)
        if self._wide:
            nearest = functools.partial(self._remeasured, nearest)
        _ask_until_settled(nearest, self.rows, queries, pending, count, settle, size)

    def _by_tree(self, queries: int, count: int) -> tuple[Tree, _Nearest, int | None]:
        """The tree, how to search it, and the size of a block if threads would pay."""
        columns = self.scale.size
        packed = queries >= _WORTH_SORTING
        packed &= packets.pay(self.rows, columns, queries, count)
        leaf = packets.LEAF if packed else LEAF
        tree = self._tree = self._tree or Tree(self.x, self.scale, leaf)
        if not packed:
            return tree, tree.nearest, 4096
        shared = queries * count * columns > _WORTH_A_THREAD
        return tree, functools.partial(packets.nearest, tree), 4096 if shared else None

    def _run_screens(
        self, queries: NDArray[Any], pending: Ints, count: int, settle: Settle
    ) -> Ints:
        """Return the queries for which the screens are too blunt."""
        plan = self._plan = self._plan or Plan(self.x, self.scale)
        plan.queries += pending.size
        if not plan.screens:
            return pending
        if not self._cells and (share := plan.share_in_cells(count)):
            self._cells = Cells(Projected(self.x, plan.centre, self.scale, plan.axes))
            self._share, self._screens = share, {}
        for coarse in (True, False):
            if not pending.size or (
                coarse and not plan.coarse_pays(count, self._share)
            ):
                continue
            screen = self._screen(plan, coarse)
            if self._cells:
                pending = _by_locality(self._cells.leaves_of, queries, pending)
            sizes = count, _with_spare(count, plan.spare if coarse else _SPARE)
            # In clusters most queries need more candidates, which a few show for all.
            step = pending.size // _PILOTS if pending.size >= 8 * _PILOTS else 1
            blunt, sizes = _sift(screen, queries, pending[::step].copy(), sizes, settle)
            rest = np.delete(pending, np.s_[::step])
            pending = np.sort(
                np.r_[blunt, _sift(screen, queries, rest, sizes, settle)[0]]
            )
        return pending

    def _screen(self, plan: Plan, coarse: bool) -> Screen:
        # Another thread may drop the screens at any time, having made the cells.
        if not (screen := self._screens.get(coarse)):
            self.x = np.ascontiguousarray(rows_of(self.x, slice(None), expand=False))
            unit = plan.coarse_unit if coarse else fine_unit(plan.sample)
            screen = self._screens[coarse] = Screen(
                self.x, self.scale, plan.centre, unit, self._cells, coarse=coarse
            )
        return screen

    def _remeasured(self, nearest: _Nearest, queries: Floats, count: int) -> Found:
        """Summed as a screen sums, so that no distance depends on the index used."""
        found = nearest(queries, count)
        x, rows = self.x, found.rows
        if x.dtype != np.float64 or not (x.flags.c_contiguous and x.flags.aligned):
            x = np.ascontiguousarray(x[rows.ravel()], np.float64)
            rows = np.arange(rows.size).reshape(rows.shape)
        squares, order = ranked(x, self.scale, queries, rows)
        rows = order if x is self.x else found.rows.take(order)
        return Found(squares, rows, found.horizon * (1 - 1e-15 * self.scale.size))


class SparseSearch:
    """The same for sparse rows, which have one index."""

    def __init__(self, x: Mixed, scale: Floats) -> None:
        from .postings import Postings  # scipy.sparse would slow the command line

        self.rows, self._index = len(x), Postings(x, scale)

    def run(self, queries: Any, count: int, settle: Settle) -> None:
        pending, nearest = np.arange(len(queries)), self._index.nearest
        _ask_until_settled(nearest, self.rows, queries, pending, count, settle, 256)


def _with_spare(count: int, spare: float) -> int:
    return 3 + int(count * spare)


def _ask_until_settled(
    nearest: _Nearest,
    rows: int,
    queries: NDArray[Any],
    pending: Ints,
    count: int,
    settle: Settle,
    size: int | None,
) -> None:
    while pending.size:
        pending = _ask(nearest, rows, queries, pending, count, settle, size)[0]
        count *= 4


def _sift(
    screen: Screen, queries: NDArray[Any], pending: Ints, sizes: _Sizes, settle: Settle
) -> tuple[Ints, _Sizes]:
    """Return the queries that the screen is too blunt for, and the usual sizes."""
    blunt, usual, half = [pending[:0]], sizes, pending.size / 2
    size = max(256, 30_000_000 // screen.x.size)  # enough to hide Python's overhead
    while pending.size:
        usual = sizes if pending.size > half else usual
        needed, wanted = sizes
        nearest = functools.partial(screen.nearest, needed=needed)
        pending, sharp = _ask(
            nearest, len(screen.x), queries, pending, wanted, settle, size
        )
        blunt.append(pending[~sharp])
        pending, sizes = pending[sharp], (wanted, 4 * wanted)
    return np.concatenate(blunt), usual


def _ask(
    nearest: _Nearest,
    rows: int,
    queries: NDArray[Any],
    pending: Ints,
    count: int,
    settle: Settle,
    size: int | None,
) -> tuple[Ints, Bools]:
    """Return the unsettled queries, and whether more candidates would help each.

    With no `size` for a block of queries, any sharing out is left to `nearest`.
    """
    count = min(count, rows)

    def ask(span: slice) -> tuple[Ints, Bools]:
        numbers = pending[span]
        found = nearest(_take(queries, numbers), count)
        if count == rows:
            found.horizon[:] = np.inf
        settled = settle(numbers, found)
        if count == rows or np.count_nonzero(settled) == settled.size:
            return numbers[:0], settled[:0]
        left = ~settled
        squares = found.squares[left]
        farthest = squares.max(axis=1, where=squares < np.inf, initial=0)
        # A horizon far short of the candidates means that the screen cannot
        # tell these rows apart: they lie in a tight cluster, or far out.
        return numbers[left], found.horizon[left] > 0.8 * farthest

    if size is None and pending.size * count <= 1 << 20:
        return ask(slice(None))
    # Blocks whose candidate lists stay in cache, enough of them for all threads,
    # and each worth waking a thread for.
    size = min(
        size or 1,
        max(1, 65536 // count),
        max(32, pending.size // 8, 500_000 // rows),
    )
    numbers, sharp = zip(
        *threads.each(ask, threads.spans(pending.size, size)), strict=True
    )
    return np.concatenate(numbers), np.concatenate(sharp)


def _take(x: Any, rows: Ints) -> Any:
    if isinstance(x, Mixed):
        return x.part(rows)
    # `take` is the faster, but would first copy the whole of any other layout.
    part = x.take(rows, axis=0) if x.flags.c_contiguous else x[rows]
    return np.ascontiguousarray(part, np.float64)


def _by_locality(
    leaves_of: Callable[[Floats], Ints], queries: NDArray[Any], pending: Ints
) -> Ints:
    if pending.size < _WORTH_SORTING:
        return pending
    leaves = np.concatenate(
        threads.each(
            lambda span: leaves_of(_take(queries, pending[span])),
            threads.spans(pending.size, 16384),
        )
    )
    # With 16 bits the stable sort is a radix sort.
    leaves >>= max(int(leaves.max()).bit_length() - 16, 0)
    return pending[np.argsort(leaves.astype(np.uint16), kind="stable")]
