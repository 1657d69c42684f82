"""Firth's estimate, which maximises ℓ + ½ log det H and is always finite.

Firth (1993); for more than two classes, Kosmidis and Firth (2011).
"""

import numpy as np

from ..compute import threads
from ..compute.blocks import Block
from ..compute.jit import Floats
from ..compute.likelihood import log_likelihood
from .ascent import Ascent, Point, inverse_root
from .likelihood import Likelihood
from .newton import Outcome

_MOST_STEPS = 1000


def climb_firth(
    likelihood: Likelihood, theta: Floats, unit: float, strength: float
) -> Outcome:
    """`unit` is a row's mean weight, the scale of the log-likelihood."""
    # H leaves out the penalty's own curvature, which the history supplies.
    ascent = Ascent(
        lambda at, _: penalised(likelihood, at, strength),
        theta,
        approximate=True,
        memory=200,
    )
    best, stalled = np.inf, 0
    for steps in range(_MOST_STEPS):
        decrement = ascent.decrement / unit
        best, stalled = min(best, decrement), (stalled + 1) * (decrement >= best)
        if decrement < 1e-16 or (decrement < 1e-10 and stalled >= 5):
            return Outcome(ascent, steps, True)
        if not ascent.advance(curvature=True):
            return Outcome(ascent, steps, decrement < 1e-8)
    return Outcome(ascent, _MOST_STEPS, False)


def penalised(likelihood: Likelihood, theta: Floats, strength: float) -> Point:
    """ℓ + ½ log det H and its gradient, with H as the curvature.

    `strength` multiplies the penalty. It is the weight of one observation, so that
    the scale of sampling weights changes nothing.
    """
    point = likelihood(theta, True)
    assert point.curvature is not None
    root, inflation = inverse_root(point.curvature)
    if not inflation < 1e15:
        return point._replace(value=-np.inf)
    classes, kept, beta = likelihood.classes, likelihood.kept, likelihood.beta(theta)
    size = int(kept.sum())
    covariance = np.zeros((classes, size, classes, size))
    covariance[1:, :, 1:] = (root @ root.T).reshape(
        classes - 1, size, classes - 1, size
    )

    def summarise(block: Block) -> Floats:
        p = log_likelihood(block, likelihood.shift, beta, probabilities=True)[2]
        z = np.column_stack([np.ones(len(block.y)), block.x - likelihood.shift])[
            :, kept
        ]
        shares = np.zeros_like(p)
        for a, b in likelihood.pairs:
            contrast = (
                covariance[a, :, a] + covariance[b, :, b] - 2 * covariance[a, :, b]
            )
            leverage = p[a] * p[b] * np.einsum("ij,ij->i", z @ contrast, z)
            shares[a] += leverage
            shares[b] += leverage
        # ∂(pₐ p_b)/∂ηₖ = pₐ p_b (δₐₖ + δ_bₖ - 2pₖ)
        return np.asarray(
            ((shares - p * shares.sum(axis=0)) * block.weights())[1:] @ z / 2
        )

    value = point.value - strength * float(np.log(root.diagonal()).sum())
    gradient = (
        point.gradient
        + strength * likelihood.source.reduce(summarise, threads.add).ravel()
    )
    return Point(theta, value, gradient, point.curvature)
