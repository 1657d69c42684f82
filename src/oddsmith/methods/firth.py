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
_RENEWAL = 10  # steps between curvatures


def climb_firth(
    likelihood: Likelihood, theta: Floats, unit: float, strength: float
) -> Outcome:
    """`unit` is a row's mean weight, the scale of the log-likelihood."""
    ascent = Ascent(
        lambda at, curvature: penalised(likelihood, at, strength, curvature),
        theta,
        approximate=True,
        memory=200,
    )
    best, stalled, converged = np.inf, 0, False
    for steps in range(_MOST_STEPS):
        decrement = ascent.decrement / unit
        best, stalled = min(best, decrement), (stalled + 1) * (decrement >= best)
        converged = decrement < 1e-16 or (decrement < 1e-10 and stalled >= 5)
        if converged:
            break
        if not ascent.advance(curvature=steps < 4 or steps % _RENEWAL == 0):
            converged = decrement < 1e-8
            break
    # The errors come from H alone. Its step is not Firth's, so none is left to take.
    last = Ascent(likelihood, ascent.point.theta + ascent.step)
    last.stretch(0.0)
    return Outcome(last, steps, converged)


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
        return np.column_stack([pull.sum(axis=1), pull @ (block.x - shift)])

    def heavier(block: Block) -> Block:
        shares = _shares(block, probabilities(block), shift, whiteners)
        added = strength * shares.sum(axis=0) / 2
        return block._replace(weight=block.weights() * (1 + added))

    value = point.value - strength * float(np.log(root.diagonal()).sum())
    pull = source.reduce(likelihood.shared(summarise, threads.add), threads.add)
    gradient = point.gradient + strength * likelihood.theta(pull)
    if not curvature:
        return Point(theta, value, gradient)
    heavy = Mapped(source, heavier, source.shape[1])
    bound = Likelihood(heavy, likelihood.classes, shift, likelihood.kept)
    return Point(theta, value, gradient, bound(theta, True).curvature)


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
