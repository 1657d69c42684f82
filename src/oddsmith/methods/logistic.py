"""Logistic regression for two classes or more, by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..compute.blocks import Block, Mapped, Matrix, Rows, Source, with_columns
from ..compute.jit import Floats
from ..compute.likelihood import log_likelihood
from ..compute.pieces import Pieces
from ..errors import InputError, counted, listed
from .base import LARGEST, Names, class_weights, refuse_non_finite
from .coordinates import Coordinates
from .factor import (
    Factor,
    aliased_notes,
    eligible_columns,
    factor_exactly,
    factor_quickly,
    factorise,
)
from .firth import climb_firth
from .likelihood import Likelihood
from .linear import Linear
from .moments import Moments, checked_grams, rough_centre, summarise
from .newton import (
    Guess,
    Outcome,
    from_null,
    maximise,
    resume,
    stratified_sample,
    warm_start,
)
from .row_space import row_space
from .separation import Separation, apparent, simplest

MOST_COEFFICIENTS = 10_000  # their Hessian takes 800 MB


@dataclass(frozen=True, slots=True, eq=False)
class LogisticFit:
    linear: Linear  # a row for each class but the first, against the first
    counts: Floats  # (K,): each class's weight
    n: float  # the total weight if the weights are frequencies, and else the rows
    frequency: bool
    log_likelihood: float
    null_log_likelihood: float
    steps: int
    firth: bool
    separation: str  # "complete", "quasi-complete", or "" if none was found
    ridge: float
    notes: tuple[str, ...]

    @property
    def prior(self) -> Floats:
        return self.counts / float(self.counts.sum())

    @property
    def penalised_log_likelihood(self) -> float:
        """What Firth's estimate maximises: ℓ + ½ log det H."""
        root = self.linear.root[:, self.linear.kept]
        return self.log_likelihood - float(self.counts.sum()) / self.n * float(
            np.linalg.slogdet(root.reshape(-1, root.shape[2]))[1]
        )

    def log_scores(self, x: Matrix) -> Floats:
        return self.linear.scores(x, baseline=True)


