"""Polynomial and spline bases. `learn_*` finds a state that `apply_*` then uses.

They follow R's poly, bs and ns, so that the coefficients agree and not only the fit.
"""

import numpy as np

from ..compute import threads
from ..compute.jit import Floats
from ..compute.ordered import Ordered
from ..compute.pieces import Pieces, Resident, summed

Weighted = Pieces[tuple[Floats, Floats]]  # values, and how many rows each stands for
_IN_CACHE = 1 << 13  # rows; each pass of `poly` runs the recurrence again


def learn_polynomial(
    values: Weighted, total: float, mean: float, degree: int
) -> tuple[Floats, Floats]:
    """The three-term recurrence of the polynomials that are orthonormal over x."""
    centres, norms = np.empty(0), np.array([total**0.5])

    def next_one(piece: tuple[Floats, Floats]) -> Floats:
        """Its sum of squares before it is normalised, and the same times x."""
        sums, so_far = np.zeros(2), np.append(norms, 1)
        for span in threads.spans(len(piece[0]), _IN_CACHE):
            x, weight = piece[0][span], piece[1][span]
            squares = weight * _polynomials(x, centres, so_far)[-1] ** 2
            sums += squares.sum(), (x - mean) @ squares
        return sums

    centre = mean
    for _ in range(degree):
        centres = np.append(centres, centre)
        square, moment = summed(values, next_one)
        norms, centre = np.append(norms, square**0.5), mean + moment / square
    return centres, norms


def apply_polynomial(x: Floats, centres: Floats, norms: Floats) -> Floats:
    """(n, degree)."""
    return np.array(_polynomials(x, centres, norms)).T


def _polynomials(x: Floats, centres: Floats, norms: Floats) -> list[Floats]:
    basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for d, centre in enumerate(centres):
        following = x - centre
        following *= basis[-1]
        following -= norms[d] * basis[-2]
        following /= norms[d + 1]
        basis.append(following)
    return basis[2:]


def inner_knots(values: Weighted, count: int) -> Floats:
    """At evenly spaced quantiles, which interpolate as R's do by default."""
    if not count:
        return np.empty(0)
    shares = np.linspace(0, 1, count + 2)[1:-1]
    if isinstance(values, Resident) and all((w == 1).all() for _, w in values):
        # Selecting is several times faster than sorting.
        whole = np.concatenate([x for x, _ in values])
        return np.asarray(np.quantile(whole, shares))
    ordered = Ordered(values.map(lambda piece: (piece[0], piece[1:])))
    place = shares * (ordered.totals[0] - 1)
    rank, part = np.divmod(place, 1)
    low, high = ordered.reaching(np.r_[rank, rank + 1], "right").reshape(2, -1)
    return np.asarray(low + part * (high - low))


def apply_b_spline(x: Floats, knots: Floats, degree: int) -> Floats:
    """B-splines less the first. `knots` includes both ends; the end pieces continue."""
    return _b_splines(x, knots, degree)[:, 1:]


def apply_natural_spline(x: Floats, knots: Floats) -> Floats:
    """Cubic splines that are straight beyond the first and last of the `knots`."""
    ends = knots[[0, -1]]
    inside = np.clip(x, *ends)
    slope = _b_splines(ends, knots, 3, derivative=1)[(x > ends[1]).astype(int)]
    basis = _b_splines(inside, knots, 3) + (x - inside)[:, None] * slope
    bends = _b_splines(ends, knots, 3, derivative=2)[:, 1:]
    straight = np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
    return np.asarray(np.einsum("ij,jk->ik", basis[:, 1:], straight))


def _b_splines(x: Floats, knots: Floats, degree: int, derivative: int = 0) -> Floats:
    from scipy.interpolate import BSpline  # slow to import, and seldom needed

    padded = np.pad(knots, degree, mode="edge")
    return np.asarray(
        BSpline(padded, np.eye(len(padded) - degree - 1), degree)(x, derivative)
    )
