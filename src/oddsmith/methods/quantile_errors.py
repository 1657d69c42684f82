"""The errors of a quantile regression: Powell's (1991) kernel sandwich.

The covariance is τ (1 - τ) H⁻¹ (Σ w z z') H⁻¹, for H = Σ w f z z' and f a row's
density at its quantile. A normal kernel of the row's residual stands for f, so the
spread may vary from row to row. The kernel has the variance of a flat window over
Hall and Sheather's share of the residuals.

The textbook's form needs help, because the plane passes through some rows by
construction. Where few others are near, as at a rare level, in a tail or in a group
with a wide spread, those rows would pass for a high density and make the errors far
too small. So the window widens with a row's leverage and with the spread of rows
like it, and f shrinks where the window is nearly empty.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri

from ..compute import threads
from ..compute.blocks import Block, Source
from ..compute.jit import Floats
from .interior import Goal, lengths, weighted_gram
from .simplex import ON_PLANE


def sandwich(
    white: Source, left: Block, plane: Floats, goal: Goal
) -> tuple[Floats, tuple[str, ...]]:
    """A root of the plane's covariance, and reasons to doubt it.

    `white` has Σ w z z' = n I, and `left` has every row's residual as its y.
    """
    weight, rank = left.weights(), plane.size
    n, rounding = float(weight.sum()), ON_PLANE * goal.size(plane)
    on_plane = np.abs(left.y) <= rounding
    if not rank:
        return np.zeros((0, 0)), ()
    if n <= rank:
        return np.zeros((rank, 0)), (
            "There are no more rows than coefficients, so no errors can be estimated."
            + " Weights count as repeated rows." * bool(left.weight.size),
        )
    if on_plane.all():
        return np.zeros((rank, rank)), (
            "The fit is perfect up to rounding, so its errors and tests mean little.",
        )
    # The rows that fix the plane would fill the window without widening it.
    share = _hall_sheather(n, goal.quantile) + rank / (2 * n)
    width = _window(left, share, rounding) / 12**0.5
    inside = float(weight @ _bell(left.y, width))
    # The first pass takes the spread to be even, and shows the second where it is not.
    inverse = np.zeros((rank, rank))
    for _ in range(2):
        part = partial(_curvature, plane, width, inside, inverse)
        inverse = np.asarray(np.linalg.inv(white.reduce(part, threads.add)), np.float64)
    root = inverse * (goal.quantile * (1 - goal.quantile) * n) ** 0.5
    return root, _doubts(n, float(weight[on_plane].sum()), share, rank, goal)


def quantiles_of(rows: Block, shares: list[float]) -> Floats:
    """Of y, with the weights as repeated rows."""
    weights = rows.weight if rows.weight.size else None
    within = np.clip(shares, 0, 1)
    return np.asarray(
        np.quantile(rows.y, within, weights=weights, method="inverted_cdf")
    )


def _hall_sheather(n: float, quantile: float) -> float:
    """The share of rows, on each side, from which to estimate a quantile's density.

    It is best for the coverage of a 95% interval (Hall and Sheather, 1988).
    """
    z = ndtri(quantile)
    shape = 1.5 * np.exp(-z * z) / (2 * np.pi) / (2 * z * z + 1)
    return float((ndtri(0.975) ** 2 * shape / n) ** (1 / 3))


def _window(left: Block, share: float, rounding: float) -> float:
    """The width of the residuals that lie within `share` of the rows from the plane."""
    weight = left.weights()
    below, through = (weight @ (left.y < edge) for edge in (-rounding, rounding))
    centre = (below + through) / 2 / weight.sum()
    while True:
        low, high = quantiles_of(left, [centre - share, centre + share])
        if high - low > 2 * rounding or share >= 1:
            return float(max(high - low, rounding))
        share *= 2  # ties fill it


def _bell(residual: Floats, width: float | Floats) -> Floats:
    # Underflow is slow, and such rows count for nothing anyway.
    return np.asarray(np.exp(-0.5 * np.clip(residual / width, -20, 20) ** 2))


def _curvature(
    plane: Floats, width: float, inside: float, inverse: Floats, block: Block
) -> Floats:
    """The block's part of H.

    `inside` is the weight of all the rows in the window, and `inverse` a guess at H⁻¹.
    """
    z, area = block.x, width * (2 * np.pi) ** 0.5
    # One row in ‖z‖² informs the fit at z, and the bandwidth goes as n^(-1/3).
    rarity = lengths(z) ** 2
    stretch = np.cbrt(np.maximum(rarity / plane.size, 1))
    # The density over all the rows, divided by that of rows like this one.
    spread = inside / area * np.einsum("ji,ij->i", inverse @ z.T, z) / rarity
    wider = stretch * np.maximum(spread, 1)
    density = _bell(block.y - z @ plane, width * wider) / (area * wider)
    # Of the rows in the window, about half a row is there by construction: the
    # allowance at which simulated intervals cover best.
    density /= 1 + 0.5 * rarity / (inside * stretch)
    return weighted_gram(z, block.weights() * density)


def _doubts(
    n: float, on_plane: float, share: float, rank: int, goal: Goal
) -> tuple[str, ...]:
    if on_plane > rank + share * n:
        return (
            f"{on_plane / n:.1%} of the rows lie exactly on the fit. The errors assume "
            "a continuous target, so with this many ties they are only a rough guide.",
        )
    if n * goal.tail < 2 * rank:
        return (
            f"The rows expected beyond the {goal.quantile:g} quantile number "
            f"{n * goal.tail:.3g}, too few for the errors to be trusted. Use more "
            "rows, or fewer columns.",
        )
    return ()