def fit_logistic(
    source: Source,
    names: Names,
    *,
    intercept: bool = True,
    ridge: float = 0.0,
    firth: bool = False,
    frequency: bool = True,
    start: Linear | None = None,
) -> LogisticFit:
    """Separated data get Firth's estimate, and a note.

    `ridge` subtracts ridge ‖slopes‖² / 2 from the log-likelihood. Weights multiply
    the log-likelihood; without `frequency`, a row still counts as one observation.
    `start`, a fit to similar rows, saves steps and does not change the answer.
    """
    classes, columns = len(names.classes), source.shape[1]
    few = (classes - 1) * (1 + source.shape[0]) <= MOST_COEFFICIENTS
    if (
        ridge
        and few
        and not firth
        and (
            fewer := row_space(
                source, names, ridge, intercept=intercept, exacting=False
            )
        )
    ):
        fit = fit_logistic(
            fewer.rows,
            fewer.names,
            intercept=intercept,
            ridge=ridge,
            frequency=frequency,
        )
        return replace(fit, linear=fewer.widened(fit.linear))
    _check_options(classes, columns, ridge, firth)
    rows, counts = class_weights(source, classes)
    unit = float(counts.sum() / rows.sum())
    sample = stratified_sample(source, rows)
    space, moments, factor = _coordinates(source, sample, names, intercept, ridge)
    notes = aliased_notes(factor, names) if factor else ()
    null = np.zeros((classes - 1, 1 + columns))
    null[:, 0] = np.log(counts[1:] / counts[0]) * intercept
    if (offsets := source.compact.peek(15).offset).size:
        null[:, 0] -= np.median(offsets) * intercept

    full, theta = space.likelihood, space.theta(null, space.shift)
    shares = counts / counts.sum() if intercept else np.full(classes, 1 / classes)
    guess, products = Guess(theta, null=True), moments.products
    if start and not space.whitening and np.array_equal(start.kept, space.kept):
        guess = resume(full, start.about(space.shift), products.reach)
    elif sample is not None and not space.whitening:
        guess = sample.map(
            lambda own: warm_start(full, own, theta, shares, products)
        ).first()
    elif not (space.whitening or offsets.size):
        guess = from_null(full, theta, shares, products, factor)
    outcome = maximise(full, guess, unit)
    if not np.abs(outcome.ascent.point.gradient).max(initial=0) < LARGEST:
        refuse_non_finite(source, names)
    if not (ridge or outcome.separated or _root(outcome, 1e9) is not None):
        better, again = _again_whitened(source, space, outcome, unit)
        if outcome.tail is None or again.separated or _root(again, 1e13) is not None:
            space, outcome = better, again
        else:
            outcome = outcome._replace(separated=apparent(full, outcome.tail))
    # Whoever asked for Firth's estimate needs no warning that they are getting it.
    if separated := None if firth else outcome.separated:
        notes += (_separation_note(space, separated, products.reach, names),)
    if firth := firth or separated is not None:
        outcome = climb_firth(
            space.likelihood,
            space.theta(null, space.shift),
            outcome.ascent.point.theta,
            unit,
            1 if frequency else unit,
        )

    point = outcome.ascent.point
    root = np.empty((point.theta.size, 0)) if ridge else _root(outcome, 1e13)
    if root is None or not outcome.converged:
        summarise(source, space.shift).check(source, names)
        raise InputError(
            "Logistic regression did not converge, so there is no estimate to show. "
            "The classes are nearly separated, or some values are extreme. Look for "
            "codes such as 999999999 that stand for missing, or "
            + ("raise the ridge penalty." if ridge else "set a ridge penalty.")
        )
    beta = space.beta(point.theta + outcome.ascent.step)
    linear = Linear(space.shift, space.kept, beta, space.beta(root))
    return LogisticFit(
        linear,
        counts,
        float((counts if frequency else rows).sum()),
        frequency,
        _log_likelihood(source, linear) if ridge or firth else point.value,
        _null_log_likelihood(
            source, counts, null[:, 0], offsets.size > 0, intercept, unit
        ),
        outcome.steps,
        firth,
        ""
        if separated is None
        else "complete"
        if separated.complete
        else "quasi-complete",
        ridge,
        notes,
    )


def _check_options(classes: int, columns: int, ridge: float, firth: bool) -> None:
    if ridge and firth:
        raise InputError(
            "Firth's estimate and a ridge penalty cannot be combined. Choose one."
        )
    if (count := (classes - 1) * (1 + columns)) > MOST_COEFFICIENTS:
        raise InputError(
            f"Logistic regression for {classes} classes and "
            f"{counted(columns, 'column')} has {count:,} coefficients, and the limit "
            f"is {MOST_COEFFICIENTS:,}. Use LDA, or fewer columns or classes."
        )


def _coordinates(
    source: Source,
    sample: Pieces[Rows] | None,
    names: Names,
    intercept: bool,
    ridge: float,
) -> tuple[Coordinates, Moments, Factor | None]:
    """Find the aliased columns. Also returns the moments that showed them."""
    classes, columns = len(names.classes), source.shape[1]
    shift = rough_centre(source) if intercept else np.zeros(columns)
    eligible = eligible_columns(columns, intercept=intercept)
    if sample is not None:
        # Columns that are independent in the sample are so in the whole.
        moments = sample.map(lambda own: summarise(own, shift, reach=True)).first()
        gram = moments.products.grams()[0]
        with np.errstate(all="ignore"):  # the cell at fault is named below
            factor = factor_quickly(gram, shift, eligible, source.rounding)
    if sample is None or not factor or not factor.kept[1:].all():
        moments = summarise(source, shift, reach=True)
        gram = checked_grams(moments, source, names)[0]
        factor = None if ridge else factorise(source, gram, shift, eligible)
        if factor and not (factor.fast or factor_quickly(gram, shift, factor.kept)):
            return Coordinates.whitened(source, classes, factor), moments, factor
    penalty = _ridge_penalty(classes, columns, intercept) * ridge if ridge else None
    kept = factor.kept if factor else eligible
    return (
        Coordinates(Likelihood(source, classes, shift, kept, penalty)),
        moments,
        factor,
    )


