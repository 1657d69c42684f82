"""The closed forms of the curse of dimensionality. `checks` simulates each.

They work in logarithms, so they hold at any number of rows or dimensions.
"""

import math
from typing import NamedTuple

from ..errors import InputError
from ..methods import options
from ..methods.locality import covariance_parameters

_LARGEST_DOUBLE = 308  # its base-10 logarithm, rounded down


class ParameterCounts(NamedTuple):
    """The free entries of the covariances. Both methods add K means of p entries."""

    lda: int
    qda: int


def neighbourhood_edge(share: float, dimensions: int) -> float:
    """r^(1/p): the edge of the cube that holds a share r of the uniform unit cube."""
    log = math.log(options.share("share", share))
    return math.exp(log * (1 / options.whole("dimensions", dimensions)))


def median_nearest_distance(rows: int, dimensions: int) -> float:
    """(1 - 2^(-1/N))^(1/p): from the unit ball's centre to the nearest of N points."""
    rows = options.whole("rows", rows)
    if rows < 2**53:  # 1 - 2^(-1/N), as written, would cancel
        log = math.log(-math.expm1(-math.log(2) / rows))
    else:
        log = math.log(math.log(2)) - math.log(rows)
    return math.exp(log * (1 / options.whole("dimensions", dimensions)))


def log10_rows_for_density(rows: int, dimensions: int) -> float:
    """p log₁₀ N, the logarithm of `rows_for_density`."""
    log = math.log10(options.whole("rows", rows))
    dimensions = options.whole("dimensions", dimensions)
    return log * dimensions if dimensions < 10**300 else log and math.inf


def rows_for_density(rows: int, dimensions: int) -> float:
    """N^p rows are as dense in p dimensions as N are in one. Infinite past 1e308."""
    if log10_rows_for_density(rows, dimensions) > _LARGEST_DOUBLE:
        return math.inf
    return float(int(rows) ** int(dimensions))


def least_squares_error(
    rows: int, dimensions: int, noise: float = 1.0, *, exact: bool = True
) -> float:
    """The expected squared error of least squares without an intercept, if it is right.

    For Gaussian inputs it is exactly σ²(1 + p/(N - p - 1)), and infinite unless
    N > p + 1. Without `exact`, it is the large-sample σ²(1 + p/N). `noise` is σ.
    """
    n, p = options.whole("rows", rows), options.whole("dimensions", dimensions)
    sigma = options.non_negative("noise", noise)
    if n < p:
        raise InputError(
            f"Least squares has no unique fit to {n:,} rows in {p:,} dimensions. Give "
            "at least as many rows as dimensions."
        )
    divisor = n - p - 1 if options.flag("exact", exact) else n
    if divisor <= 0:
        return math.inf if sigma else 0.0
    return sigma * sigma * (1 + p / divisor)


def parameter_counts(dimensions: int, classes: int = 2) -> ParameterCounts:
    """p(p + 1)/2 for LDA's one covariance, and K times that for QDA's."""
    p, k = options.whole("dimensions", dimensions), options.whole("classes", classes, 2)
    return ParameterCounts(covariance_parameters(p), covariance_parameters(p, k))
