"""The exact plane of a quantile regression, for rows in memory.

Some minimiser passes through as many rows as it has coefficients: its basis. From
the interior method's guess, one row of the basis is exchanged at a time, passing
as many other rows as lowers the loss (Barrodale and Roberts, 1973).

Two tiny perturbations remove both kinds of tie. Noise in y, near its rounding,
keeps other rows off the plane, so that no exchange stalls. A tilt of the loss
leaves one lowest corner where many planes fit equally well; it is the same for
any order of the rows. They only choose the basis, whose true y give the plane.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..compute.blocks import Block
from ..compute.jit import Floats, Ints
from .interior import Goal, approach

ON_PLANE = 1e-12  # a residual below this share of `Goal.size` is rounding
_NOISE = 1e-14
_TILT = 1e-11  # as if the quantile were lower by this much
_FLAT = 1e-4  # a slope below this share of the tilt is rounding
_PIVOTS_PER_COLUMN = 200  # a start from nowhere takes about ten


class Corners(NamedTuple):
    """Minimisers at opposite ends. They are the same plane if there is only one."""

    lowest: Floats
    highest: Floats


def best_corners(rows: Block, goal: Goal) -> Corners | None:
    """Minimise Σ w ρ(y - z'θ) exactly. None if the minimum was not reached."""
    z, weight = np.asfortranarray(rows.x), rows.weights()
    rows = rows._replace(x=z, weight=weight / weight.sum())
    noise = np.random.default_rng(0).uniform(-1, 1, len(z))
    plane, jitter = approach(rows, goal, noise)
    # Rounding builds up along a long walk. A second one starts where it ended.
    for _ in range(3):
        residual, size = rows.y - z @ plane, goal.size(plane)
        basis = _nearest_basis(z, (residual + jitter * noise) / size)
        if np.linalg.matrix_rank(z[basis]) < plane.size:
            return None
        walk = _Walk(rows, goal, basis, residual + _NOISE * size * noise)
        ends = []
        for sign in 1, -1:
            if not walk.descend(sign * _tilt(plane.size, goal)):
                return None
            plane, jitter = walk.plane(), 0.0
            if walk.confirms(plane):
                ends.append(plane)
        if len(ends) == 2:
            return Corners(*ends)
    return None


def _tilt(count: int, goal: Goal) -> Floats:
    """Mostly along the first column, which with an intercept is the mean fit.

    Square roots of logarithms keep it from being level along any edge of a
    balanced design.
    """
    rest = np.sqrt(np.log(np.arange(2, count + 1)) / count)
    return np.asarray(min(_TILT, 1e-5 * goal.tail) * np.r_[1.0, 0.01 * rest])


def _nearest_basis(z: Floats, residual: Floats) -> Ints:
    """Independent rows near the plane: the pivots of an LU that favours those."""
    # A wider range would let the rounding of a near row outbid a distant one.
    distance = np.clip(np.abs(residual), 1e-13, 1e-3)
    order = np.arange(len(z))
    swaps = lapack.dgetrf(z / distance[:, None], overwrite_a=True)[1]
    for i, j in enumerate(swaps):
        order[i], order[j] = order[j], order[i]
    return order[: z.shape[1]].copy()


class _Walk:
    """A basis, and the side of its plane on which each other row lies.

    Residuals and sides are carried from step to step. Worked out afresh, their
    rounding would move tied rows from side to side, and the walk could circle.
    """

    def __init__(self, rows: Block, goal: Goal, basis: Ints, residual: Floats) -> None:
        self.rows, self.goal, self.basis = rows, goal, basis
        z = rows.x
        self.residual = residual - z @ np.linalg.solve(z[basis], residual[basis])
        self.side = np.where(self.residual < 0, -1.0, 1.0)
        self.side[basis] = 0
        # Σ w ρ'(r) z. NumPy sums pairwise, so its error stays far below the tilt.
        self.pull = (z.T * self._force(np.arange(len(z)))).sum(axis=1)

    def plane(self) -> Floats:
        plane = np.linalg.solve(self.rows.x[self.basis], self.rows.y[self.basis])
        return np.asarray(plane, np.float64)

    def confirms(self, plane: Floats) -> bool:
        """Whether the true residuals are on their sides, which proves the minimum.

        The loss of those that are not is the gap to the dual programme.
        """
        astray = np.maximum(self.side * (self.rows.x @ plane - self.rows.y), 0)
        return float(self.rows.weight @ astray) <= ON_PLANE * self.goal.size(plane)

    def descend(self, tilt: Floats) -> bool:
        """Walk until no edge lowers the tilted loss; False if that is not reached."""
        z, quantile = self.rows.x, self.goal.quantile
        for _ in range(_PIVOTS_PER_COLUMN * (tilt.size + 5)):
            # Column j lifts the plane at row j of the basis, and holds it at the rest.
            edges = np.linalg.inv(z[self.basis])
            slope = (tilt - self.pull) @ edges
            weight = self.rows.weight[self.basis]
            slopes = np.stack(
                [weight * (1 - quantile) + slope, weight * quantile - slope]
            )
            steepness = slopes / np.linalg.norm(edges, axis=0)
            down, j = divmod(int(steepness.argmin()), tilt.size)
            if steepness[down, j] >= -_FLAT * abs(tilt[0]):
                return True
            sign = -1.0 if down else 1.0
            if not self._exchange(j, sign, z @ (sign * edges[:, j]), slopes[down, j]):
                break
        return False

    def _exchange(self, j: int, sign: float, rise: Floats, slope: float) -> bool:
        """Move the plane off basis row j, along `rise`, while the loss falls."""
        ahead = np.flatnonzero(self.side * rise > 0)
        distance = self.residual[ahead] / rise[ahead]
        met = _first_to_outweigh(
            distance, self.rows.weight[ahead] * np.abs(rise[ahead]), -slope
        )
        if not met.size:
            return False
        self.residual[self.basis] = 0
        self.residual -= distance[met[-1]] * rise
        changed = np.r_[self.basis[j], ahead[met]]
        before = self._force(changed)
        self.side[changed] *= -1
        self.side[changed[[0, -1]]] = -sign, 0
        self.basis[j] = changed[-1]
        self.pull += (self.rows.x[changed].T * (self._force(changed) - before)).sum(1)
        return True

    def _force(self, rows: Ints) -> Floats:
        """w ρ'(r), and zero in the basis."""
        side = self.side[rows]
        return self.rows.weight[rows] * np.abs(side) * (self.goal.quantile - (side < 0))


def _first_to_outweigh(distance: Floats, weight: Floats, needed: float) -> Ints:
    """The nearest items, in order, up to the weight needed; none if it is lacking."""
    count = 64  # near the minimum a step passes few rows, so sorting all is a waste
    while True:
        everything = count >= distance.size
        near = (
            np.arange(distance.size)
            if everything
            else np.argpartition(distance, count)[:count]
        )
        near = near[np.argsort(distance[near])]
        last = int(np.searchsorted(np.cumsum(weight[near]), needed))
        if last < near.size:
            return near[: last + 1]
        if everything:
            return near[:0]
        count *= 32
