"""The logistic likelihood maximised under constraints: profile intervals and tests.

The work is done in u, where β = β̂ + root · u. There the Hessian at the estimate
is the identity, a constraint is a projection, and gradients alone climb quickly.
Firth's estimate is profiled on its own penalised likelihood.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compute.blocks import Source
from ..compute.jit import Bools, Floats
from ..errors import InputError
from .ascent import Ascent, Point
from .firth import penalised, summit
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
        self.unit = float(fit.counts.sum()) / source.shape[0]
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
        others = [np.zeros(self.theta.size)] * self.firth
        return 2 * (
            self.top - self._climb(start, np.linalg.qr(rows.T)[0], others).value
        )

    def _reach(self, direction: Floats, z: float) -> float:
        """Newton's method on the root of the deviance, which is nearly straight."""
        low, high, length, u = 0.0, np.inf, z, np.zeros_like(direction)
        inner = u
        for _ in range(_MOST_STEPS):
            point = self._climb(
                u + (length - u @ direction) * direction, direction[:, None]
            )
            root = np.sqrt(max(2 * (self.top - point.value), 0.0))
            if root < z:
                low, inner = length, point.theta
            else:
                high = length
            step = np.nan
            if np.isfinite(root) and (slope := -float(point.gradient @ direction)) > 0:
                u, step = point.theta, (z - root) * root / slope
            # What is left after such a step is of its square's size.
            if abs(step) < 1e-6 * length:
                others = self._other_starts(direction, length)
                best = self._climb(u, direction[:, None], others) if others else point
                if best.value <= point.value + 1e-6:
                    return float(length + step)
                u, high = best.theta, np.inf
                continue
            if high - low < 1e-7 * length:  # the far end lay on a lower peak
                u, length, high = inner, low * 1.01, np.inf
                continue
            inside = low < length + step < min(high, 4 * length)
            length = length + step if inside else min((low + high) / 2, 4 * length)
        raise _not_converged()

    def _other_starts(self, direction: Floats, length: float) -> list[Floats]:
        """Firth's profile can have a higher peak than the one that was followed.

        These θ have the same value of the coefficient. The rest of each is a multiple
        of the estimate, which separates the classes as well at any scale.
        """
        if not self.firth:
            return []
        row = np.linalg.solve(self.root.T, direction)
        now, least = float(row @ self.theta), row / self.likelihood.reach**2
        own = min(abs(now + length) / (abs(now) or np.inf), 100.0)
        return [
            scale * self.theta + least * (now + length - scale * now) / (row @ least)
            for scale in (0.0, 1.0, 3.0, own)
        ]

    def _climb(
        self, start: Floats, fixed: Floats, others: Sequence[Floats] = ()
    ) -> Point:
        """The best point that differs from `start` in no `fixed` direction.

        For Firth's estimate, `others` are further θ of that kind to climb from.
        """
        if self.firth:
            return self._climb_firth([self.theta + self.root @ start, *others], fixed)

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

    def _climb_firth(self, starts: Sequence[Floats], fixed: Floats) -> Point:
        """In θ itself: far from a separated estimate, its errors are no guide."""
        reach = self.likelihood.reach[:, None]
        held = np.linalg.solve(self.root.T, fixed) / reach
        free = np.linalg.qr(held, "complete")[0][:, held.shape[1] :] / reach
        peaks = [
            summit(self.likelihood, start, self.unit, self.strength, free)
            for start in starts
        ]
        reached = [point for point, _, converged in peaks if converged]
        if not reached and any(np.isfinite(point.value) for point, *_ in peaks):
            raise _not_converged()
        best = max(reached or [peaks[0][0]], key=lambda point: point.value)
        u: Any = np.linalg.solve(self.root, best.theta - self.theta)
        return self._at(u)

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