def _ridge_penalty(classes: int, columns: int, intercept: bool) -> Floats:
    """With many classes, penalise about their mean, so the baseline does not matter."""
    between = np.eye(classes - 1) - (classes > 2) / classes
    return np.asarray(np.kron(between, np.diag([0.0] * intercept + [1.0] * columns)))


def _root(outcome: Outcome, most_inflation: float) -> Floats | None:
    """The covariance's root, if the climb ended where it can be had accurately."""
    if not outcome.converged or outcome.ascent.point.curvature is None:
        return None
    root, inflation = outcome.ascent.inverse_root
    return root if inflation < most_inflation else None


def _again_whitened(
    source: Source, space: Coordinates, outcome: Outcome, unit: float
) -> tuple[Coordinates, Outcome]:
    """Go on in coordinates that suit the rows which are still in doubt."""
    beta = space.beta(outcome.ascent.point.theta)

    def by_doubt(block: Block) -> Block:
        p = log_likelihood(block, space.shift, beta, probabilities=True)[2]
        doubt = np.maximum((p * (1 - p)).sum(axis=0), 1e-300)  # weights are positive
        return block._replace(weight=block.weights() * doubt)

    doubtful = Mapped(source, by_doubt, source.shape[1], rounding=0.0)
    gram = summarise(doubtful, space.shift).products.grams()[0]
    if not gram[0, 0] > 0:
        return space, outcome
    factor = factor_exactly(doubtful, gram, space.shift, space.kept)
    if not np.array_equal(factor.kept, space.kept):
        return space, outcome
    better = Coordinates.whitened(source, len(beta) + 1, factor)
    return better, maximise(
        better.likelihood, Guess(better.theta(beta, space.shift)), unit
    )


def _log_likelihood(source: Source, linear: Linear) -> float:
    return source.compact.reduce(
        lambda block: log_likelihood(block, linear.shift, linear.beta)[0], float.__add__
    )


def _null_log_likelihood(
    source: Source,
    counts: Floats,
    log_odds: Floats,
    offset: bool,
    intercept: bool,
    unit: float,
) -> float:
    """Of the model with only the intercept and the offset, as far as given."""
    if not offset:
        shares = (
            counts / counts.sum()
            if intercept
            else np.full(len(counts), 1 / len(counts))
        )
        return float(counts @ np.log(shares))
    bare = with_columns(source, lambda x: x[:, :0], 0)
    likelihood = Likelihood(bare, len(counts), np.empty(0), np.array([True]))
    if not intercept:
        return likelihood(log_odds, False).value
    return maximise(likelihood, Guess(log_odds), unit).ascent.point.value


def _separation_note(
    space: Coordinates, found: Separation, reach: Floats, names: Names
) -> str:
    if not space.whitening:
        found = simplest(space.likelihood, found)
    direction = space.beta(space.likelihood.theta(found.direction))
    size = np.abs(direction[:, 1:]).max(axis=0) * reach
    columns = [
        names.columns[j] for j in np.flatnonzero(size > 1e-5 * size.max()).tolist()
    ]
    by = listed(columns) if len(columns) == 1 else f"a combination of {listed(columns)}"
    if found.complete:
        effect = f"tells the classes {listed(names.classes)} apart perfectly"
    else:
        ruled_out = _ruled_out(found.excluded, names.classes)
        effect = f"rules out {ruled_out}"
    return (
        f"Separation: {by} {effect}, so no maximum-likelihood estimate exists. "
        "These are Firth's estimates, which are finite."
    )


def _ruled_out(excluded: Floats, classes: Sequence[str]) -> str:
    parts = [
        f'class "{classes[k]}" in {counted(excluded[k], "row")}'
        for k in np.flatnonzero(excluded).tolist()
    ]
    return ", ".join(parts[:4]) + (", and more" if len(parts) > 4 else "")
