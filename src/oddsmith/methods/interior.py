"""Coming close to a quantile regression's plane, through the interior.

The Frisch–Newton method (Portnoy and Koenker, 1997) solves the dual programme

    maximise Σ w a y, subject to Σ w a z = (1 - τ) Σ w z and 0 ≤ a ≤ 1,

by Mehrotra's predictor and corrector. The multipliers of its equations are the
plane θ. It takes a few dozen steps however many columns there are, but never quite
arrives. Nothing here decides the answer: a poor result only costs pivots later.
"""

from typing import NamedTuple

import numpy as np

from ..compute import triangular
from ..compute.blocks import Block
from ..compute.jit import Floats
from ..compute.products import Group, cross_products

_MOST_STEPS = 100
# Each is a share of `Goal.size`, and stands well clear of the one before it.
_GAP = 1e-13
_TIED = 1e-10
_JITTER = 1e-7


class Goal(NamedTuple):
    """Minimise Σ w ρ(y - z'θ), for columns z that have a mean square of one."""

    quantile: float
    scale: float  # a typical |y|, positive

    @property
    def tail(self) -> float:
        return min(self.quantile, 1 - self.quantile)

    def size(self, plane: Floats) -> float:
        """The magnitude of the numbers whose differences are the residuals."""
        return max(self.scale, float(np.linalg.norm(plane)))


def check_loss(residual: Floats, weight: Floats, quantile: float) -> float:
    """Σ w ρ(r), where ρ(r) = r (τ - [r < 0])."""
    return float((weight * residual * (quantile - (residual < 0))).sum())


def lengths(z: Floats) -> Floats:
    """‖z‖, which without an intercept could be zero."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", z, z)) + 1e-100)


def weighted_gram(z: Floats, weight: Floats) -> Floats:
    """Σ w z z'."""
    products = cross_products(z, np.zeros(z.shape[1]), [(0, Group(weight))])
    return products.grams()[0, 1:, 1:]


def approach(rows: Block, goal: Goal, noise: Floats) -> tuple[Floats, float]:
    """Nearly the best plane for y + jitter × noise, and that jitter.

    The jitter is zero unless many rows lie on the plane. It then tells them apart,
    so that they can be counted as above or below it like any others.
    """
    plane = _interior(rows, goal)
    residual, size = rows.y - rows.x @ plane, goal.size(plane)
    if np.count_nonzero(np.abs(residual) < _TIED * size) <= 2 * plane.size:
        return plane, 0.0
    jitter = _JITTER * size
    # Only the side of a distant row matters, so it can be brought within sight.
    magnified = np.clip(residual / jitter, -100, 100) + noise
    nudge = _interior(rows._replace(y=magnified), goal._replace(scale=1.0))
    return plane + jitter * nudge, jitter


class _Point(NamedTuple):
    """Positive vectors, or a change in them. At the optimum, a·under = b·over = 0."""

    a: Floats
    b: Floats  # 1 - a, kept apart because the subtraction would cancel
    under: Floats
    over: Floats  # over - under is the residual

    def gap(self, weight: Floats) -> float:
        """The loss less the dual's value, which bounds the distance to the least."""
        return float(weight @ (self.a * self.under + self.b * self.over))

    def towards(self, change: "_Point") -> tuple["_Point", float]:
        """Go as far as leaves all positive. Also give the share the plane may go."""
        falls = [-float((d / v).min()) for v, d in zip(self, change, strict=True)]
        dual, primal = (0.9995 / max(0.9995, *pair) for pair in (falls[:2], falls[2:]))
        shares = dual, dual, primal, primal
        moved = (v + s * d for v, s, d in zip(self, shares, change, strict=True))
        return _Point(*moved), primal


@np.errstate(all="ignore")  # a step that breaks down is not taken
def _interior(rows: Block, goal: Goal) -> Floats:
    weight, plane = rows.weight / rows.weight.sum(), np.zeros(rows.x.shape[1])
    margin = float(weight @ np.abs(rows.y)) or goal.scale
    point = _Point(
        np.full(len(weight), 1 - goal.quantile),
        np.full(len(weight), goal.quantile),
        np.maximum(-rows.y, 0) + margin,
        np.maximum(rows.y, 0) + margin,
    )
    for _ in range(_MOST_STEPS):
        if point.gap(weight) < _GAP * goal.tail * goal.size(plane):
            break
        point, change = _step(rows.x, weight, goal.quantile, point)
        if not np.isfinite(change).all():
            break
        plane += change
    return plane


def _step(
    z: Floats, weight: Floats, quantile: float, point: _Point
) -> tuple[_Point, Floats]:
    """The next point and the change in the plane, which is NaN if there is none."""
    a, b, under, over = point
    low, high = under / a, over / b
    pull = 1 / (low + high)
    factor, failed = triangular.cholesky(weighted_gram(z, weight * pull))
    if failed:
        return point, np.full(z.shape[1], np.nan)
    imbalance = quantile - b

    def newton(to_under: Floats, to_over: Floats) -> tuple[_Point, Floats]:
        """The direction, given how under and over would change if a did not."""
        push = pull * (to_under - to_over)
        change = triangular.solve(factor, (weight * (push + imbalance)) @ z)
        da = push - pull * (z @ change)
        return _Point(da, -da, to_under - low * da, to_over + high * da), change

    guess = newton(-under, -over)[0]
    gap = point.gap(weight)
    target = gap / 2 * min(point.towards(guess)[0].gap(weight) / gap, 1) ** 3
    direction, change = newton(
        (target - guess.a * guess.under) / a - under,
        (target - guess.b * guess.over) / b - over,
    )
    point, share = point.towards(direction)
    return point, share * change
