"""From candidate neighbours to votes, means and medians, for several k at once.

Equal rows are merged into one *point* with their total weight, so that a table
of few distinct rows is searched as a small one. The neighbourhood for k holds
the nearest points until their weight reaches k, and every point tied with the
last of them.
"""

import math
from typing import NamedTuple

import numpy as np

from .heap import Found
from .jit import (
    NO_FLOATS,
    NO_INDEX,
    Bools,
    Floats,
    In1,
    In2,
    Index1,
    Index2,
    Ints,
    Out1,
    Out2,
    Out3,
    OutIndex2,
    helper,
    kernel,
)

# Squared distances this close are tied. Decimal data such as 0.3 - 0.2 and
# 0.2 - 0.1 tie on paper, and must not be told apart by rounding.
TIE = 1e-10
_FULL = 1 - 1e-12  # ten weights of 0.1 reach 1


class Ballots(NamedTuple):
    """What each point contributes: `amount` to the tally numbered `key`."""

    starts: Ints  # (points + 1,): a point's entries; empty if it has one each
    key: Ints  # (entries,), ascending within a point
    amount: Floats  # (entries,)
    mass: Floats  # (points,): total weight


class LeftOut(NamedTuple):
    """For leave-one-out: each query's own row, to take out of its point."""

    point: Ints = NO_INDEX
    key: Ints = NO_INDEX
    amount: Floats = NO_FLOATS
    mass: Floats = NO_FLOATS


class Neighbourhoods(NamedTuple):
    """Which candidates count for each query and k, and how much."""

    points: Ints  # (queries, m)
    sizes: Ints  # (queries, ks): how many of the candidates belong
    pull: Floats  # (queries, m): 1, or the inverse distance
    settled: Bools  # (queries,): whether no other point could belong


def neighbourhoods(
    found: Found, ks: Ints, mass: Floats, own: LeftOut, *, by_distance: bool
) -> Neighbourhoods:
    """Cut each query's candidates at each of the ascending `ks`."""
    sizes = np.empty((len(found.rows), len(ks)), np.int64)
    pull, limit = np.empty(found.rows.shape), np.empty(len(found.rows))
    _cut(
        found.squares,
        found.rows,
        ks,
        mass,
        own.point,
        own.mass,
        by_distance,
        sizes,
        pull,
        limit,
    )
    return Neighbourhoods(found.rows, sizes, pull, limit < found.horizon)


def tallies(near: Neighbourhoods, ballots: Ballots, own: LeftOut, keys: int) -> Floats:
    """Each tally over the neighbourhood's weight: (queries, ks, keys)."""
    out = np.empty((*near.sizes.shape, keys))
    _tally(near.points, near.sizes, near.pull, *ballots, *own, np.empty(keys), out)
    return out


def medians(
    near: Neighbourhoods, ballots: Ballots, own: LeftOut, values: Floats
) -> Floats:
    """The weighted median of values[key]: (queries, ks).

    Here a ballot's amount is its point's weight up to and including that key.
    """
    out = np.empty(near.sizes.shape)
    _median(*near[:3], *ballots[:3], *own[:3], values, out)
    return out


@kernel
def _cut(
    squares: In2,
    points: Index2,
    ks: Index1,
    mass: In1,
    own: Index1,
    own_mass: In1,
    by_distance: bool,
    sizes: OutIndex2,
    pull: Out2,
    limit: Out1,
) -> None:
    count = points.shape[1]
    for q in range(points.shape[0]):
        reached, taken, coincident = 0.0, 0, False
        for which in range(ks.size):
            while taken < count:
                if reached >= ks[which] * _FULL and squares[q, taken] > limit[q]:
                    break
                weight = mass[points[q, taken]] if mass.size else 1.0
                if own.size and points[q, taken] == own[q]:
                    weight -= own_mass[q]
                square = squares[q, taken]
                if reached < ks[which] * _FULL:
                    limit[q] = square * (1 + TIE)
                # Rows that coincide with the query have infinite pull: only they count.
                coincident |= square == 0 and weight > 0
                if weight <= 0 or (by_distance and coincident and square > 0):
                    pull[q, taken] = 0.0
                elif by_distance and square > 0:
                    pull[q, taken] = 1 / math.sqrt(square)
                else:
                    pull[q, taken] = 1.0
                reached += weight
                taken += 1
            sizes[q, which] = taken
        if reached < ks[ks.size - 1] * _FULL:
            limit[q] = np.inf


@helper
def _entries(starts: Index1, point: int) -> tuple[int, int]:
    return (starts[point], starts[point + 1]) if starts.size else (point, point + 1)


@kernel
def _tally(
    points: Index2,
    sizes: Index2,
    pull: In2,
    starts: Index1,
    key: Index1,
    amount: In1,
    mass: In1,
    own: Index1,
    own_key: Index1,
    own_amount: In1,
    own_mass: In1,
    sums: Out1,
    out: Out3,
) -> None:
    for q in range(points.shape[0]):
        for tally in range(sums.size):
            sums[tally] = 0.0
        weight, i = 0.0, 0
        for which in range(sizes.shape[1]):
            while i < sizes[q, which]:
                point = points[q, i]
                mine = own.size > 0 and point == own[q]
                first, last = _entries(starts, point)
                for entry in range(first, last):
                    share = amount[entry] if amount.size else 1.0
                    if mine and key[entry] == own_key[q]:
                        share -= own_amount[q]
                    sums[key[entry]] += pull[q, i] * share
                share = mass[point] if mass.size else 1.0
                weight += pull[q, i] * (share - own_mass[q] if mine else share)
                i += 1
            for tally in range(sums.size):
                out[q, which, tally] = sums[tally] / weight


@kernel
def _median(
    points: Index2,
    sizes: Index2,
    pull: In2,
    starts: Index1,
    key: Index1,
    upto: In1,
    own: Index1,
    own_key: Index1,
    own_amount: In1,
    values: In1,
    out: Out2,
) -> None:
    """Bisect on the value, so that a point's many rows cost only their logarithm."""
    for q in range(points.shape[0]):
        for which in range(sizes.shape[1]):
            out[q, which] = whole = 0.0
            # The total weight first; then the lower median, and the upper.
            for side in range(3):
                low, high = (0 if side else values.size - 1), values.size - 1
                while low < high or side == 0:
                    middle, weight = (low + high) // 2, 0.0
                    for i in range(sizes[q, which]):
                        first, last = _entries(starts, points[q, i])
                        at = first
                        while at < last:
                            probe = (at + last) // 2
                            at, last = (
                                (probe + 1, last)
                                if key[probe] <= middle
                                else (at, probe)
                            )
                        if at > first:
                            weight += pull[q, i] * (upto[at - 1] if upto.size else 1.0)
                        if own.size and points[q, i] == own[q] and own_key[q] <= middle:
                            weight -= pull[q, i] * own_amount[q]
                    if side == 0:
                        whole = weight
                        break
                    if weight >= whole * (0.5 - 1e-10 if side == 1 else 0.5 + 1e-10):
                        high = middle
                    else:
                        low = middle + 1
                if side:
                    out[q, which] += values[low] / 2
