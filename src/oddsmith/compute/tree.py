"""Exact neighbours in few dimensions: a k-d tree with tight boxes.

Pivots are medians of a small sample, which makes a split cost one pass. Points that
tie on a plane stay together, however uneven that makes the split: a query among them
would otherwise have to search both sides. Points are stored by column, and a leaf is
scanned a vector at a time.

No leaf is under a quarter of the largest size. So the place where a node's points are
divided can number its children, and threads need not share a counter. The root is 1,
siblings differ in the last bit, and leaves are numbered in the order of their points.
"""

import functools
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

LEAF = 96 if LANES == 8 else 64  # points, beyond which a node is split
_SCANNED = 16  # points of a leaf at once
_load_points, _fill_points = loader(_SCANNED), filler(_SCANNED)
_SAMPLE = 63
_SHARED_LEVELS = 12  # split one by one, until there is a subtree for every core
_SHARED_ROWS = 12_288  # a subtree of fewer is not worth sharing out


class Planes(NamedTuple):
    """The column and the value at which each node is split, and its first child.

    A leaf is its own child, with a plane that nothing passes.
    """

    axis: Ints
    pivot: Floats
    child: Ints

    def leaves_of(self, queries: Floats) -> Ints:
        """Where each query falls. Searching in that order keeps leaves in cache."""
        leaves = np.empty(len(queries), np.int64)
        _descend(*self, queries, leaves)
        return leaves


