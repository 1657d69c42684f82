"""Firth's estimate, which maximises ℓ + ½ log det H and is always finite.

Firth (1993); for more than two classes, Kosmidis and Firth (2011).
"""

import numpy as np
from scipy.linalg import lapack

from ..compute import threads
from ..compute.blocks import Block, Mapped
from ..compute.jit import Floats
from ..compute.likelihood import log_likelihood
from ..compute.scores import squared_lengths
from .ascent import Ascent, Point, cholesky, inverse_root
from .likelihood import Likelihood, in_doubt
from .newton import Outcome

_MOST_STEPS = 1000
_NEGLIGIBLE = 1e-60  # a probability at which a row has no leverage left
_LEAP = 5.0  # in log odds
_CACHED_CELLS = 1 << 15  # a shifted copy of so many never leaves the cache
_RENEWAL = 10  # steps between curvatures


def climb_firth(
    likelihood: Likelihood, theta: Floats, unit: float, strength: float
) -> Outcome:
    """`unit` is a row's mean weight, the scale of the log-likelihood."""
    top, steps, converged = summit(likelihood, theta, unit, strength)
    # The errors come from H alone. Its step is not Firth's, so none is left to take.
    last = Ascent(likelihood, top.theta)
    last.stretch(0.0)
    return Outcome(last, steps, converged)


def summit(
    likelihood: Likelihood,
    start: Floats,
    unit: float,
    strength: float,
    free: Floats | None = None,
) -> tuple[Point, int, bool]:
    """The peak above `start`, the steps taken, and whether they reached it.

    With `free`, θ moves only along its columns.
    """

    def moved(by: Floats) -> Floats:
        return by if free is None else free @ by

    def objective(by: Floats, curvature: bool) -> Point:
        point = penalised(likelihood, start + moved(by), strength, curvature)
        if free is None:
            return point._replace(theta=by)
        bound = None if point.curvature is None else free.T @ point.curvature @ free
        return Point(by, point.value, point.gradient @ free, bound, point.noise)

    origin = np.zeros(start.size if free is None else free.shape[1])
    ascent = Ascent(objective, origin, approximate=True, memory=200)
    best, stalled, converged = np.inf, 0, False
    for steps in range(_MOST_STEPS if np.isfinite(ascent.point.value) else 1):
        decrement = ascent.decrement / unit
        best, stalled = min(best, decrement), (stalled + 1) * (decrement >= best)
        converged = decrement < 1e-16 or (decrement < 1e-10 and stalled >= 5)
        if converged:
            break
        # A long leap can gain overall and yet strand a rare level where its rows have
        # no information left, so no term of a score may grow by much more than half.
        theta, reach = start + moved(ascent.point.theta), likelihood.reach
        room = max(_LEAP, np.abs(theta * reach).max() / 2)
        # Large scores lie on exponential tails, where a parabola's top falls short.
        wanted = 2 if room > _LEAP and decrement > theta.size else 1
        ascent.stretch(min(wanted, room / np.abs(moved(ascent.step) * reach).max()))
        if not ascent.advance(curvature=steps < 4 or steps % _RENEWAL == 0):
            converged = decrement < 1e-8
            break
    end = start + moved(ascent.point.theta + ascent.step * converged)
    reached = converged and bool(np.isfinite(ascent.point.value))
    return ascent.point._replace(theta=end), steps, reached


def penalised(
    likelihood: Likelihood, theta: Floats, strength: float, curvature: bool
) -> Point:
    """ℓ + ½ log det H and its gradient, and if asked for, a bound on its curvature.

    `strength` multiplies the penalty. It is the weight of one observation, so that
    the scale of sampling weights changes nothing.

    The bound is H with each row's leverage added to its weight. H itself is next to
    nothing along a separating direction, where its steps would overshoot by far.
    """
    point = likelihood(theta, True)
    assert point.curvature is not None
    root, inflation = inverse_root(point.curvature)
    if not theta.size:
        return point
    if not inflation < 1e15:
        return point._replace(value=-np.inf)
    source, shift = likelihood.source, likelihood.shift
    beta, whiteners = likelihood.beta(theta), _contrast_whiteners(likelihood, root)

    def probabilities(block: Block) -> Floats:
        return log_likelihood(block, shift, beta, probabilities=True)[2]

    def summarise(block: Block) -> Floats:
        block, p = in_doubt(block, probabilities(block), _NEGLIGIBLE)
        shares = _shares(block, p, shift, whiteners)
        # ∂(pₐ p_b)/∂ηₖ = pₐ p_b (δₐₖ + δ_bₖ - 2pₖ)
        pull = ((shares - p * shares.sum(axis=0)) * block.weights())[1:] / 2
        parts = threads.spans(len(block.y), 1 + _CACHED_CELLS // (1 + shift.size))
        slopes = sum(pull[:, rows] @ (block.x[rows] - shift) for rows in parts)
        return np.column_stack([pull.sum(axis=1), slopes])

    def heavier(block: Block) -> Block:
        block, p = in_doubt(block, probabilities(block), _NEGLIGIBLE)
        added = strength * _shares(block, p, shift, whiteners).sum(axis=0) / 2
        return block._replace(weight=block.weights() * (1 + added))

    value = point.value - strength * float(np.log(root.diagonal()).sum())
    pull = source.reduce(likelihood.shared(summarise, threads.add), threads.add)
    gradient = point.gradient + strength * likelihood.theta(pull)
    noise = strength * theta.size * min(1e-15 * inflation, 1e-4)  # of the determinant
    if not curvature:
        return Point(theta, value, gradient, noise=noise)
    heavy = Mapped(source, heavier, source.shape[1])
    bound = Likelihood(heavy, likelihood.classes, shift, likelihood.kept)
    return Point(theta, value, gradient, bound(theta, True).curvature, noise)


def _shares(block: Block, p: Floats, shift: Floats, whiteners: list[Floats]) -> Floats:
    """For each class and row, the sum of pₐ p_b Var(ηₐ - η_b) over its pairs."""
    shares = np.zeros_like(p)
    for a, own in enumerate(whiteners):
        leverage = squared_lengths(block.x, shift, own) * p[a] * p[a + 1 :]
        shares[a] += leverage.sum(axis=0)
        shares[a + 1 :] += leverage
    return shares


def _contrast_whiteners(likelihood: Likelihood, root: Floats) -> list[Floats]:
    """For each class a, and each b after it, the A with ‖A z‖² = Var(ηₐ - η_b)."""
    classes, kept = likelihood.classes, np.flatnonzero(likelihood.kept)
    covariance = np.zeros((classes, kept.size, classes, kept.size))
    upper = lapack.dlauum(root)[0]  # the upper triangle of root root'
    covariance[1:, :, 1:] = upper.reshape(covariance[1:, :, 1:].shape)
    width = likelihood.kept.size
    whiteners = [
        np.zeros((classes - 1 - a, width + -width % 4, width))
        for a in range(classes - 1)
    ]
    # Factored in reverse, so that each row of A ends at its own column. That reads
    # only the contrast's upper triangle.
    cells = np.ix_(kept[::-1], kept[::-1])
    for a, b in likelihood.pairs:
        shared = covariance[a, :, b]
        contrast = covariance[a, :, a] + covariance[b, :, b] - shared - shared.T
        whiteners[a][b - a - 1][cells] = cholesky(contrast[::-1, ::-1])[0]
    return whiteners
