"""Intervals for a share and for a mean loss."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..compute.jit import Floats, Ints
from ..compute.pieces import Pieces, Resident
from ..errors import InputError


class Estimate(NamedTuple):
    """NaN stands for undefined."""

    value: float
    low: float = np.nan
    high: float = np.nan


def quantile(level: float, df: float = np.inf) -> float:
    """How many standard errors a two-sided interval reaches."""
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise InputError(
            f"The level is {level!r}. Give a share between 0 and 1, such as 0.95."
        )
    upper = (1 + level) / 2
    return float(special.ndtri(upper) if np.isinf(df) else special.stdtrit(df, upper))


def p_value(statistic: Floats | float, df: float = np.inf) -> Floats:
    """Two-sided, from the normal or Student's t."""
    tail = -np.abs(statistic)
    return np.asarray(
        2 * (special.ndtr(tail) if np.isinf(df) else special.stdtr(df, tail))
    )


def wilson(share: float, count: float, level: float) -> Estimate:
    """Wilson's score interval, which stays inside [0, 1] and holds near its ends."""
    if not count > 0:
        return Estimate(share)
    z = quantile(level)
    centre = (share + z * z / (2 * count)) / (1 + z * z / count)
    half = (
        z
        * np.sqrt(share * (1 - share) / count + (z / count) ** 2 / 4)
        / (1 + z * z / count)
    )
    return Estimate(
        share,
        max(float(centre - half), 0.0) * (share > 0),
        min(float(centre + half), 1.0),
    )


class Sampling(NamedTuple):
    """How the rows were drawn, which decides the variance of a mean over them."""

    weight: Floats  # (n,): each row's share in the mean, up to a constant
    repeats: Floats | None = None  # (n,): how many independent rows each stands for
    strata: Ints | None = None  # (n,): classes whose total shares a prior has fixed
    groups: Ints | None = None  # (n,): rows that may depend on each other

    def estimate(self, values: Floats) -> Estimate:
        return means(Resident([(self, [values])]))[0].estimate()


class Mean(NamedTuple):
    value: float
    error: float
    df: float
    least: float  # of the rows' values
    most: float

    def half_width(self, level: float = 0.95) -> float:
        return quantile(level, self.df) * self.error

    def estimate(self, level: float = 0.95) -> Estimate:
        mean, half = self.value, self.half_width(level)
        # No loss at all is no proof that there will be none.
        if self.least == self.most == 0 or np.isinf(mean):
            return Estimate(mean)
        if self.least >= 0:
            # Losses are skewed to the right, and their mean is nearer normal in logs.
            factor = np.exp(min(half / mean, 700))
            return Estimate(
                mean, mean / factor, min(mean * factor, max(self.most, mean + half))
            )
        return Estimate(mean, mean - half, mean + half)


_Piece = tuple[Sampling, Sequence[Floats]]


@np.errstate(invalid="ignore")  # a stratum may be empty, and a loss infinite
def means(pieces: Pieces[_Piece]) -> list[Mean]:
    """Of several values a row, over pieces that all have rows. It takes two passes."""

    def first(piece: _Piece) -> tuple[Floats, Floats]:
        how, values = piece
        terms = (how.weight, *(how.weight * own for own in values))
        return _sums(how.strata, terms), np.array([(-v.min(), v.max()) for v in values])

    sums, extremes = pieces.reduce(
        first, lambda a, b: (_add(a[0], b[0]), np.maximum(a[1], b[1]))
    )
    centres, total = sums[1:] / sums[0], sums[0].sum()

    def second(piece: _Piece) -> tuple[Floats, bool]:
        how, values = piece
        strata = 0 if how.strata is None else how.strata
        parts = (
            how.weight * (own - centre[strata]) / total
            for own, centre in zip(values, centres, strict=True)
        )
        draws = np.ones(len(how.weight))
        if how.groups is not None:
            return _sums(how.groups, (draws, *parts)), True
        if how.repeats is not None:
            # A weight below one cannot count as less than the one row it is.
            draws = np.maximum(how.repeats, 1)
        return _sums(None, (draws, *(own * own / draws for own in parts))), False

    spread, grouped = pieces.reduce(second, lambda a, b: (_add(a[0], b[0]), a[1]))
    if grouped:  # each is one draw
        spread = np.vstack([spread[0] > 0, spread[1:] ** 2])
    count, *squares = spread.sum(axis=1).tolist()
    df = count - 1 if count >= 2 else np.nan
    return [
        Mean(float(own.sum() / total), (square * count / df) ** 0.5, df, -low, high)
        for own, square, (low, high) in zip(
            sums[1:], squares, extremes.tolist(), strict=True
        )
    ]


def _sums(codes: Ints | None, terms: Iterable[Floats]) -> Floats:
    """Each term's sum by code, or in all: (terms, codes or 1)."""
    return np.array(
        [[t.sum()] if codes is None else np.bincount(codes, t) for t in terms]
    )


def _add(a: Floats, b: Floats) -> Floats:
    """Sums by code, of which either may lack the last codes."""
    shorter, longer = sorted((a, b), key=lambda sums: sums.shape[1])
    longer[:, : shorter.shape[1]] += shorter
    return longer