class Tree:
    """Searches the rows of x under the distance ‖(x - q) * scale‖."""

    def __init__(self, x: Matrix, scale: Floats, leaf: int = LEAF) -> None:
        rows, columns = x.shape
        self.scale = np.concatenate([scale, np.zeros(-columns % LANES)])
        # The padding lets the last leaf be read in whole vectors.
        self.points = np.zeros((columns, rows + _SCANNED))
        self.ids, self._leaf = np.arange(rows), leaf

        def copy(span: slice) -> None:
            self.points[:, span] = x[span].T

        threads.each(copy, row_spans(x))
        size = self._most_nodes(rows)
        self.edges = np.zeros((size, 2), np.int64)  # each node's points
        self.edges[1, 1] = rows
        axis, child = np.zeros((2, size), np.int64)
        self.planes = Planes(axis, np.zeros(size), child)
        self.boxes = np.zeros((size, 2, self.scale.size))
        subtrees, top, large = [1], list[int](), max(rows // 48, _SHARED_ROWS)
        for _ in range(_SHARED_LEVELS if rows > large else 0):
            nodes = [node for node in subtrees if self._count(node) > large]
            threads.each(functools.partial(self._grow, False), nodes)
            for node in (node for node in nodes if child[node] != node):
                at = subtrees.index(node)
                subtrees[at : at + 1] = child[node], child[node] + 1
                top.append(node)
        depths = threads.each(functools.partial(self._grow, True), subtrees)
        self.levels = _SHARED_LEVELS + max(depths)  # at most
        for node in reversed(top):
            left, right = self.boxes[child[node] : child[node] + 2]
            self.boxes[node] = np.minimum(left, right)[0], np.maximum(left, right)[1]

    def _count(self, node: int) -> int:
        return int(self.edges[node, 1] - self.edges[node, 0])

    def _most_nodes(self, count: int) -> int:
        return 2 * (count // (self._leaf // 4) + 1)

    def _grow(self, whole: bool, node: int) -> int:
        count = self._count(node)
        return _grow(
            self.points,
            self.ids,
            self.scale,
            node,
            whole,
            self._leaf,
            self.edges,
            *self.planes,
            self.boxes,
            np.empty(_SAMPLE),
            np.empty(count + 1, np.int64),
            np.empty(self._most_nodes(count), np.int64),
        )

    def nearest(self, queries: Floats, count: int) -> Found:
        """The `count` nearest rows to each query."""
        squares = np.empty((len(queries), count))
        rows, lists = np.empty(squares.shape, np.int64), new_lists(1, count)
        stack = np.empty(self.levels, np.int64), np.empty(self.levels)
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
) -> tuple[int, float, int]:
    """The column that spreads most in a sample of the node, and its median there.

    Also the fewest points to leave on a side: half, if the sample is all one point.
    """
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
    return axis, pivot, 0 if widest > 0 else count // 2


@helper
def _partition(
    points: Out2,
    ids: OutIndex1,
    axis: int,
    pivot: float,
    first: int,
    count: int,
    least: int,
    wrong: OutIndex1,
) -> tuple[int, float]:
    """Move the points below the pivot to the front. Return how many, and the plane.

    Ties are divided only as far as it takes to leave `least` points on each side.
    """
    values = points[axis, first : first + count]
    below = equal = 0
    for t in range(count):
        below += values[t] < pivot
        equal += values[t] == pivot
    left = below if count - 2 * below < equal else below + equal
    left = min(max(left, least), count - least)
    left = min(max(left, below), below + equal)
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
    # A query on the plane goes left, so it must fall short of ties that went right.
    return left, np.nextafter(pivot, -np.inf) if left == below else pivot


@kernel
def _grow(
    points: Out2,
    ids: OutIndex1,
    scale: In1,
    root: int,
    whole: bool,
    leaf: int,
    edges: OutIndex2,
    axes: OutIndex1,
    pivots: Out1,
    children: OutIndex1,
    boxes: Out3,
    sample: Out1,
    wrong: OutIndex1,
    nodes: OutIndex1,
) -> int:
    """Split `root` once, or make its `whole` subtree and boxes. Return the levels."""
    nodes[0], done, made, levels, least = root, 0, 1, 0, leaf // 4
    while done < made:
        levels += 1
        for at in range(done, made):
            node, done = nodes[at], at + 1
            first, last = edges[node, 0], edges[node, 1]
            count, pivots[node], children[node] = last - first, np.inf, node
            if count <= leaf or (levels > 1 and not whole):
                continue
            axis, pivot, fewest = _choose_plane(points, scale, first, count, sample)
            left, pivot = _partition(
                points, ids, axis, pivot, first, count, max(fewest, least), wrong
            )
            if least <= left <= count - least:  # else the sample was unlucky
                child = (first + left) // least * 2
                axes[node], pivots[node], children[node] = axis, pivot, child
                edges[child, 0], edges[child, 1] = first, first + left
                edges[child + 1, 0], edges[child + 1, 1] = first + left, last
                nodes[made], nodes[made + 1] = child, child + 1
                made += 2
    for at in range(made - 1 if whole else -1, -1, -1):
        node, child = nodes[at], children[nodes[at]]
        for j in range(points.shape[0]):
            if child == node:
                low, high = np.inf, -np.inf
                for t in range(edges[node, 0], edges[node, 1]):
                    low, high = min(low, points[j, t]), max(high, points[j, t])
            else:
                low = min(boxes[child, 0, j], boxes[child + 1, 0, j])
                high = max(boxes[child, 1, j], boxes[child + 1, 1, j])
            boxes[node, 0, j], boxes[node, 1, j] = low, high
    return levels


@kernel
def _descend(
    axes: Index1, pivots: In1, children: Index1, queries: Table, nodes: OutIndex1
) -> None:
    """Level by level, so that no step waits for the one before it."""
    for first in range(0, nodes.size, 32):
        last, moved = min(first + 32, nodes.size), True
        for q in range(first, last):
            nodes[q] = 1
        while moved:
            moved = False
            for q in range(np.uint64(first), np.uint64(last)):
                node = np.uint64(nodes[q])
                right = queries[q, np.uint64(axes[node])] > pivots[node]
                moved |= children[node] != nodes[q]
                nodes[q] = children[node] + right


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
    children: Index1,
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
    count = rows.shape[1]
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
                child = np.uint64(children[node])
                if not near or child == node:
                    break
                axis = np.uint64(axes[node])
                gap = query[axis] - pivots[node]
                node = child + np.uint64(gap > 0)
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
