"""From the predictions of many training sets to noise, bias and variance.

Squared loss, at a point whose conditional mean is f:

    error = σ² + (E ŷ - f)² + E (ŷ - E ŷ)²

Classes follow James (2003). With R(a) the expected loss of action a at the point,
and m the action taken most often:

    error = min R + (R(m) - min R) + (E R(ŷ) - R(m))

The repeats are dealt into groups. Each group has its own random stream and is
summarised on its own, so no result depends on the threads. Resampling the groups
gives the Monte Carlo errors.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import Floats
from ..errors import InputError
from ..present.progress import tracked
from .simulated import Simulated

MOST_TALLIES = 50_000  # points × actions
_GROUPS = 40
_RESAMPLES = 200
_BATCH_CELLS = 1 << 18  # of the training sets that are drawn at once: stays in cache

# Draws that many training sets, and gives their predictions: (sets, points).
Experiment = Callable[[np.random.Generator, int], NDArray[Any]]


class Terms(NamedTuple):
    noise: Simulated
    bias: Simulated
    variance: Simulated
    error: Simulated
    disagreement: Simulated  # the share of decisions other than the usual one


@dataclass(frozen=True, slots=True, eq=False)
class Squared:
    truth: Floats  # (points,)
    noise: float
    width = 2

    def tally(self, predictions: Floats) -> Floats:
        # About the truth, so that a large mean does not cancel the variance away.
        gap = predictions - self.truth
        return np.stack([gap.sum(axis=0), (gap * gap).sum(axis=0)])

    def terms(self, means: Floats, repeats: int) -> list[Floats]:
        """Noise, bias² and variance from mean tallies (..., 2, points), unbiased."""
        square = means[..., 0, :] ** 2
        variance = np.maximum(means[..., 1, :] - square, 0) * repeats / (repeats - 1)
        # The square of a mean of R predictions holds 1/R of their variance.
        return [np.full_like(square, self.noise), square - variance / repeats, variance]


@dataclass(frozen=True, slots=True, eq=False)
class Decided:
    risks: Floats  # (actions, points)
    noise: Floats | float  # (points,): the least of them, or 0 where that is not known

    @property
    def width(self) -> int:
        return len(self.risks)

    def tally(self, predictions: NDArray[Any]) -> Floats:
        points = self.risks.shape[1]
        cells = (predictions.astype(np.int64) * points + np.arange(points)).ravel()
        counts = np.bincount(cells, minlength=self.risks.size)
        return counts.reshape(self.risks.shape).astype(float)

    def terms(self, means: Floats, repeats: int) -> list[Floats]:
        """The three terms and the disagreement, from shares (..., actions, points)."""
        usual = self.risks[means.argmax(axis=-2), np.arange(self.risks.shape[1])]
        noise = np.broadcast_to(self.noise, usual.shape)
        error = np.einsum("...ap,ap->...p", means, self.risks)
        return [noise, usual - noise, error - usual, 1 - means.max(axis=-2)]


def check_size(points: int, width: int) -> None:
    if points * width > MOST_TALLIES:
        raise InputError(
            f"There are {points:,} points to predict at, and the limit is "
            f"{MOST_TALLIES // width:,}. Use fewer."
        )


def decompose(
    experiment: Experiment,
    loss: Squared | Decided,
    *,
    repeats: int,
    cells: int,
    rng: np.random.Generator,
    sampled: bool,
) -> Terms:
    """The terms, averaged over the points.

    `cells` is the size of one training set. `sampled` says that the points were
    drawn at random, which adds to the Monte Carlo error.
    """
    sizes, tallies = _run(experiment, loss, repeats, cells, rng)
    groups, points = len(sizes), tallies.shape[-1]

    def at_points(counts: Floats) -> list[Floats]:
        sums = np.tensordot(counts, tallies, 1)
        terms = loss.terms(sums / (counts @ sizes)[:, None, None], repeats)
        return [*terms[:3], terms[0] + terms[1] + terms[2], *terms[3:]]

    own = np.concatenate(at_points(np.ones((1, groups))))
    values = own.mean(axis=1)
    picks = rng.multinomial(groups, np.full(groups, 1 / groups), _RESAMPLES)
    again = np.concatenate(
        [
            [term.mean(axis=1) for term in at_points(picks[span].astype(float))]
            for span in threads.spans(_RESAMPLES, 1 + 32_768 // points)
        ],
        axis=1,
    )
    squares = again.var(axis=1) * groups / (groups - 1)
    if sampled:
        squares += own.var(axis=1, ddof=1) / points
    # A term that never varies is exact; what is left is the rounding of its sum.
    errors = np.where(squares > (1e-12 * values) ** 2, np.sqrt(squares), 0.0)
    if isinstance(loss, Squared):
        values[0] = loss.noise
        values[1] = max(values[1], 0.0)  # an unbiased estimate of 0 may fall below it
        values[3] = values[:3].sum()
    found = list(map(Simulated, values.tolist(), errors.tolist()))
    return Terms(*[*found, Simulated(np.nan, np.nan)][:5])


def _run(
    experiment: Experiment,
    loss: Squared | Decided,
    repeats: int,
    cells: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Each group's size, and its tallies: (groups, width, points)."""
    sizes = list(_sizes(repeats, max(1, repeats // _GROUPS)))
    groups = list(zip(rng.spawn(len(sizes)), sizes, strict=True))

    def summarise(group: tuple[np.random.Generator, int]) -> Floats:
        stream, size = group
        batches = _sizes(size, max(1, _BATCH_CELLS // cells))
        return np.asarray(sum(loss.tally(experiment(stream, n)) for n in batches))

    tallies = []
    waves = threads.spans(len(groups), threads.thread_count())
    for wave in tracked(waves, "Fitting to each training set"):
        tallies += threads.each(summarise, groups[wave])
    return np.array(sizes, float), np.array(tallies)


def _sizes(count: int, most: int) -> Iterator[int]:
    return (span.stop - span.start for span in threads.spans(count, most))
