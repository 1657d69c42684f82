"""An independent simulation for each closed form, and the two side by side."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compute import threads
from ..compute.blocks import Rows
from ..compute.jit import Floats
from ..errors import InputError
from ..methods import options
from ..methods.base import Names
from ..methods.discriminant import fit_lda, fit_qda
from ..present.document import Block, Grid, Heading, Printable, say
from ..present.numbers import number, percent, short
from ..workflow.frames import as_frame, plain, records
from . import formulas
from .experiments import bias_variance
from .formulas import ParameterCounts
from .populations import INPUTS
from .simulated import Seed, Simulated, bounded, generator

MOST_DRAWS = 200_000_000  # random numbers for one simulation: a few seconds
MOST_COUNTED = 1_000  # covariance parameters
_LARGEST = 10**100  # of rows, dimensions or classes that are still worth printing
_LEAST_HITS = 100
_CHUNK = 1 << 18


class Unaffordable(InputError):
    """The formula holds, but its simulation would take too long."""


def simulate_edge(share: float, dimensions: int, *, seed: Seed = 0) -> Simulated:
    """Grow a cube from the centre of uniform points until it holds the share."""
    share, p = options.share("share", share), options.whole("dimensions", dimensions)
    points = max(20_000, math.ceil(min(_LEAST_HITS / min(share, 1 - share), 1e18)))
    rng = generator(seed)
    edges = _drawn(lambda n: np.abs(INPUTS["cube"](rng, n, p)).max(axis=1), points, p)
    return Simulated.quantile(edges, share)


def simulate_nearest_distance(
    rows: int, dimensions: int, *, repeats: int = 1000, seed: Seed = 0
) -> Simulated:
    """The median, over samples from the unit ball, of the least distance from 0."""
    rows, p = options.whole("rows", rows), options.whole("dimensions", dimensions)
    rng = generator(seed)

    def nearest(sets: int) -> Floats:
        lengths = np.linalg.norm(INPUTS["ball"](rng, sets * rows, p), axis=1)
        return np.asarray(lengths.reshape(sets, rows).min(axis=1))

    repeats = options.whole("repeats", repeats, 20)
    return Simulated.quantile(_drawn(nearest, repeats, rows * (p + 2)), 0.5)


def simulate_log10_rows_for_density(
    rows: int, dimensions: int, *, seed: Seed = 0
) -> Simulated:
    """How many uniform points it takes to hit a cell of edge 1/N once, as a logarithm.

    A hit is too rare to wait for, so the cell is narrowed a coordinate at a time,
    counting the share of points that stay inside.
    """
    rows, p = options.whole("rows", rows), options.whole("dimensions", dimensions)
    points, rng = max(20_000, _LEAST_HITS * rows), generator(seed)
    hits = _drawn(lambda n: (rng.random((n, points)) * rows < 1).sum(axis=1), p, points)
    error = math.sqrt((1 / hits - 1 / points).sum()) / math.log(10)
    return Simulated(float(np.log10(points / hits).sum()), error)


def simulate_least_squares_error(
    rows: int,
    dimensions: int,
    noise: float = 1.0,
    *,
    repeats: int = 1000,
    seed: int = 0,
) -> Simulated:
    """Fit `linear` without an intercept, and average the error over new inputs."""
    rows, p = options.whole("rows", rows), options.whole("dimensions", dimensions)
    _afford(rows * p * options.whole("repeats", repeats, 2) * (1 + p // 50))
    found = bias_variance(
        "linear",
        "least-squares",
        rows=rows,
        dimensions=p,
        noise=noise,
        repeats=repeats,
        at="average",
        seed=seed,
        intercept=False,
    )
    return Simulated(found.error, found.error_se)


def simulate_parameter_counts(
    dimensions: int, classes: int = 2, *, seed: Seed = 0
) -> ParameterCounts:
    """In how many directions the fitted covariances vary from sample to sample."""
    p, k = options.whole("dimensions", dimensions), options.whole("classes", classes, 2)
    if k * p * p > 2 * MOST_COUNTED:
        raise Unaffordable(
            f"Counting by simulation stops at about {MOST_COUNTED:,} parameters. Use "
            "the formula."
        )
    rng, y = generator(seed), np.repeat(np.arange(k), 2 * p + 2)
    names = Names([*map(str, range(p))], [*map(str, range(k))])
    pooled, apart = [], []
    with threads.threads():
        for _ in range(k * p * p + 1):  # more samples than there are entries
            rows = Rows(rng.standard_normal((len(y), p)), y)
            pooled.append(fit_lda(rows, names).covariance.ravel())
            apart.append(fit_qda(rows, names).covariances.ravel())
        ranks = (np.linalg.matrix_rank(np.diff(v, axis=0)) for v in (pooled, apart))
        return ParameterCounts(*map(int, ranks))


class Line(NamedTuple):
    quantity: str
    label: str
    formula: float
    simulated: Simulated  # NaN where it was left out


@dataclass(frozen=True, slots=True, repr=False)
class ClosedForms(Printable):
    """Each formula beside its simulation."""

    rows: int
    dimensions: int
    lines: tuple[Line, ...]

    @property
    def table(self) -> pl.DataFrame:
        """quantity, formula, simulated and std_error."""
        return pl.DataFrame(as_frame(self._columns(), False))

    def blocks(self) -> list[Block]:
        cells = [
            [label, short(formula), "", ""]
            if math.isnan(found.value)
            else [label, short(formula), short(found.value), number(found.std_error, 2)]
            for _, label, formula, found in self.lines
        ]
        blank = any(not row[2] for row in cells)
        return [
            Heading(f"N = {self.rows:,} rows in p = {self.dimensions:,} dimensions"),
            Grid(["Quantity", "Formula", "Simulated", "Monte Carlo error"], cells),
            *(
                [say("A blank is too large, or too unsteady, to simulate.")]
                if blank
                else []
            ),
        ]

    def to_dict(self) -> dict[str, Any]:
        found = {"rows": self.rows, "dimensions": self.dimensions}
        return dict(plain(found | {"table": records(self._columns())}))

    def _columns(self) -> dict[str, Any]:
        return {
            "quantity": [line.quantity for line in self.lines],
            "formula": np.array([line.formula for line in self.lines], float),
            "simulated": np.array([line.simulated.value for line in self.lines]),
            "std_error": np.array([line.simulated.std_error for line in self.lines]),
        }


def closed_forms(
    rows: int = 500,
    dimensions: int = 10,
    *,
    share: float = 0.01,
    classes: int = 2,
    noise: float = 1.0,
    seed: int = 0,
) -> ClosedForms:
    """Every closed form for N rows in p dimensions, simulated where that is quick."""
    n, p = (
        bounded("rows", rows, 1, _LARGEST),
        bounded("dimensions", dimensions, 1, _LARGEST),
    )
    counts = formulas.parameter_counts(p, bounded("classes", classes, 2, _LARGEST))
    edge = formulas.neighbourhood_edge(share, p)
    error = formulas.least_squares_error(max(n, p), p, noise)
    blank = Simulated(math.nan, math.nan)

    def attempt(simulate: Callable[..., Any], *arguments: Any, otherwise: Any) -> Any:
        try:
            return simulate(*arguments, seed=seed)
        except Unaffordable:
            return otherwise

    found = attempt(simulate_parameter_counts, p, classes, otherwise=None)
    lda, qda = [Simulated(float(c), 0.0) for c in found] if found else [blank, blank]
    lines = (
        Line(
            "neighbourhood_edge",
            f"Edge that holds {percent(share)}",
            edge,
            attempt(simulate_edge, share, p, otherwise=blank),
        ),
        Line(
            "median_nearest_distance",
            "Median nearest distance",
            formulas.median_nearest_distance(n, p),
            attempt(simulate_nearest_distance, n, p, otherwise=blank),
        ),
        Line(
            "log10_rows_for_density",
            "Rows for the density, log₁₀",
            formulas.log10_rows_for_density(n, p),
            attempt(simulate_log10_rows_for_density, n, p, otherwise=blank),
        ),
        Line(
            "least_squares_error",
            "Least-squares error",
            error,
            # Short of this its variance is infinite, and no average settles.
            attempt(simulate_least_squares_error, n, p, noise, otherwise=blank)
            if n > p + 3
            else blank,
        ),
        Line("lda_parameters", "LDA covariance parameters", float(counts.lda), lda),
        Line("qda_parameters", "QDA covariance parameters", float(counts.qda), qda),
    )
    return ClosedForms(n, p, lines)


def _afford(draws: int) -> None:
    if draws > MOST_DRAWS:
        raise Unaffordable(
            f"This simulation would draw more than {MOST_DRAWS:,} numbers. Use fewer "
            "rows or dimensions, or the formula."
        )


def _drawn(draw: Callable[[int], Floats], count: int, cost: int) -> Floats:
    """`count` values, a few at a time. Each takes `cost` random numbers."""
    _afford(max(count, 20) * cost)
    spans = threads.spans(count, max(1, _CHUNK // cost))
    return np.concatenate([draw(span.stop - span.start) for span in spans])
