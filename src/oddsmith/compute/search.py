"""Exact neighbour search: choosing the index, and asking until the answer is sure.

An index returns a fixed number of candidates and a horizon. How many rows a
query needs is not known beforehand, because of ties and weights. So the caller
says which queries it could settle, and the rest are asked again for more. A
query that a screen is too blunt for goes on to a sharper index: from 8 bits to
16, and from there to the tree, which measures exactly.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import threads
from .blocks import as_floats
from .cells import Cells, Projected, principal_axes, share_searched
from .grid import MOST_COARSE_COLUMNS, NARROW, coarse_unit, fine_unit
from .heap import Found
from .jit import Bools, Floats, Ints
from .measure import ranked
from .mixed import Mixed
from .scan import nearest_by_scan
from .screen import Screen
from .simd import QUAD_BITS
from .tree import LEAF, Tree, cut_spreads

# Takes the queries' numbers and their candidates; says which are now settled.
Settle = Callable[[Ints, Found], Bools]
_Nearest = Callable[[Any, int], Found]
_Sizes = tuple[int, int]  # how many candidates to measure at least, and to keep

_PILOTS = 64
_TREE_DIMENSIONS = 7  # measured: beyond this the screen is faster
_FEW_QUERIES = 32  # scanning for this many costs about as much as building a screen
_COARSE_ROWS = 10_000  # with fewer, the extra candidates cost more than 8 bits save
_COARSE_PRODUCTS = 5e8  # with fewer, so does finding out whether they would serve


class _Plan:
    """What a sample tells of the screens. None serves rows of few real dimensions."""

    def __init__(self, x: NDArray[Any], scale: Floats) -> None:
        sample = as_floats(x[:: len(x) // 256 | 1])
        self.centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        self.sample, self.rows = (sample - self.centre) * scale, len(x)
        self.screens = _dimensions(self.sample, len(x)) > _TREE_DIMENSIONS
        self.screens &= len(x) < 2**30  # they number the rows in 32 bits

    @functools.cached_property
    def coarse_unit(self) -> float:
        return coarse_unit(self.sample)

    @functools.cached_property
    def spare(self) -> float:
        return _coarse_spare(self.crowding, self.centre.size, self.coarse_unit)

    @functools.cached_property
    def crowding(self) -> "_Crowding | None":
        return _crowding(self.sample, self.rows)

    @functools.cached_property
    def axes(self) -> Floats:
        return principal_axes(self.sample)


class Search:
    """The rows of x, ready to be searched under the distance ‖(x - q) * scale‖.

    No index is built until enough queries have come to pay for it.
    """

    def __init__(self, x: NDArray[Any], scale: Floats) -> None:
        self.x, self.rows, self.scale = x, len(x), scale
        self._wide = x.shape[1] > _TREE_DIMENSIONS
        self._scans_left = _FEW_QUERIES * (1 if self._wide else 4)
        self._products = 0  # that the screens have been asked for so far
        self._tree: Tree | None = None
        self._plan: _Plan | None = None
        self._cells: Cells | None = None
        self._share = 1.0  # of the rows that a query is screened against
        self._screens: dict[bool, Screen] = {}

    def run(self, queries: NDArray[Any], count: int, settle: Settle) -> None:
        """Offer `settle` at least `count` candidates a query, then more as needed."""
        pending = np.arange(len(queries))
        if self._wide and (self._plan or pending.size > self._scans_left):
            pending = self._run_screens(queries, pending, count, settle)
        nearest: _Nearest
        while pending.size:
            if self._tree is None and pending.size <= self._scans_left:
                self._scans_left -= pending.size
                nearest = functools.partial(nearest_by_scan, self.x, self.scale)
            else:
                tree = self._tree = self._tree or Tree(self.x, self.scale)
                nearest, pending = (
                    tree.nearest,
                    _by_locality(tree.planes.leaves_of, queries, pending),
                )
            if self._wide:
                nearest = functools.partial(self._remeasured, nearest)
            size = 4096 if self._tree else None
            pending = _ask(nearest, self.rows, queries, pending, count, settle, size)[0]
            count *= 4

    def _run_screens(
        self, queries: NDArray[Any], pending: Ints, count: int, settle: Settle
    ) -> Ints:
        """Return the queries for which the screens are too blunt."""
        plan = self._plan = self._plan or _Plan(self.x, self.scale)
        self._products += pending.size * self.x.size
        if plan.screens and not self._cells:
            self._make_cells(plan, count)
        for coarse in (True, False) * plan.screens:
            if not pending.size or (coarse and not self._coarse_pays(plan, count)):
                continue
            screen = self._screen(plan, coarse)
            if self._cells:
                pending = _by_locality(self._cells.leaves_of, queries, pending)
            sizes = count, 3 + int(count * (plan.spare if coarse else 1.125))
            # In clusters most queries need more candidates, which a few show for all.
            step = pending.size // _PILOTS if pending.size >= 8 * _PILOTS else 1
            blunt, sizes = _sift(screen, queries, pending[::step].copy(), sizes, settle)
            rest = np.delete(pending, np.s_[::step])
            pending = np.sort(
                np.r_[blunt, _sift(screen, queries, rest, sizes, settle)[0]]
            )
        return pending

    def _make_cells(self, plan: _Plan, count: int) -> None:
        """If the rows passed by would repay them, in nanoseconds as measured."""
        rows, columns = self.x.shape
        screening, queries = rows * (10 + columns) / 200, self._products / self.x.size
        cost = 400 + 25 * count + (rows + 20_000) * (85 + columns) / queries
        if screening < cost or not plan.crowding:
            return
        radius = plan.crowding.radius(count + 3)
        share = share_searched(plan.sample @ plan.axes, rows, radius)
        if (1 - share) * screening > cost:
            self._cells = Cells(Projected(self.x, plan.centre, self.scale, plan.axes))
            self._share, self._screens = share, {}

    def _coarse_pays(self, plan: _Plan, count: int) -> bool:
        """Whether 8 bits save more than their extra candidates cost, as measured."""
        rows, columns = self.rows * self._share, self.scale.size
        if not QUAD_BITS or rows < _COARSE_ROWS or columns > MOST_COARSE_COLUMNS:
            return False
        if self._products < _COARSE_PRODUCTS or not plan.spare:
            return False
        widening = 7 * NARROW  # costs as much as so many columns save
        extra = count * (plan.spare - 1)
        return bool(extra * (350 + columns) < rows * (columns - widening) / 125)

    def _screen(self, plan: _Plan, coarse: bool) -> Screen:
        if coarse not in self._screens:
            self.x = np.ascontiguousarray(as_floats(self.x))
            unit = plan.coarse_unit if coarse else fine_unit(plan.sample)
            self._screens[coarse] = Screen(
                self.x, self.scale, plan.centre, unit, self._cells, coarse=coarse
            )
        return self._screens[coarse]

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
        while pending.size:
            pending = _ask(nearest, self.rows, queries, pending, count, settle, 256)[0]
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

    With no `size` for a block of queries, `nearest` shares out the work itself.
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
    if pending.size < 1024:
        return pending
    leaves = np.concatenate(
        threads.each(
            lambda span: leaves_of(_take(queries, pending[span])),
            threads.spans(pending.size, 16384),
        )
    )
    # A narrow type makes the stable sort a radix sort.
    return pending[
        np.argsort(leaves.astype(np.min_scalar_type(leaves.max())), kind="stable")
    ]


def _dimensions(sample: Floats, rows: int) -> int:
    """In how many columns rows still differ much once a tree has cut them to leaves."""
    spread = cut_spreads(sample, rows // LEAF)
    return int(np.sum(spread >= spread.max() / 3))


class _Crowding(NamedTuple):
    """The rows within r of a query number about (r / nearest)^dimension."""

    nearest: float
    dimension: float

    def radius(self, count: int) -> float:
        return float(self.nearest * count ** (1 / self.dimension))


def _crowding(sample: Floats, rows: int) -> _Crowding | None:
    """Estimated from the sample's own neighbours, unless too many of those tie."""
    lengths = np.square(sample).sum(axis=1)
    squares = np.sort(lengths + lengths[:, None] - 2 * sample @ sample.T)
    near, far = np.sqrt(np.maximum(np.median(squares[:, [1, 8]], axis=0), 0))
    if not 0 < near < far:
        return None
    # The medians of the 1st and 8th hold 0.69 and 7.7 rows.
    dimension = np.log(11) / np.log(far / near)
    return _Crowding(near * (len(sample) / 0.69 / rows) ** (1 / dimension), dimension)


def _coarse_spare(crowding: _Crowding | None, columns: int, unit: float) -> float:
    """How many times k candidates 8 bits would need, or 0 if they are no use.

    A horizon that is short by a share s needs (1 + s)^dimension times as many.
    """
    if crowding is None:
        return 0.0
    move = 2.3 * (columns / 12) ** 0.5 / unit
    spare = 1.4 * np.exp(min(1.3 * crowding.dimension * move / crowding.radius(10), 9))
    return float(spare) if spare < 2 + columns**0.5 / 2 else 0.0
