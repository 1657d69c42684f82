"""Intervals for a share and for a mean loss."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..compute.jit import Floats, Ints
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

    def mean(self, values: Floats) -> float:
        return float(self.weight @ values / self.weight.sum())

    def error(self, values: Floats) -> tuple[float, float]:
        """The standard error of the mean, and its degrees of freedom."""
        if self.strata is None:
            centred = values - self.mean(values)
        else:
            sums, totals = (
                np.bincount(self.strata, w) for w in (self.weight * values, self.weight)
            )
            centred = values - sums[self.strata] / totals[self.strata]
        parts = self.weight * centred / self.weight.sum()
        count = float(len(parts))
        if self.groups is not None:
            parts, count = (
                np.bincount(self.groups, parts),
                float(np.unique(self.groups).size),
            )
        elif self.repeats is not None:
            # A weight below one cannot count as less than the one row it is.
            repeats = np.maximum(self.repeats, 1)
            parts, count = parts / np.sqrt(repeats), float(repeats.sum())
        if count < 2:
            return np.nan, np.nan
        return float(np.sqrt(parts @ parts * count / (count - 1))), count - 1

    def estimate(self, values: Floats, level: float = 0.95) -> Estimate:
        mean, (error, df) = self.mean(values), self.error(values)
        half = quantile(level, df) * error
        if not values.any():  # no loss at all is no proof that there will be none
            return Estimate(mean)
        if values.min() >= 0:
            # Losses are skewed to the right, and their mean is nearer normal in logs.
            factor = np.exp(min(half / mean, 700))
            return Estimate(
                mean, mean / factor, min(mean * factor, max(values.max(), mean + half))
            )
        return Estimate(mean, mean - half, mean + half)
