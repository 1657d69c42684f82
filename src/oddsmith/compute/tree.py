"""Exact neighbours in few dimensions: a k-d tree with tight boxes.

The tree is complete, so node i has children 2i and 2i + 1 and needs no pointers.
Pivots are medians of a small sample, which makes a split cost one pass. Points
are stored by column, and a leaf is scanned a vector at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from . import threads
from .blocks import Matrix, row_spans
from .heap import SORTED_UP_TO, Found, ascending, new_lists, replace_largest
from .jit import (
    Floats,
    In1,
    In2,
    In3,
    Index1,
    Index2,
    Ints,
    Out1,
    Out2,
    Out3,
    OutIndex1,
    OutIndex2,
    Table,
    helper,
    kernel,
)
from .simd import (
    LANES,
    bits,
    cell,
    fill,
    filler,
    load,
    loader,
    lowest_bit,
    multiply_add,
    store,
    total,
    where,
)

LEAF = 96 if LANES == 8 else 48  # the most points in a leaf of average size
_SCANNED = 16  # points of a leaf at once
_load_points, _fill_points = loader(_SCANNED), filler(_SCANNED)
_SAMPLE = 63
_SHARED_LEVELS = 6  # split level by level, until there is a subtree for every core
_SHARED_ROWS = 12_288  # a subtree of fewer is not worth sharing out


class Planes(NamedTuple):
    """The column and the value at which each inner node is split."""

    axis: Ints
    pivot: Floats

    def leaves_of(self, queries: Floats) -> Ints:
        """Where each query falls. Searching in that order keeps leaves in cache."""
        leaves = np.empty(len(queries), np.int64)
        _descend(self.axis, self.pivot, queries, leaves)
        return leaves


class Tree:
    """Searches the rows of x under the distance ‖(x - q) * scale‖."""

    def __init__(self, x: Matrix, scale: Floats, leaf: int = LEAF) -> None:
        rows, columns = x.shape
        self.scale = np.concatenate([scale, np.zeros(-columns % LANES)])
        # The padding lets the last leaf be read in whole vectors.
        self.points = np.zeros((columns, rows + _SCANNED))
        self.ids = np.arange(rows)

        def copy(span: slice) -> None:
            self.points[:, span] = x[span].T

        threads.each(copy, row_spans(x))
        leaves = 1 << ((rows - 1) // leaf).bit_length()
        self.edges = np.zeros((2 * leaves, 2), np.int64)  # each node's points
        self.edges[1, 1] = rows
        self.planes = Planes(np.zeros(leaves, np.int64), np.zeros(leaves))
        self.boxes = np.zeros((2 * leaves, 2, self.scale.size))
        top = min(_SHARED_LEVELS, (rows // _SHARED_ROWS).bit_length())
        for level in range(top + 1):
            levels = 1 if level < top else leaves.bit_length() - 1 - top
            nodes = range(1 << level, 2 << level)
            threads.each(self._split, [(node, levels) for node in nodes])
        for level in reversed(range(leaves.bit_length() - 1)):
            children = self.boxes[2 << level : 4 << level]
            parents = self.boxes[1 << level : 2 << level]
            np.minimum(children[::2, 0], children[1::2, 0], out=parents[:, 0])
            np.maximum(children[::2, 1], children[1::2, 1], out=parents[:, 1])

    def _split(self, task: tuple[int, int]) -> None:
        node, levels = task
        first, last = self.edges[node]
        _split_levels(
            self.points,
            self.ids,
            self.scale,
            node,
            levels,
            self.edges,
            *self.planes,
            self.boxes,
            np.empty(_SAMPLE),
            np.empty(last - first + 1, np.int64),
        )

    def nearest(self, queries: Floats, count: int) -> Found:
        """The `count` nearest rows to each query."""
        squares = np.empty((len(queries), count))
        rows, lists = np.empty(squares.shape, np.int64), new_lists(1, count)
        stack = np.empty(64, np.int64), np.empty(64)
        work = np.zeros(self.scale.size), np.empty(_SCANNED)
        nodes = self.edges, *self.planes, self.boxes
        _search(
            self.points,
            self.ids,
            *nodes,
            self.scale,
            queries,
            *stack,
            *work,
            *lists,
            squares,
            rows,
        )
        if count > SORTED_UP_TO:
            squares, rows = ascending(squares, rows)
        return Found(squares, rows, squares[:, -1].copy())


def cut_spreads(sample: Floats, leaves: int) -> Floats:
    """How much a centred sample's columns still vary within each of so many leaves."""
    spread: Floats = np.abs(sample).mean(axis=0)
    for _ in range(leaves.bit_length()):
        spread[spread.argmax()] /= 2
    return spread


