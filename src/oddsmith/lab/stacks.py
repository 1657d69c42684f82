"""Least squares and neighbours for many training sets at once.

A small fit spends its time in Python, which threads cannot share. These routes
spend it in arrays. Each gives what the method itself would, and NaN for a
training set that it cannot vouch for, which is then fitted in the usual way.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.heap import Found
from ..compute.jit import NO_FLOATS, NO_INDEX, Floats, Ints
from ..compute.scan import nearest_in_each
from ..compute.votes import Ballots, LeftOut, neighbourhoods, tallies
from ..methods.factor import MOST_INFLATION
from ..methods.neighbours import NeighboursFit

_MOST_COLUMNS = 40
_FEW_POINTS = 12
_SMALL_SET = 15_000  # rows × columns
_FEW_COLUMNS = 7  # measured: up to here a tree serves many points faster
_MOST_CANDIDATES = 1 << 22  # over all sets and points


def is_narrow(rows: int, columns: int) -> bool:
    """Whether least squares is worth stacking. A wide fit is in arrays already."""
    return columns < min(rows, _MOST_COLUMNS)


def is_scannable(shape: tuple[int, ...], points: int, k: int) -> bool:
    """Whether measuring every row of (sets, n, p) beats an index for each set."""
    sets, rows, columns = shape
    small = columns > _FEW_COLUMNS and rows * columns <= _SMALL_SET
    quick = small or points <= _FEW_POINTS
    return quick and sets * points * k <= _MOST_CANDIDATES


def with_ones(x: Floats, intercept: bool) -> Floats:
    return np.concatenate([np.ones((*x.shape[:-1], 1)), x], -1) if intercept else x


def least_squares(
    x: Floats, y: Floats, at: Floats, *, intercept: bool = True
) -> Floats:
    """x is (sets, n, p) and y is (sets, n). The predictions are (sets, points)."""
    z = with_ones(x, intercept)
    return _solved(z.mT @ z, (y[:, None] @ z)[:, 0]) @ with_ones(at, intercept).T


def resampled_least_squares(
    z: Floats, y: Floats, weights: Floats, at: Floats
) -> Floats:
    """One design z, (n, p), under each row of weights, (sets, n)."""
    weighted = z.T * weights[:, None]
    return _solved(weighted @ z, weighted @ y) @ at.T


def neighbours(x: Floats, y: NDArray[Any], at: Floats, k: int, classes: int) -> Floats:
    """Class shares or the mean, by measuring every row: (sets, points, K or 1)."""
    sets, rows, _ = x.shape
    # One more than k shows whether the k-th is tied.
    found = _found(*nearest_in_each(x, at, min(k + 1, rows)), rows)
    return _vote(found, k, y.ravel(), NO_FLOATS, classes).reshape(sets, len(at), -1)


def candidates(fit: NeighboursFit, at: Floats) -> Found:
    """Enough of each point's nearest rows that a resample nearly always draws k."""
    count = min(fit.k + 6 * int(fit.k**0.5) + 16, len(fit.y))
    distance, rows = fit.voters.nearest(at, count)
    return _found(distance**2, rows, len(fit.y))


def resampled_neighbours(fit: NeighboursFit, found: Found, weights: Floats) -> Floats:
    """Resampling moves no row, so one search serves all: (sets, points, K or 1)."""
    return np.array(
        [_vote(found, fit.k, fit.y, w, fit.classes, fit.by_distance) for w in weights]
    )


def _found(squares: Floats, rows: Ints, total: int) -> Found:
    whole = squares.shape[1] == total
    return Found(squares, rows, np.full(len(rows), np.inf) if whole else squares[:, -1])


def _vote(
    found: Found,
    k: int,
    y: NDArray[Any],
    mass: Floats,
    classes: int,
    by_distance: bool = False,
) -> Floats:
    near = neighbourhoods(
        found, np.array([k]), mass, LeftOut(), by_distance=by_distance
    )
    if not near.settled.all():
        return np.full((len(found.rows), max(classes, 1)), np.nan)
    if classes:
        ballots = Ballots(NO_INDEX, y, mass, mass)
    else:
        amount = y * mass if mass.size else np.ascontiguousarray(y)
        ballots = Ballots(NO_INDEX, np.zeros(len(y), np.int64), amount, mass)
    return tallies(near, ballots, LeftOut(), max(classes, 1))[:, 0]


def _solved(gram: Floats, moment: Floats) -> Floats:
    """The normal equations, where they keep as many digits as the method demands."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(gram))
    except np.linalg.LinAlgError:
        return np.full(moment.shape, np.nan)
    inflation = np.einsum("sjj,sij,sij->sj", gram, inverse, inverse)
    beta = (inverse.mT @ (inverse @ moment[..., None]))[..., 0]
    return np.where(inflation.max(axis=1, keepdims=True) < MOST_INFLATION, beta, np.nan)
