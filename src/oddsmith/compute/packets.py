"""Searching a tree for several queries at once, each in a lane of a vector.

Where queries outnumber rows, as on the grid of a plot, those that fall in one leaf
have most of their neighbours in common. One walk then serves a packet of them.
"""

import numpy as np

from .heap import Found
from .jit import (
    Floats,
    In1,
    In2,
    In3,
    Index1,
    Index2,
    Out2,
    OutIndex1,
    OutIndex2,
    helper,
    kernel,
    scratch,
)
from .simd import LANES, Vector, bits, cell, filler, loader, multiply_add, store, where
from .tree import Tree

_PACKET = 2 * LANES
LEAF = 2 * _PACKET  # a packet measures every point of a leaf, so it likes small ones
_LONGEST = 24  # list, all of which moves for each point that enters any lane
_load, _fill = loader(_PACKET), filler(_PACKET)


def pay(rows: int, columns: int, queries: int, count: int) -> bool:
    """By measurement. The queries must come in the order of their leaves."""
    return queries >= rows and columns <= 4 and count <= _LONGEST


def nearest(tree: Tree, queries: Floats, count: int) -> Found:
    """As `tree.nearest`, to the last bit of each distance."""
    if count > _LONGEST:  # a few queries, asked again because of ties
        return tree.nearest(queries, count)
    squares = np.empty((len(queries), count))
    rows = np.empty(squares.shape, np.int64)
    space = scratch(2 * count + 2 + queries.shape[1], _PACKET)
    found = space[: count + 1].view(np.int64)
    keys, packet = space[count + 1 : 2 * count + 2], space[2 * count + 2 :]
    nodes = tree.edges, *tree.planes, tree.boxes
    work = np.empty(tree.levels, np.int64), packet, keys, found
    _search(tree.points, tree.ids, *nodes, tree.scale, queries, *work, squares, rows)
    return Found(squares, rows, squares[:, -1].copy())


@helper
def _box_distances(boxes: In3, node: int, packet: Out2, scale: In1) -> Vector:
    square = _fill(0.0)
    for j in range(packet.shape[0]):
        query = _load(packet, (j, 0))
        under, over = (
            cell(boxes, (node, 0, j)) - query,
            query - cell(boxes, (node, 1, j)),
        )
        gap = where(under < over, over, under)
        gap = where(gap < 0.0, 0.0, gap) * cell(scale, (j,))
        square = multiply_add(gap, gap, square)
    return square


@helper
def _insert(keys: Out2, found: OutIndex2, square: Vector, point: int) -> Vector:
    """Put the point in each lane's rising list, if it is near enough. Return the ends.

    The lists start at 1, after a key that nothing displaces.
    """
    last = keys.shape[0] - 1
    own, own_points = _load(keys, (last, 0)), _load(found, (last, 0))
    for i in range(last, 0, -1):
        before, points = _load(keys, (i - 1, 0)), _load(found, (i - 1, 0))
        moves, enters = square < before, square < own
        store(keys, (i, 0), where(moves, before, where(enters, square, own)))
        store(found, (i, 0), where(moves, points, where(enters, point, own_points)))
        own, own_points = before, points
    return _load(keys, (last, 0))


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
    packet: Out2,
    keys: Out2,
    found: OutIndex2,
    squares: Out2,
    rows: OutIndex2,
) -> None:
    """Go depth first, on the middle query's side, into each box that any lane needs."""
    for first in range(0, queries.shape[0], _PACKET):
        size = min(_PACKET, queries.shape[0] - first)
        for j in range(packet.shape[0]):
            for q in range(_PACKET):
                packet[j, q] = queries[first + min(q, size - 1), j]
        bar = _fill(np.inf)
        for i in range(1, keys.shape[0]):
            store(keys, (i, 0), bar)
        waiting[0], depth = 1, 1
        while depth:
            depth -= 1
            node = waiting[depth]
            if not bits(_box_distances(boxes, node, packet, scale) < bar):
                continue
            if children[node] != node:
                right = packet[axes[node], _PACKET // 2] > pivots[node]
                near = children[node] + right
                waiting[depth], waiting[depth + 1] = near ^ 1, near
                depth += 2
                continue
            for t in range(edges[node, 0], edges[node, 1]):
                square = _fill(0.0)
                for j in range(packet.shape[0]):
                    gap = cell(points, (j, t)) - _load(packet, (j, 0))
                    gap = gap * cell(scale, (j,))
                    square = multiply_add(gap, gap, square)
                if bits(square < bar):
                    bar = _insert(keys, found, square, t)
        for q in range(size):
            for i in range(rows.shape[1]):
                squares[first + q, i] = cell(keys, (1 + i, q))
                rows[first + q, i] = cell(ids, (cell(found, (1 + i, q)),))
