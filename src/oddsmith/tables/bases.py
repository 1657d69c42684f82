"""Polynomial and spline bases. `learn_*` finds a state that `apply_*` then uses.

They follow R's poly, bs and ns, so that the coefficients agree and not only the fit.
"""

import numpy as np

from ..compute.jit import Floats


def learn_polynomial(x: Floats, degree: int) -> tuple[Floats, Floats]:
    """The three-term recurrence of the polynomials that are orthonormal over x."""
    centres, norms = np.zeros(degree), np.full(degree + 1, len(x) ** 0.5)
    mean = x.mean()
    before, current = np.zeros(len(x)), np.full(len(x), 1 / norms[0])
    for d in range(degree):
        centres[d] = mean + (x - mean) @ current**2
        following = (x - centres[d]) * current - norms[d] * before
        norms[d + 1] = np.sqrt(following @ following)
        before, current = current, following / norms[d + 1]
    return centres, norms


def apply_polynomial(x: Floats, centres: Floats, norms: Floats) -> Floats:
    """(n, degree)."""
    basis = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for d, centre in enumerate(centres):
        basis.append(((x - centre) * basis[-1] - norms[d] * basis[-2]) / norms[d + 1])
    return np.array(basis[2:]).T


def inner_knots(x: Floats, count: int) -> Floats:
    """At evenly spaced quantiles."""
    return np.quantile(x, np.linspace(0, 1, count + 2)[1:-1])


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
