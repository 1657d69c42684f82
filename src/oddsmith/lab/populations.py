"""Populations: a source of rows whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy import special

from ..compute.jit import Floats, Ints
from ..decisions import rule
from ..decisions.labels import Label, encode, position
from ..errors import InputError, listed
from ..methods import options
from ..tables.losses import read_spec, resolve
from .simulated import Seed, Simulated, check_work, generator

Inputs = Callable[[np.random.Generator, int, int], Floats]  # (rng, rows, dimensions)


def _ball(rng: np.random.Generator, rows: int, dimensions: int) -> Floats:
    # A uniform point on a sphere, less two of its coordinates, is uniform in the ball.
    x = rng.standard_normal((rows, dimensions + 2))
    return np.asarray(x[:, :dimensions] / np.linalg.norm(x, axis=1, keepdims=True))


def _cube(rng: np.random.Generator, rows: int, dimensions: int) -> Floats:
    x = rng.random((rows, dimensions))  # scaled in place: faster than `uniform`
    x *= 2
    x -= 1
    return x


INPUTS: dict[str, Inputs] = {
    "cube": _cube,
    "ball": _ball,
    "gaussian": lambda rng, rows, dimensions: rng.standard_normal((rows, dimensions)),
}


@dataclass(frozen=True, slots=True)
class Errors:
    """A distribution with mean 0 and variance 1."""

    draw: Callable[[np.random.Generator, int], Floats]
    quantile: Callable[[Any], Any]
    deviation: float  # the mean distance from the median


ERRORS = {
    "gaussian": Errors(
        lambda rng, rows: rng.standard_normal(rows), special.ndtri, (2 / np.pi) ** 0.5
    ),
    "exponential": Errors(
        lambda rng, rows: rng.standard_exponential(rows) - 1,
        lambda share: -np.log1p(-share) - 1,
        float(np.log(2)),
    ),
}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class _Population:
    name: str
    dimensions: int

    def __repr__(self) -> str:
        return f"<population {self.name}, p = {self.dimensions}>"

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Floats, NDArray[Any]]:
        """Unchecked, and with classes as codes."""
        raise NotImplementedError

    def sample(self, rows: int, *, seed: Seed = 0) -> tuple[Floats, NDArray[Any]]:
        """Independent rows: x of shape (rows, dimensions), and y."""
        check_work(options.whole("rows", rows), self.dimensions)
        x, y = self.draw(generator(seed), rows)
        return x, self._labelled(y)

    def table(self, rows: int, *, seed: Seed = 0) -> pl.DataFrame:
        """A sample with the columns x1, x2, ... and y, for `od.fit`."""
        x, y = self.sample(rows, seed=seed)
        return pl.DataFrame({**dict(zip(self.columns, x.T, strict=True)), "y": y})

    @property
    def columns(self) -> list[str]:
        return [f"x{j + 1}" for j in range(self.dimensions)]

    def points(self, x: ArrayLike) -> Floats:
        """x as (points, dimensions). In one dimension, each number is a point."""
        try:
            points = np.asarray(x, np.float64)
        except (TypeError, ValueError):
            points = np.empty(0)
        if points.ndim < 2:
            points = points.reshape((-1, 1) if self.dimensions == 1 else (1, -1))
        if (
            points.shape[1:] != (self.dimensions,)
            or not points.size
            or not (np.abs(points) < 1e50).all()
        ):
            raise InputError(
                f"A point of this population is {self.dimensions} finite numbers. Give "
                f"one point, or an array of shape (points, {self.dimensions})."
            )
        return points

    def _labelled(self, y: NDArray[Any]) -> NDArray[Any]:
        return y


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Regression(_Population):
    """y = function(x) + noise × ε, where ε has mean 0 and variance 1."""

    function: Callable[[Floats], Floats]
    noise: float
    inputs: Inputs
    errors: Errors

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Floats, Floats]:
        x = self.inputs(rng, rows, self.dimensions)
        y = self.function(x)
        return x, y + self.noise * self.errors.draw(rng, rows) if self.noise else y

    def mean(self, x: ArrayLike) -> Floats:
        """E(y | x): the best prediction under squared loss."""
        return self.function(self.points(x))

    def median(self, x: ArrayLike) -> Floats:
        """The best prediction under absolute loss."""
        return self.mean(x) + self.noise * float(self.errors.quantile(0.5))

    def bayes_risk(
        self, loss: str | Callable[[Floats], Floats] = "squared"
    ) -> Simulated:
        """The least expected loss that any prediction can have.

        `loss` is "squared", "absolute", or a convex function of an array of
        y - prediction, which is integrated numerically.
        """
        if callable(loss):
            return Simulated(self._least(loss), 0.0)
        if options.choice("loss", loss, "squared", "absolute") == "squared":
            return Simulated(self.noise**2, 0.0)
        return Simulated(self.noise * self.errors.deviation, 0.0)

    def _least(self, loss: Callable[[Floats], Floats]) -> float:
        from scipy.optimize import minimize_scalar

        # Even steps in the normal score reach far into both tails.
        score = np.linspace(-8, 8, 20_001)
        errors = self.noise * self.errors.quantile(special.ndtr(score))
        weight = np.exp(-(score**2) / 2)
        best = minimize_scalar(lambda c: np.average(loss(errors - c), weights=weight))
        return float(best.fun)


@dataclass(frozen=True, slots=True, eq=False)
class Costs:
    """A loss, matched to a population's classes."""

    actions: tuple[Label, ...]
    matrix: Floats  # (K, A, 1)
    given: bool  # False for 0–1 loss

    def risks(self, probability: Floats) -> Floats:
        """From probabilities (K, n), each action's expected loss: (A, n)."""
        return rule.expected_losses(probability, self.matrix)

    def decide(self, probability: Floats) -> Ints:
        """A tie goes to the earlier action."""
        return rule.cheapest(self.risks(probability), np.arange(len(self.actions)))

    def codes(self, decisions: ArrayLike, role: str) -> Ints:
        labels, codes = encode(decisions, role)
        found = [position(label, self.actions, role) for label in labels.tolist()]
        return np.array(found, np.int64)[codes]

    @classmethod
    def of(cls, loss: Any, classes: tuple[Label, ...]) -> "Costs":
        if isinstance(loss, str) and loss in ("squared", "absolute"):
            raise InputError(
                f'loss="{loss}" is for numbers, and this population has classes. Give '
                "costs, or leave it out for 0–1 loss."
            )
        found = resolve(None if loss is None else read_spec(loss), classes)
        if found.columns:
            raise InputError(
                f"The loss depends on {listed(found.columns)}, but a population's "
                "costs must be plain numbers. Replace the expression."
            )
        return cls(found.actions, found.at({}, 1), found.given)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Classification(_Population):
    """Rows that belong to classes. A `loss` is as in `od.fit`; by default, 0–1."""

    classes: tuple[Label, ...]
    source: Callable[[np.random.Generator, int], tuple[Floats, Ints]]
    posterior: Callable[[Floats], Floats]  # (K, n)

    def draw(self, rng: np.random.Generator, rows: int) -> tuple[Floats, Ints]:
        return self.source(rng, rows)

    def probabilities(self, x: ArrayLike) -> Floats:
        """P(class | x): a row for each point, a column for each of `classes`."""
        return self.posterior(self.points(x)).T

    def bayes_rule(self, x: ArrayLike, loss: Any = None) -> NDArray[Any]:
        """The action of least expected loss at each point."""
        costs = Costs.of(loss, self.classes)
        return np.array(costs.actions)[costs.decide(self.probabilities(x).T)]

    def risk(self, x: ArrayLike, decisions: ArrayLike, loss: Any = None) -> Floats:
        """The expected loss of taking each decision at its point. It is exact."""
        costs = Costs.of(loss, self.classes)
        risks = costs.risks(self.probabilities(x).T)
        chosen = costs.codes(decisions, "A decision")
        if len(chosen) != risks.shape[1]:
            raise InputError(
                f"There are {risks.shape[1]:,} points and {len(chosen):,} decisions. "
                "Give one decision for each point."
            )
        return np.asarray(risks[chosen, np.arange(len(chosen))])

    def bayes_risk(
        self, loss: Any = None, *, points: int = 100_000, seed: Seed = 0
    ) -> Simulated:
        """The Bayes rule's exact risk at each of `points` random inputs, averaged."""
        costs, rng = Costs.of(loss, self.classes), generator(seed)
        check_work(options.whole("points", points, 2), self.dimensions)
        risks = costs.risks(self.posterior(self.draw(rng, points)[0]))
        return Simulated.mean(risks.min(axis=0))

    def _labelled(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.array(self.classes)[y])


Population = Regression | Classification
