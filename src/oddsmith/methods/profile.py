"""The logistic likelihood maximised under constraints: profile intervals and tests.

The work is done in u, where β = β̂ + root · u. There the Hessian at the estimate
is the identity, a constraint is a projection, and gradients alone climb quickly.
Firth's estimate is profiled on its own penalised likelihood.
"""

from typing import Any

import numpy as np

from ..compute.blocks import Source
from ..compute.jit import Bools, Floats
from ..errors import InputError
from .ascent import Ascent, Point
from .firth import penalised
from .likelihood import Likelihood
from .logistic import LogisticFit

_MOST_STEPS = 200


class Profile:
    def __init__(self, fit: LogisticFit, source: Source) -> None:
        linear = self.linear = fit.linear
        self.firth, self.strength = fit.firth, float(fit.counts.sum()) / fit.n
        self.likelihood = Likelihood(source, len(fit.counts), linear.shift, linear.kept)
        self.theta = self.likelihood.theta(linear.beta)
        self.root = linear.root[:, linear.kept].reshape(self.theta.size, -1)
        self.top = self._at(np.zeros(self.theta.size)).value

    def intervals(self, z: float) -> tuple[Floats, Floats]:
        """Where the deviance has risen by z², below and above each coefficient."""
        estimate, root = self.linear.estimate, self.linear.about_zero(self.linear.root)
        bounds = np.full((2, *estimate.shape), np.nan)
        for t, j in np.argwhere(np.isfinite(estimate)):
            error = np.linalg.norm(root[t, j])
            for side, sign in enumerate((-1, 1)):
                reach = self._reach(sign * root[t, j] / error, z)
                bounds[side, t, j] = estimate[t, j] + sign * reach * error
        return bounds[0], bounds[1]

    def rise_without(self, columns: Bools) -> float:
        """How far the deviance rises with these of [1, x] held at zero."""
        chosen = columns & self.linear.kept
        rows = self.linear.root[:, chosen].reshape(-1, self.theta.size)
        start: Any = np.linalg.lstsq(rows, -self.linear.beta[:, chosen].ravel())[0]
        return 2 * (self.top - self._climb(start, np.linalg.qr(rows.T)[0]).value)

    def _reach(self, direction: Floats, z: float) -> float:
        """Newton's method on the root of the deviance, which is nearly straight."""
        low, high, length, u = 0.0, np.inf, z, np.zeros_like(direction)
        for _ in range(_MOST_STEPS):
            point = self._climb(
                u + (length - u @ direction) * direction, direction[:, None]
            )
            root = np.sqrt(max(2 * (self.top - point.value), 0.0))
            low, high = (length, high) if root < z else (low, length)
            step = np.nan
            if np.isfinite(root) and (slope := -float(point.gradient @ direction)) > 0:
                u, step = point.theta, (z - root) * root / slope
            if (
                abs(step) < 1e-6 * length
            ):  # what is left after it is of its square's size
                return float(length + step)
            inside = low < length + step < min(high, 4 * length)
            length = length + step if inside else min((low + high) / 2, 4 * length)
        raise _not_converged()

    def _climb(self, start: Floats, fixed: Floats) -> Point:
        """The best point that differs from `start` in no `fixed` direction."""

        def objective(u: Floats, _: bool) -> Point:
            point = self._at(u)
            return point._replace(
                gradient=point.gradient - fixed @ (fixed.T @ point.gradient)
            )

        ascent = Ascent(objective, start, np.eye(start.size), memory=_MOST_STEPS)
        for _ in range(_MOST_STEPS):
            if not ascent.decrement > 1e-15 * (
                1 + abs(self.top) / 100
            ) or not ascent.advance(curvature=False):
                break
        if ascent.decrement > 1e-7:
            raise _not_converged()
        return self._at(ascent.point.theta)

    def _at(self, u: Floats) -> Point:
        theta = self.theta + self.root @ u
        point = (
            penalised(self.likelihood, theta, self.strength, False)
            if self.firth
            else self.likelihood(theta, False)
        )
        return Point(u, point.value, point.gradient @ self.root)


def _not_converged() -> InputError:
    return InputError(
        "The profile likelihood did not converge. Use Wald intervals and tests."
    )
