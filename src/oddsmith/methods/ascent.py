"""Climbing a smooth objective by Newton and quasi-Newton steps.

A Hessian costs several gradients or more. Between Hessians, the last one is
corrected by the steps taken since (L-BFGS, with that Hessian as its seed).
The caller decides when to ask for a new one, and when to stop.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..compute import triangular
from ..compute.jit import Floats


class Point(NamedTuple):
    theta: Floats
    value: float
    gradient: Floats
    curvature: Floats | None = None  # minus the Hessian
    noise: float = 0.0  # the value's rounding, beyond that of any sum of its size


# Takes θ and whether the curvature is wanted.
Objective = Callable[[Floats, bool], Point]


class Ascent:
    """The current point, and the step proposed from it."""

    step: Floats
    decrement: float
    upper: Floats  # the Cholesky factor of the last curvature
    _inverse: tuple[Floats, float] | None

    def __init__(
        self,
        objective: Objective,
        theta: Floats,
        upper: Floats | None = None,
        *,
        approximate: bool = False,
        memory: int = 30,
    ) -> None:
        """`upper` is the Cholesky factor of a guess at the curvature.

        If `approximate`, the objective's own curvature is only a bound.
        """
        self._objective, self._approximate = objective, approximate
        self._memory = memory
        self._history: list[tuple[Floats, Floats, float]] = []
        if upper is not None:
            self.upper = np.asfortranarray(upper)
        self._arrive(objective(theta, upper is None))

    def advance(self, *, curvature: bool) -> bool:
        """Take the step, shortened until it gains. False if no length does."""
        here, length, step = self.point, 1.0, self.step
        rounding = 1e-11 * abs(here.value) + here.noise
        for _ in range(50):
            there = self._objective(here.theta + step, curvature)
            gain, expected = there.value - here.value, length * self.decrement
            if gain >= 1e-4 * expected - rounding:
                if there.curvature is None or self._approximate:
                    self._remember(here, there)
                self._arrive(there)
                return True
            # The top of the parabola through what is known, within reason.
            top = expected / (2 * (expected - gain)) if np.isfinite(gain) else 0.0
            length *= min(max(top, 0.1), 0.5)
            step = length * self.step
        return False

    def stretch(self, factor: float) -> None:
        """Lengthen the proposed step."""
        self.step, self.decrement = self.step * factor, self.decrement * factor

    @property
    def inverse_root(self) -> tuple[Floats, float]:
        """`inverse_root` of the point's curvature."""
        if self._inverse is None:
            assert self.point.curvature is not None
            self._inverse = _inverted(self.point.curvature, self.upper, self._lifted)
        return self._inverse

    def _remember(self, here: Point, there: Point) -> None:
        moved, change = there.theta - here.theta, here.gradient - there.gradient
        if (product := float(moved @ change)) > 0:
            self._history = [*self._history[-self._memory :], (moved, change, product)]

    def _arrive(self, point: Point) -> None:
        self.point = point
        self._inverse = None
        if point.curvature is not None:
            self.upper, self._lifted = cholesky(point.curvature)
            if not self._approximate:
                self._history = []
        direction, shares = point.gradient, []
        for moved, change, product in reversed(self._history):
            shares.append(moved @ direction / product)
            direction = direction - shares[-1] * change
        step = triangular.solve(self.upper, direction)
        if self._approximate and self._history:
            _, change, product = self._history[-1]
            # The last step showed by how much that curvature is too large. All of
            # the correction would overshoot in other directions.
            excess = product / (change @ triangular.solve(self.upper, change))
            step = step * max(float(excess), 1.0) ** 0.5
        for moved, change, product in self._history:
            step = step + (shares.pop() - change @ step / product) * moved
        self.step = step
        # Twice the gain that the step promises: a squared distance in standard errors.
        self.decrement = float(point.gradient.dot(step))


def cholesky(matrix: Floats) -> tuple[Floats, bool]:
    """R with R'R = matrix, and whether its diagonal had to be raised a little."""
    upper, failed = triangular.cholesky(matrix)
    lift, lifted = 1e-14, failed
    while failed and lift < 1e3:
        diagonal = matrix.diagonal()
        floor = np.where(diagonal > 0, diagonal, 1.0)
        upper, failed = triangular.cholesky(matrix + np.diag(lift * floor))
        lift *= 100
    return upper, lifted


def inverse_root(curvature: Floats) -> tuple[Floats, float]:
    """L with L L' the inverse, and the worst variance inflation (inf if singular)."""
    return _inverted(curvature, *triangular.cholesky(curvature))


def _inverted(curvature: Floats, upper: Floats, failed: bool) -> tuple[Floats, float]:
    if not curvature.size:
        return curvature, 1.0
    if failed:
        return upper, np.inf
    root = triangular.inverse(upper)
    return root, float((curvature.diagonal() * np.einsum("ij,ij->i", root, root)).max())
