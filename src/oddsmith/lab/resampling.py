"""Bias and variance on a real table, where resamples stand in for fresh data."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import Floats, Ints
from ..errors import InputError, counted
from ..methods.neighbours import NeighboursFit
from ..tables.design import Design
from ..tables.table import ReadOptions
from ..workflow import catalogue
from ..workflow.cases import Cases
from ..workflow.intake import take_in
from ..workflow.predictor import Predictor, relearned, train
from ..workflow.question import Question
from ..workflow.training import Request, Training, prepare
from . import stacks
from .decomposition import Decided, Squared, check_size, decompose
from .learners import Outside, titled
from .populations import Costs
from .results import Bootstrap
from .simulated import MOST_REPEATS, bounded, check_work, generator

MOST_HELD_OUT = 2_000
_LEAST_ROWS = 12

# From resamples, as row numbers (sets, rows), to predictions (sets, test rows).
_Refit = Callable[[Ints, np.random.Generator], NDArray[Any]]


def bootstrap(
    formula: str,
    data: Any,
    method: Any = None,
    *,
    loss: Any = None,
    test: Any = None,
    repeats: int = 200,
    seed: int = 0,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Bootstrap:
    """Split a method's error on a table into variance, and bias plus noise.

    The method, a name as in `od.fit` or an estimator, is fitted to resamples of the
    training rows, drawn within each class. It is judged on the table `test`, or else
    on a quarter of the rows (at most 2,000), which are held out.
    """
    repeats, rng = bounded("repeats", repeats, 2, MOST_REPEATS), generator(seed)
    named = catalogue.find(method) if isinstance(method, str) else None
    with threads.threads(n_jobs):
        training = prepare(
            formula,
            data,
            Request(loss=loss, read=read),
            classes=named.wants_classes if named else None,
        )
        question = training.question
        if question.absolute:
            raise InputError(
                "Error splits into bias² and variance under squared loss, and not "
                "under absolute loss. Remove the loss."
            )
        seen, unseen, notes = _split(training, test, read, rng)
        design = relearned(training.design, training.terms, seen)
        columns = max(sum(design.widths), 1)
        check_work(seen.count, columns, repeats)
        check_size(unseen.count, max(len(question.actions), Squared.width))
        if method is None or named:
            named = named or catalogue.default_for(question)
            title, refit = _by_name(named, options, question, design, seen, unseen)
        else:
            title, refit = _outside(method, options, question, design, seen, unseen)
        draw = _resampler(seen, question)

        def experiment(stream: np.random.Generator, sets: int) -> NDArray[Any]:
            try:
                return refit(draw(stream, sets), stream)
            except InputError as error:
                raise InputError(f"In a resample of the rows: {error}") from None

        terms = decompose(
            experiment,
            _yardstick(question, unseen),
            repeats=repeats,
            cells=max(seen.count * columns, unseen.count),
            rng=rng,
            sampled=True,
        )
    kind = "costs" if question.loss and question.loss.given else "0-1"
    return Bootstrap(
        question.formula,
        title,
        kind if question.classes else "squared",
        seen.count,
        unseen.count,
        repeats,
        *terms.bias,
        *terms.variance,
        *terms.error,
        *terms.disagreement,
        (*training.notes, *notes),
    )


def even_order(training: Training, rows: Ints, rng: np.random.Generator) -> Ints:
    """The rows shuffled so that any first few hold each class, in about its share."""
    rows = rng.permutation(rows)
    if not training.question.classes:
        return rows
    y, progress = training.cases.y[rows], np.empty(len(rows))
    for k, size in enumerate(np.bincount(y)):
        progress[y == k] = np.arange(size) / max(size, 1)
    return rows[np.argsort(progress, kind="stable")]


def _split(
    training: Training, test: Any, read: ReadOptions | None, rng: np.random.Generator
) -> tuple[Cases, Cases, list[str]]:
    cases = training.cases
    if test is not None:
        intake = take_in(
            test, training.question, training.design, labelled=True, options=read
        )
        notes = intake.require_rows()
        if intake.cases.count < 2:
            raise InputError("The test table has only one usable row. Give more.")
        return cases, intake.cases, list(notes)
    if cases.count < _LEAST_ROWS:
        raise InputError(
            f"The table has {counted(cases.count, 'row')}. Holding some out and "
            f"resampling the rest needs at least {_LEAST_ROWS}."
        )
    order = even_order(training, np.arange(cases.count), rng)
    held = min(cases.count // 4, MOST_HELD_OUT)
    return cases.take(order[:-held]), cases.take(order[-held:]), []


def _resampler(
    seen: Cases, question: Question
) -> Callable[[np.random.Generator, int], Ints]:
    """Within each class, so that no resample loses a rare one."""
    if not question.classes:
        return lambda rng, sets: rng.integers(seen.count, size=(sets, seen.count))
    members = [np.flatnonzero(seen.y == k) for k in range(len(question.classes))]
    return lambda rng, sets: np.hstack(
        [rows[rng.integers(len(rows), size=(sets, len(rows)))] for rows in members]
    )


def _yardstick(question: Question, unseen: Cases) -> Squared | Decided:
    """The observed target stands in for the truth, so the noise lands in the bias."""
    if not question.classes:
        return Squared(unseen.y, 0.0)
    cost = np.broadcast_to(unseen.cost, (*unseen.cost.shape[:2], unseen.count))
    return Decided(cost[unseen.y, :, np.arange(unseen.count)].T, 0.0)


def _by_name(
    method: catalogue.Method,
    given: Mapping[str, Any],
    question: Question,
    design: Design,
    seen: Cases,
    unseen: Cases,
) -> tuple[str, _Refit]:
    options = method.checked(given)
    whole = train(method, question, design, seen, options)
    at = unseen.matrix(whole.design)[:]
    if isinstance(whole.fit, NeighboursFit):
        title = titled(method.name, options | {"k": whole.fit.k})
        return title, _neighbours(whole, whole.fit, at, unseen.cost)

    def one(rows: Ints) -> NDArray[Any]:
        predictor = train(method, question, design, seen.take(rows), options)
        predictions = predictor.predict(unseen)
        return predictions.action if question.classes else predictions.values

    plain = method.name == "least-squares" and not options and not question.offset
    if not (plain and stacks.is_narrow(seen.count, at.shape[1])):
        return titled(method.name, options), lambda sets, _: np.array([*map(one, sets)])

    x = seen.matrix(design)[:]
    centre = x.mean(axis=0) * design.intercept
    z, at = (stacks.with_ones(v - centre, design.intercept) for v in (x, at))

    def refit(sets: Ints, _: np.random.Generator) -> Floats:
        found = stacks.resampled_least_squares(z, seen.y, _counts(sets), at)
        for i in np.flatnonzero(np.isnan(found[:, 0])):
            found[i] = one(sets[i])
        return found

    return method.name, refit


def _neighbours(
    whole: Predictor, fit: NeighboursFit, at: Floats, cost: Floats
) -> _Refit:
    """k and the scales stay: among a resample's twins, leave-one-out would pick 1."""
    near = stacks.candidates(fit, at)

    def refit(sets: Ints, _: np.random.Generator) -> NDArray[Any]:
        votes = stacks.resampled_neighbours(fit, near, _counts(sets))
        for i in np.flatnonzero(np.isnan(votes[:, 0, 0])):
            again = replace(fit, x=fit.x[sets[i]], y=fit.y[sets[i]], _voters=None)
            votes[i] = again.shares(at)
        if not fit.classes:
            return votes[..., 0]
        return np.array([whole.decide(shares.T, cost).action for shares in votes])

    return refit


def _outside(
    estimator: Any,
    options: Mapping[str, Any],
    question: Question,
    design: Design,
    seen: Cases,
    unseen: Cases,
) -> tuple[str, _Refit]:
    loss = question.loss
    costs = Costs(loss.actions, unseen.cost, loss.given) if loss else None
    learner = Outside.of(estimator, options, question.classes, costs)
    # Here a classifier needs no probabilities, which is how the catalogue tells one.
    replace(catalogue.find(estimator), target="either").check_applies(question, design)
    x, at = seen.matrix(design)[:], unseen.matrix(design)[:]

    def refit(sets: Ints, rng: np.random.Generator) -> NDArray[Any]:
        own = rng.spawn(1)[0]
        return np.array([learner.predict(x[r], seen.y[r], at, own) for r in sets])

    return learner.title, refit


def _counts(sets: Ints) -> Floats:
    """How often each resample drew each row."""
    return np.array([np.bincount(rows, minlength=len(rows)) for rows in sets], float)
