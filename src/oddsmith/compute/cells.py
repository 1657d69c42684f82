"""Rows grouped into a few hundred boxes, most of which a screen can pass by.

Past a few columns a deep tree spends more on its nodes than it saves. A shallow one
still rules out most rows, and leaves runs of the rest that are long enough to screen.
It cuts along the rows' principal axes. No distance is shorter than its projection on
them, so a poor choice of axes costs only time.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import Floats, In2, In3, Ints, Out2, kernel
from .simd import WIDE, cell, fill_wide, load_wide, multiply_add, store, where
from .tree import Tree, cut_spreads

_AXES = 8
_LEAF = 512
_FIRST = 8  # times as many rows as candidates are searched before any box is judged
_SHARES = (0.3, 1.001)  # of the squared reach, in each later round


@dataclass(frozen=True, slots=True, eq=False)
class Projected:
    """The rows of (x - centre) * scale, along orthonormal `axes`."""

    x: NDArray[Any]
    centre: Floats
    scale: Floats
    axes: Floats  # (p, _AXES)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.x), _AXES

    def __getitem__(self, rows: Any) -> Floats:
        return self.of(self.x[rows])

    def of(self, points: NDArray[Any]) -> Floats:
        return np.asarray((points - self.centre) @ (self.scale[:, None] * self.axes))

    def rounding(self, points: Floats) -> Floats:
        """A generous bound on how far rounding moves each point, or a row near it."""
        lengths = np.abs(points - self.centre) @ self.scale
        return np.asarray(1e-14 * self.scale.size * lengths)


def principal_axes(sample: Floats) -> Floats:
    """Roughly those of a centred sample, in which no far row outweighs the rest."""
    lengths = np.linalg.norm(sample, axis=1, keepdims=True)
    sample = sample / np.maximum(lengths, np.median(lengths) + 1e-300)
    axes = sample[: 2 * _AXES].T
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    turn = np.linalg.svd(sample @ axes, full_matrices=False)[2]
    return np.asarray(axes @ turn[:_AXES].T)


def share_searched(sample: Floats, rows: int, radius: float) -> float:
    """About what share of the cells lie within `radius` of a query.

    The sample is along the axes.
    """
    widths = 3 * cut_spreads(sample, rows // _leaf(rows))  # by measurement
    gaps = np.maximum(np.abs(sample[::8, None] - sample) - widths, 0)
    return float(np.mean(np.square(gaps).sum(axis=2) <= radius**2))


def _leaf(rows: int) -> int:
    """Every query is measured against every box, so their number grows slowly."""
    return max(_LEAF, math.isqrt(rows))


class Cells:
    """Cell c holds the rows `ids[edges[c] : edges[c + 1]]`."""

    def __init__(self, points: Projected) -> None:
        rows = points.shape[0]
        tree = Tree(points, np.ones(_AXES), _leaf(rows))
        self.points, self.planes, self.ids = points, tree.planes, tree.ids
        is_leaf = tree.planes.child == np.arange(len(tree.edges))
        self.leaves = np.flatnonzero(is_leaf)[1:]  # there is no node 0
        self.edges = np.append(tree.edges[self.leaves, 0], rows)
        self.boxes = tree.boxes[self.leaves]

    def leaves_of(self, queries: Floats) -> Ints:
        return self.planes.leaves_of(self.points.of(queries))

    def rounds(
        self, queries: Floats, count: int, reach: Callable[[], Floats]
    ) -> Iterator[tuple[Floats, Floats]]:
        """Gaps (cells, ≥ queries), and up to what gap each query is to search now.

        `reach` gives the distance within which each query still has to look. The
        nearer cells come first, so that it has shrunk when the others are judged.
        """
        size, cells = len(queries), len(self.boxes)
        along = np.zeros((_AXES, size + -size % WIDE))
        along[:, :size] = self.points.of(queries).T
        gaps = np.empty((cells, along.shape[1]))
        _measure_boxes(self.boxes, along, gaps)
        home = np.searchsorted(self.leaves, self.planes.leaves_of(along[:, :size].T))
        siblings = 1 << (_FIRST * count * cells // self.ids.size).bit_length()
        # The first round takes each query's own cell and those beside it, marked by -1.
        beside = home ^ np.arange(siblings)[:, None]
        gaps[np.minimum(beside, cells - 1), np.arange(size)] = -1
        yield gaps, np.full(size, -1.0)
        doubt = self.points.rounding(queries)
        for share in _SHARES:
            yield gaps, share * (reach() + doubt) ** 2


@kernel
def _measure_boxes(boxes: In3, queries: In2, gaps: Out2) -> None:
    """The squared distance from each box to each query, which is a column."""
    for box in range(boxes.shape[0]):
        for q in range(0, queries.shape[1], WIDE):
            square = fill_wide(0.0)
            for j in range(queries.shape[0]):
                query = load_wide(queries, (j, q))
                low, high = cell(boxes, (box, 0, j)), cell(boxes, (box, 1, j))
                inside = where(query < high, query, high)
                gap = where(inside < low, low, inside) - query
                square = multiply_add(gap, gap, square)
            store(gaps, (box, q), square)