@helper
def _choose_plane(
    points: Out2, scale: In1, first: int, count: int, sample: Out1
) -> tuple[int, float]:
    """The column that spreads most in a sample of the node, and its median there."""
    size = min(count, _SAMPLE if count > 1024 else 15)
    step = count // size
    first += (count - step * (size - 1)) // 2
    axis, widest = 0, -1.0
    for j in range(points.shape[0]):
        linear = square = 0.0
        for i in range(size):
            value = (points[j, first + i * step] - points[j, first]) * scale[j]
            linear += value
            square += value * value
        if square - linear * linear / size > widest:
            axis, widest = j, square - linear * linear / size
    for i in range(size):
        sample[i] = points[axis, first + i * step]
    pivot, best = sample[0], -1
    for i in range(size):
        below = 0
        for other in range(size):
            below += sample[other] < sample[i]
        if best < below <= size // 2:
            pivot, best = sample[i], below
    return axis, pivot


@helper
def _partition(
    points: Out2,
    ids: OutIndex1,
    axis: int,
    pivot: float,
    first: int,
    count: int,
    wrong: OutIndex1,
) -> tuple[int, float]:
    """Move the points below the pivot to the front. Return how many, and the plane."""
    values = points[axis, first : first + count]
    below = equal = 0
    for t in range(count):
        below += values[t] < pivot
        equal += values[t] == pivot
    # Points on the plane stay together, unless that would unbalance the tree.
    left = below if count - 2 * below < equal else below + equal
    if not count <= 4 * left <= 3 * count:
        left = min(max(count // 2, below), below + equal)
    quota, misplaced = left - below, 0
    for t in range(count):
        tied = (values[t] == pivot) & (quota > 0)
        quota -= tied
        wrong[np.uint64(misplaced)] = first + t
        misplaced += ((values[t] < pivot) | tied) != (t < left)
    half = misplaced // 2
    for i in range(half):
        a, b = np.uint64(wrong[i]), np.uint64(wrong[half + i])
        ids[a], ids[b] = ids[b], ids[a]
        for j in range(points.shape[0]):
            points[j, a], points[j, b] = points[j, b], points[j, a]
    # A query on the plane goes right, so it must lie past points that all went left.
    return left, np.nextafter(pivot, np.inf) if left == below + equal else pivot


@kernel
def _split_levels(
    points: Out2,
    ids: OutIndex1,
    scale: In1,
    root: int,
    levels: int,
    edges: OutIndex2,
    axes: OutIndex1,
    pivots: Out1,
    boxes: Out3,
    sample: Out1,
    wrong: OutIndex1,
) -> None:
    """Split `levels` levels below `root`, and box the leaves that this reaches."""
    for level in range(levels + 1):
        for node in range(root << level, (root + 1) << level):
            first, last = edges[node, 0], edges[node, 1]
            if node >= axes.size:
                for j in range(points.shape[0]):
                    low, high = 1e300, -1e300  # an empty box; infinity would give NaN
                    for t in range(first, last):
                        low, high = min(low, points[j, t]), max(high, points[j, t])
                    boxes[node, 0, j], boxes[node, 1, j] = low, high
            elif level < levels:
                middle = first
                if last > first:
                    axis, pivot = _choose_plane(
                        points, scale, first, last - first, sample
                    )
                    left, pivot = _partition(
                        points, ids, axis, pivot, first, last - first, wrong
                    )
                    axes[node], pivots[node], middle = axis, pivot, first + left
                edges[2 * node, 0], edges[2 * node, 1] = first, middle
                edges[2 * node + 1, 0], edges[2 * node + 1, 1] = middle, last


@kernel
def _descend(axes: Index1, pivots: In1, queries: Table, nodes: OutIndex1) -> None:
    """Level by level, so that no step waits for the one before it."""
    for q in range(nodes.size):
        nodes[q] = 1
    level = 1
    while level < axes.size:
        for q in range(nodes.size):
            node = np.uint64(nodes[q])
            right = queries[q, np.uint64(axes[node])] >= pivots[node]
            nodes[q] = 2 * nodes[q] + right
        level *= 2


@helper
def _box_distance(boxes: In3, node: Any, point: Out1, scale: In1) -> float:
    square = fill(0.0)
    for j in range(0, scale.size, LANES):
        query = load(point, (j,))
        under, over = (
            load(boxes, (node, 0, j)) - query,
            query - load(boxes, (node, 1, j)),
        )
        gap = where(under < over, over, under)
        gap = where(gap < 0.0, 0.0, gap) * load(scale, (j,))
        square = multiply_add(gap, gap, square)
    return total(square)  # type: ignore[no-any-return]


@kernel
def _search(
    points: In2,
    ids: Index1,
    edges: Index2,
    axes: Index1,
    pivots: In1,
    boxes: In3,
    scale: In1,
    queries: In2,
    waiting: OutIndex1,
    gaps: Out1,
    query: Out1,
    lanes: Out1,
    keys: Out2,
    found: OutIndex2,
    squares: Out2,
    rows: OutIndex2,
) -> None:
    """Go depth first, on the query's side of each plane.

    The other side waits with the plane's distance, which mostly rules it out. Only
    if not is its box measured, which is tighter and takes longer. One list serves
    each query in turn, and is emptied from its far end.
    """
    leaves, count = np.uint64(axes.size), rows.shape[1]
    for q in range(queries.shape[0]):
        for j in range(queries.shape[1]):
            query[j] = queries[q, j]
        waiting[0], gaps[0], depth = 1, 0.0, 1
        while depth:
            depth -= 1
            node, near = np.uint64(waiting[depth]), gaps[depth] < keys[0, 0]
            while near:
                if keys[0, 0] < np.inf:
                    near = _box_distance(boxes, node, query, scale) < keys[0, 0]
                if not near or node >= leaves:
                    break
                axis = np.uint64(axes[node])
                gap = query[axis] - pivots[node]
                node = np.uint64(2) * node + np.uint64(gap >= 0)
                waiting[depth], gaps[depth] = (
                    node ^ np.uint64(1),
                    (gap * scale[axis]) ** 2,
                )
                depth += 1
            if not near:
                continue
            last = edges[node, 1]
            for t in range(edges[node, 0], last, _SCANNED):
                square = _fill_points(0.0)
                for j in range(points.shape[0]):
                    difference = (
                        _load_points(points, (j, t)) - cell(query, (j,))
                    ) * cell(scale, (j,))
                    square = multiply_add(difference, difference, square)
                nearer = bits(square < keys[0, 0]) & (
                    (1 << min(last - t, _SCANNED)) - 1
                )
                store(lanes, (0,), square)
                # A second look at the bar would often be mispredicted.
                while nearer:
                    lane = lowest_bit(nearer)
                    nearer &= nearer - 1
                    replace_largest(keys, found, 0, cell(lanes, (lane,)), t + lane)
        for i in range(count):
            at = np.uint64(count - 1 - i)
            squares[q, i], rows[q, i] = keys[0, at], ids[np.uint64(found[0, at])]
            keys[0, at] = np.inf
