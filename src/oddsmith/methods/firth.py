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
from . import moments
from .ascent import Ascent, Point, cholesky, inverse_root
from .likelihood import Likelihood, in_doubt
from .newton import Outcome

_MOST_STEPS = 1000
_MOST_HALVINGS = 40
_GENTLE = 10  # squared standard errors from a peak, for each coefficient
_FAR = 7  # standard deviations, which no normal column reaches
_CHEAP = 2e6  # products in a Hessian
_NEGLIGIBLE = 1e-60  # a probability at which a row has no leverage left
_LEAP = 5.0  # in log odds
_CACHED_CELLS = 1 << 15  # a shifted copy of so many never leaves the cache
_RENEWAL = 10  # steps between curvatures


def climb_firth(
    likelihood: Likelihood, null: Floats, plain: Floats, unit: float, strength: float
) -> Outcome:
    """`null` has no slopes, and `plain` is where the climb without a penalty ended.

    `unit` is a row's mean weight, the scale of the log-likelihood.

    Far rows and rare levels make several peaks, and the climb from `null` can stop at
    a very low one. So a second starts on the way to `plain`, and the higher peak wins.
    A large table is spared that one if it starts on a steep slope, where it has
    stranded a rare level, and else the first if no row is far.
    """
    ray, height = _highest_between(likelihood, null, plain, strength)
    large, gentle, known = likelihood.work > _CHEAP, True, None
    if large:
        there = Ascent(lambda at, both: penalised(likelihood, at, strength, both), ray)
        gentle, known = there.decrement < _GENTLE * unit * ray.size, there.point
    if large and gentle and not _has_far_rows(likelihood):
        top, steps, converged = summit(likelihood, ray, unit, strength, known=known)
        second = None if converged else null
    else:
        top, steps, converged = summit(likelihood, null, unit, strength)
        second = ray if gentle or height > top.value or not converged else None
    if second is not None:
        other = summit(likelihood, second, unit, strength, known=known)
        if other[2] and not (converged and top.value > other[0].value - 1e-9 * unit):
            top, steps, converged = other
    # The errors come from H alone. Its step is not Firth's, so none is left to take.
    last = Ascent(likelihood, top.theta)
    last.stretch(0.0)
    return Outcome(last, steps, converged)


def _has_far_rows(likelihood: Likelihood) -> bool:
    products = moments.summarise(
        likelihood.source, likelihood.shift, reach=True
    ).products
    squares = products.grams()[0].diagonal()
    return bool((products.reach**2 > _FAR**2 * squares[1:] / squares[0]).any())


def _highest_between(
    likelihood: Likelihood, null: Floats, plain: Floats, strength: float
) -> tuple[Floats, float]:
    """Halve the way from `null` to `plain`, until that has twice failed to gain."""
    best, height, falls = null, -np.inf, 0
    for halvings in range(_MOST_HALVINGS):
        theta = null + (plain - null) / 2**halvings
        if (value := _height(likelihood, theta, strength)[0].value) > height:
            best, height, falls = theta, value, 0
        elif (falls := falls + (height > -np.inf)) == 2:
            break
    return best, height


def summit(
    likelihood: Likelihood,
    start: Floats,
    unit: float,
    strength: float,
    free: Floats | None = None,
    known: Point | None = None,
) -> tuple[Point, int, bool]:
    """The peak above `start`, the steps taken, and whether they reached it.

    With `free`, θ moves only along its columns. A `known` point, with its curvature,
    is not evaluated again.
    """

    def moved(by: Floats) -> Floats:
        return by if free is None else free @ by

    def objective(by: Floats, curvature: bool) -> Point:
        theta = start + moved(by)
        if known and np.array_equal(theta, known.theta):
            point = known
        else:
            point = penalised(likelihood, theta, strength, curvature)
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
        ascent.stretch(min(1, room / np.abs(moved(ascent.step) * reach).max()))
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
    point, root = _height(likelihood, theta, strength)
    if not (theta.size and point.value > -np.inf):
        return point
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

    pull = source.reduce(likelihood.shared(summarise, threads.add), threads.add)
    gradient = point.gradient + strength * likelihood.theta(pull)
    if not curvature:
        return point._replace(gradient=gradient, curvature=None)
    heavy = Mapped(source, heavier, source.shape[1])
    bound = Likelihood(heavy, likelihood.classes, shift, likelihood.kept)
    return point._replace(gradient=gradient, curvature=bound(theta, True).curvature)


def _height(
    likelihood: Likelihood, theta: Floats, strength: float
) -> tuple[Point, Floats]:
    """The likelihood's point with the penalised value, and the root of H's inverse."""
    point = likelihood(theta, True)
    assert point.curvature is not None
    root, inflation = inverse_root(point.curvature)
    if not inflation < 1e15:
        return point._replace(value=-np.inf), root
    value = point.value - strength * float(np.log(root.diagonal()).sum())
    noise = strength * theta.size * min(1e-15 * inflation, 1e-4)  # of the determinant
    return point._replace(value=value, noise=noise), root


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
