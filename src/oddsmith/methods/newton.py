"""Maximising a logistic likelihood: when to pay for a Hessian, and when to stop.

A large table is first fitted on a sample, whose Hessian then guides cheap passes
over all the rows. The last pass always has the exact Hessian, which gives the
standard errors and decides convergence. Convergence is judged by how far the
next step would move the scores, so it also proves that the maximum exists.
"""

from typing import NamedTuple

import numpy as np

from ..compute.blocks import Block, Rows, Source
from ..compute.device import beside, namespace
from ..compute.jit import NO_FLOATS, Floats
from ..compute.mixed import Mixed
from ..compute.pieces import Pieces, gathered
from ..compute.products import Products
from .ascent import Ascent, cholesky
from .factor import Factor
from .likelihood import Likelihood
from .linear import Linear
from .separation import Separation, largest_change, perfect, separation

_MOST_STEPS = 400
_MOST_FLAT_STEPS = 40  # an outlier of 1e13 makes a flat stretch of about 20
_GOLDEN = (5**0.5 - 1) / 2


class Outcome(NamedTuple):
    ascent: Ascent
    steps: int
    converged: bool
    separated: Separation | None = None
    tail: Floats | None = None  # a long step that gained nothing, if one was met


class Guess(NamedTuple):
    """Where to start, and if known, about what Hessian and reach to expect."""

    theta: Floats
    upper: Floats | None = None  # the Hessian's Cholesky factor
    reach: Floats = NO_FLOATS
    null: bool = False  # whether θ has no slopes


