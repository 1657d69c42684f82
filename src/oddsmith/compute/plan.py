"""What a sample of the rows tells of which screen would repay its building.

Every cost here is a measured time. A wrong guess loses time, and never a neighbour.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blocks import as_floats
from .cells import principal_axes, share_searched
from .grid import MOST_COARSE_COLUMNS, NARROW, coarse_unit
from .jit import Floats
from .simd import QUAD_BITS
from .tree import LEAF, cut_spreads

TREE_DIMENSIONS = 7  # beyond this the screen is faster
_FLAT_COLUMNS = 16  # beyond which a tree gains little even on flat rows
_FLAT_ROWS = 10_000  # with fewer, a tree saves less than it takes to find out
_COARSE_ROWS = 10_000  # with fewer, the extra candidates cost more than 8 bits save
_COARSE_PRODUCTS = 5e8  # with fewer, so does finding out whether they would serve


class Plan:
    """Which screen to build, if any: rows of few real dimensions go to the tree."""

    def __init__(self, x: NDArray[Any], scale: Floats) -> None:
        sample = as_floats(x[:: len(x) // 256 | 1])
        self.centre = np.sort(sample, axis=0)[len(sample) // 2].copy()
        self.sample, self.rows = (sample - self.centre) * scale, len(x)
        few = _dimensions(self.sample, len(x)) <= TREE_DIMENSIONS
        self.screens = not (few or self._lie_flat())
        self.screens &= len(x) < 2**30  # they number the rows in 32 bits
        self.queries = 0  # that the screens have been asked about so far

    def _lie_flat(self) -> bool:
        """Whether the rows fill few dimensions, though all their columns vary."""
        columns = self.centre.size
        if columns > _FLAT_COLUMNS or self.rows < _FLAT_ROWS or not self._crowding:
            return False
        # Clusters seem flat from afar, but less so from the closest pairs.
        _, afar, close = self._crowding
        return bool(close < 1.5 * afar and max(afar, close) < 8 - np.log2(columns))

    def share_in_cells(self, count: int) -> float | None:
        """Of the rows that cells would leave to screen. None if too many to pay."""
        rows, columns = self.rows, self.centre.size
        screening = rows * (10 + columns) / 200  # nanoseconds a query
        # Measuring the boxes, searching in rounds, and a query's part of the building.
        cost = 400 + 25 * count + (rows + 20_000) * (85 + columns) / self.queries
        if screening < cost or not self._crowding:
            return None
        radius = self._crowding.radius(count + 3)
        share = share_searched(self.sample @ self.axes, rows, radius)
        return share if (1 - share) * screening > cost else None

    def coarse_pays(self, count: int, share: float) -> bool:
        """Whether 8 bits save more on a `share` of the rows than their spares cost."""
        rows, columns = self.rows * share, self.centre.size
        if not QUAD_BITS or rows < _COARSE_ROWS or columns > MOST_COARSE_COLUMNS:
            return False
        if self.queries * self.rows * columns < _COARSE_PRODUCTS or not self.spare:
            return False
        widening = 7 * NARROW  # costs as much as so many columns save
        extra = count * (self.spare - 1)  # candidates, to be kept and measured
        return bool(extra * (350 + columns) < rows * (columns - widening) / 125)

    @functools.cached_property
    def coarse_unit(self) -> float:
        return coarse_unit(self.sample)

    @functools.cached_property
    def spare(self) -> float:
        return _coarse_spare(self._crowding, self.centre.size, self.coarse_unit)

    @functools.cached_property
    def axes(self) -> Floats:
        return principal_axes(self.sample)

    @functools.cached_property
    def _crowding(self) -> "_Crowding | None":
        return _crowding(self.sample, self.rows)


def _dimensions(sample: Floats, rows: int) -> int:
    """In how many columns rows still differ much once a tree has cut them to leaves."""
    spread = cut_spreads(sample, rows // LEAF)
    return int(np.sum(spread >= spread.max() / 3))


class _Crowding(NamedTuple):
    """The rows within r of a query number about (r / nearest)^dimension."""

    nearest: float
    dimension: float
    closest: float  # the dimension again, from first and second neighbours only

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
    nearest = near * (len(sample) / 0.69 / rows) ** (1 / dimension)
    # The first's distance over the second's, to the power of the dimension, is uniform.
    ratios = np.sort(squares[:, 1] / np.maximum(squares[:, 2], 1e-300))
    quartile = min(max(ratios[3 * len(ratios) // 4], 1e-300), 0.999)
    return _Crowding(nearest, dimension, 2 * np.log(0.75) / np.log(quartile))


def _coarse_spare(crowding: _Crowding | None, columns: int, unit: float) -> float:
    """How many times k candidates 8 bits would need, or 0 if they are no use.

    A horizon that is short by a share s needs (1 + s)^dimension times as many.
    """
    if crowding is None:
        return 0.0
    move = 2.3 * (columns / 12) ** 0.5 / unit
    spare = 1.4 * np.exp(min(1.3 * crowding.dimension * move / crowding.radius(10), 9))
    return float(spare) if spare < 2 + columns**0.5 / 2 else 0.0
