"""Quantile regression of many rows, by solving for the few near the plane.

A sample gives a pilot plane. The rows well above it are replaced by their mean,
and so are those well below (Portnoy and Koenker, 1997). By Jensen's inequality
this can only lower the loss of any plane, and it leaves the loss as it was if none
of those rows has changed side. So a minimiser of the small problem that passes
that check is a minimiser of the whole. Rows that fail it join the band.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..compute.blocks import Block, Source, gather
from ..compute.jit import Floats
from .interior import Goal, approach, lengths
from .simplex import ON_PLANE, Corners, best_corners

_SMALL = 5000  # rows, up to which a pilot saves nothing
_ERRORS = 4.0  # the band's half-width, in standard errors of the pilot
_MOST_REPAIRS = 6


def minimise(source: Source, total: float, goal: Goal) -> Corners | None:
    """The exact minimisers, or None if they were not reached.

    The weights sum to `total`, and Σ w z z' = total × I.
    """
    rows, columns = source.shape
    variance = goal.quantile * (1 - goal.quantile) * columns
    # This size makes the least of the sample and the band together.
    size = (_ERRORS * rows * variance**0.5) ** (2 / 3)
    size = max(size, 5 * columns / goal.tail)
    errors = _ERRORS
    while rows > _SMALL and size < rows / 4:
        sample = _sample(source, size / (total * columns))
        band = _Band.around(sample, goal, errors * (variance / size) ** 0.5)
        if corners := _minimise_within(source, band, goal):
            return corners
        # The standard errors assume one spread everywhere, and were too hopeful.
        size, errors = 2 * size, 3 * errors
    return best_corners(gather(source), goal)


class _Band(NamedTuple):
    """The rows whose residual from the pilot is between low ‖z‖ and high ‖z‖.

    The pilot's error at a row grows with ‖z‖, so rare levels get a wider band.
    """

    plane: Floats
    jitter: float
    low: float
    high: float

    @classmethod
    def around(cls, sample: Block, goal: Goal, share: float) -> "_Band":
        """The band that holds `share` of the weight on each side of the plane."""
        band = cls(*approach(sample, goal, _noise(sample)), 0.0, 0.0)
        score = band.scores(sample, lengths(sample.x))
        order = np.argsort(score)
        below = np.cumsum(sample.weight[order]) / sample.weight.sum()
        centre = sample.weight[score < 0].sum() / sample.weight.sum()
        ends = np.searchsorted(np.r_[0, below], [centre - share, centre + share])
        low, high = np.r_[-np.inf, score[order], np.inf][ends]
        return band._replace(low=low, high=high)

    def scores(self, block: Block, length: Floats) -> Floats:
        residual = block.y - block.x @ self.plane
        if self.jitter:
            residual += self.jitter * _noise(block)
        return np.asarray(residual / length)


def _minimise_within(source: Source, band: _Band, goal: Goal) -> Corners | None:
    """None if the band turns out to be in the wrong place."""
    tried: list[Floats] = []
    rows = _condense(source, band, goal, tried)
    most = 2 * len(rows.y)
    for _ in range(_MOST_REPAIRS):
        if len(rows.y) > most or not (corners := best_corners(rows, goal)):
            break
        tried += corners
        solved, rows = rows, _condense(source, band, goal, tried)
        if all(map(np.array_equal, solved, rows)):  # so no row has changed side
            return corners
    return None


def _condense(
    source: Source, band: _Band, goal: Goal, tried: Sequence[Floats]
) -> Block:
    """The band and the rows that a tried plane has crossed, then the rest's means."""

    def split(block: Block) -> tuple[list[Block], Floats]:
        length = lengths(block.x)
        score = band.scores(block, length)
        above, below = score > band.high, score < band.low
        for plane in tried:
            residual = block.y - block.x @ plane
            rounding = ON_PLANE * goal.size(plane) * length
            above &= residual >= -rounding
            below &= residual <= rounding
        sums = np.array(
            [_sums(block, block.weights() * side) for side in (above, below)]
        )
        near = block.take(np.flatnonzero(~(above | below)))
        return [near._replace(weight=near.weights())], sums

    near, sums = source.reduce(split, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    sums = sums[sums[:, 0] > 0]
    means = sums[:, 1:] / sums[:, :1]
    far = Block(means[:, 1:], means[:, 0], sums[:, 0])
    return Block(*map(np.concatenate, zip(*near, far, strict=True)))


def _sums(block: Block, weight: Floats) -> Floats:
    """Σ w [1, y, z], pairwise: the errors of a running sum would drown the tilt."""
    columns = [block.y, *block.x.T]
    return np.array([weight.sum(), *((weight * v).sum() for v in columns)])


def _sample(source: Source, rate: float) -> Block:
    """Rows drawn by their leverage, so that no rare level is missed, and reweighted."""

    def choose(block: Block) -> Block:
        weight = block.weights()
        chance = np.minimum(rate * weight * lengths(block.x) ** 2, 1)
        rows = np.flatnonzero(np.abs(_noise(block, stream=1)) < chance)
        return Block(block.x[rows], block.y[rows], weight[rows] / chance[rows])

    return gather(source, choose)


def _noise(block: Block, stream: int = 0) -> Floats:
    """Uniform on ±1: the same at every pass, and different from block to block."""
    seed = zlib.crc32(block.x[:1].tobytes(), zlib.crc32(block.y.tobytes()))
    return np.random.default_rng([seed, stream]).uniform(-1, 1, len(block.y))