def stratified_sample(source: Source, rows: Floats) -> Pieces[Rows] | None:
    """Rows spread through the source, weighted to stand for it; None if it is small.

    Rare classes are sampled more densely, since they hold most of the information.
    The sample is one piece, which stays on a worker if the source is on a cluster.
    """
    total, columns = source.shape
    # The sample is held in memory, which the rows of a source in pieces may not fit.
    share = min(total // 25, 400_000 if isinstance(source, Rows) else 50_000)
    size = max(share, 15 * (columns + 1) * max(len(rows) - 1, 2), 1000)
    if total < 4 * size:
        return None
    rate = np.minimum(1, np.maximum(size / total, 0.5 * size / (len(rows) * rows)))

    def choose(block: Block) -> Block:
        # Multiples of the golden ratio fall evenly, and in step with no period.
        draw = namespace(block.y).arange(len(block.y)) * _GOLDEN
        rates = beside(rate, block.y)
        block = block.take(np.flatnonzero(draw - np.floor(draw) < rates[block.y]))
        return block._replace(weight=block.weights() / rates[block.y])

    rounding = source.rounding
    return gathered(source.compact, choose).map(lambda block: Rows(*block, rounding))


def warm_start(
    full: Likelihood, sample: Rows, theta: Floats, shares: Floats, products: Products
) -> Guess:
    """Fit the sample roughly. The `products` are its own, or those of all rows."""
    reach = full.by_coefficient(products.reach)
    row = float(sample.weight.mean())
    # A prior worth a fraction of one row keeps the fit finite where a rare level
    # is separated in the sample, or absent from it.
    penalty = np.diag(0.02 * row * reach**2)
    if full.penalty is not None:
        penalty += full.penalty
    own = Likelihood(sample, full.classes, full.shift, full.kept, penalty)
    upper = (
        None if sample.offset.size else from_null(own, theta, shares, products).upper
    )
    ascent = Ascent(own, theta, upper)
    for _ in range(30):
        if ascent.decrement < row * theta.size / 2 or not ascent.advance(
            curvature=True
        ):
            break
    return Guess(ascent.point.theta + ascent.step, ascent.upper, reach)


def from_null(
    full: Likelihood,
    theta: Floats,
    shares: Floats,
    whole: Products,
    factor: Factor | None = None,
) -> Guess:
    """Where every row has the same probabilities, X'X gives the Hessian for free."""
    full.reach, p = full.by_coefficient(whole.reach), shares[1:]
    between = p * (np.eye(len(p)) - p[:, None])

    def kronecker(a: Floats, b: Floats) -> Floats:
        own: Floats = full.on_kept(b[None])[0]
        return (a[:, None, :, None] * own[:, None]).reshape(theta.size, theta.size)

    if factor and factor.fast and full.penalty is None:
        lower = kronecker(cholesky(between)[0].T, factor.upper.T)
        return Guess(theta, lower.T, null=True)
    curvature = kronecker(between, whole.grams()[0])
    if full.penalty is not None:
        curvature += full.penalty
    return Guess(theta, cholesky(curvature)[0], null=True)


def resume(full: Likelihood, start: Linear, reach: Floats) -> Guess:
    """Start from a fit to similar rows, about the same shift."""
    theta = full.theta(start.beta)
    if start.root.shape[2] != theta.size:
        return Guess(theta)
    inverse = np.linalg.inv(start.root[:, full.kept].reshape(theta.size, -1))
    return Guess(theta, cholesky(inverse.T @ inverse)[0], full.by_coefficient(reach))


@np.errstate(over="ignore", invalid="ignore")  # the caller names the cell at fault
def maximise(likelihood: Likelihood, guess: Guess, unit: float) -> Outcome:
    """`unit` is a row's mean weight, the scale of the log-likelihood."""
    patience = _patience(likelihood)
    # The errors are those of the last point, so this bounds their relative error.
    tolerance = 3e-7 if patience else 2e-9
    ascent = Ascent(likelihood, guess.theta, guess.upper)
    if guess.null:
        # The first step is then least squares' estimate, which is LDA's times 1 - R².
        explained = ascent.decrement / (
            unit * likelihood.source.shape[0] * (likelihood.classes - 1)
        )
        ascent.stretch(1 / (1 - min(explained, 0.6)))
    waited, last_size, last_decrement, flat = 0, 0.0, np.inf, list[Floats]()
    for steps in range(_MOST_STEPS):
        reach = likelihood.reach if likelihood.reach.size else guess.reach
        moves = ascent.step * reach
        size = float(moves.dot(moves)) ** 0.5
        if not size + ascent.decrement < np.inf:
            break
        lossless = likelihood.penalty is None and -ascent.point.value < unit / 2
        if lossless and (found := perfect(likelihood, ascent.point.theta)):
            return Outcome(ascent, steps, False, found)
        if ascent.point.curvature is not None:
            if waited > patience:  # the old Hessian was no guide, so renew it sooner
                patience //= 4
            waited = 0
            if size <= tolerance:
                return Outcome(ascent, steps, True)
            if ascent.decrement < 1e-4 * unit:
                stalled = last_decrement / 4 < ascent.decrement < 1e-10 * unit
                if outcome := _judge(likelihood, ascent, steps, stalled):
                    return outcome
                if size > 0.1:  # a flat tail, where only Newton's steps are safe
                    waited = patience
                    flat += [ascent.step] * (ascent.decrement < 1e-6 * unit)
            if len(flat) > _MOST_FLAT_STEPS:
                break
            last_decrement = ascent.decrement
        nearly = size * size <= last_size * tolerance / 3
        waited, last_size = waited + 1, size
        if not ascent.advance(curvature=nearly or waited > patience):
            if ascent.point.curvature is not None:
                break
            ascent = Ascent(likelihood, ascent.point.theta)
    endless = flat and ascent.decrement < 1e-6 * unit
    return Outcome(ascent, steps, False, tail=flat[0] if endless else None)


def _judge(
    likelihood: Likelihood, ascent: Ascent, steps: int, stalled: bool
) -> Outcome | None:
    """The likelihood is all but flat here. Is that a summit, or a separated tail?"""
    theta, step = ascent.point.theta, ascent.step
    if likelihood.penalty is None and np.abs(step) @ likelihood.reach > 0.25:
        if found := separation(likelihood, theta) or separation(likelihood, step):
            return Outcome(ascent, steps, False, found)
        stalled = stalled and largest_change(likelihood, theta, step) < 0.25
    elif stalled and likelihood.penalty is not None:
        # A slight penalty puts the summit far along a tail, where steps gain little.
        stalled = largest_change(likelihood, theta, step) < 1e-3
    return Outcome(ascent, steps, True) if stalled else None


def _patience(likelihood: Likelihood) -> int:
    """How many gradients to spend between Hessians: about three Hessians' worth."""
    source = likelihood.source
    rows, columns = source.shape
    if likelihood.work < 3e6:  # Python's overhead outweighs the Hessian
        return 0
    if isinstance(source, Rows) and isinstance(source.x, Mixed):
        cells, others = source.x.cells_per_row, likelihood.classes - 1
        factoring = (others * columns) ** 3 / (100 * rows)
        hessian = cells**2 / 2 * len(likelihood.pairs) + factoring
        return min(30, int(3 * hessian / (2 * cells * others + 10)))
    return min(30, 6 + columns * len(likelihood.pairs) // (6 + likelihood.classes))
