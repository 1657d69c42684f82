"""Bias and variance over fresh training sets from a population."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import Floats
from ..errors import InputError, counted
from ..methods import options as checks
from . import recipes, stacks
from .decomposition import Decided, Experiment, Squared, check_size, decompose
from .learners import WITH_INTERCEPT, Named, Outside
from .populations import Classification, Costs, Population
from .results import BiasVariance, Sweep
from .simulated import MOST_REPEATS, bounded, check_work, generator

MOST_SWEPT = 200
_PENALTIES = ("ridge", "shrinkage")


def bias_variance(
    population: Any,
    method: Any,
    *,
    rows: int = 100,
    repeats: int = 1000,
    at: Any = None,
    points: int = 500,
    dimensions: int | None = None,
    noise: float | None = None,
    loss: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
    **options: Any,
) -> BiasVariance:
    """Split a method's expected loss into noise, bias² and variance.

    Args:
        population: A population, its name, or a function of the dimensions that
            makes one. The last two also take `dimensions` and `noise`.
        method: A name as in `od.fit`, or an estimator with `fit` and `predict`.
            Here knn takes k = 1 and does not standardise, unless told otherwise.
        rows, repeats: The size of each training set, and how many are drawn.
        at: "origin"; a point or an array of points; or "average", over `points`
            inputs drawn from the population. By default the origin for numbers,
            and the average for classes, whose origin may lie on the boundary.
        loss: For classes, costs as in `od.fit`; by default 0–1. Numbers always
            have squared loss.
        seed: Fixes the training sets, which are then the same for every method.
        options: The method's own, such as `k` or `intercept=False`.
    """
    return _planned(
        population,
        method,
        rows=rows,
        repeats=repeats,
        at=at,
        points=points,
        dimensions=dimensions,
        noise=noise,
        loss=loss,
        seed=seed,
        n_jobs=n_jobs,
        **options,
    )()


def sweep(population: Any, method: Any, **settings: Any) -> Sweep:
    """`bias_variance` for each value of the one setting that is given as a list.

    For example `k=[1, 5, 25]`, `dimensions=range(1, 11)` or `rows=[50, 500]`.
    """
    swept = [
        name
        for name, value in settings.items()
        if name != "at" and isinstance(value, list | tuple | range | np.ndarray)
    ]
    if len(swept) != 1:
        raise InputError(
            "Give several values for exactly one setting, such as k, dimensions or "
            "rows, and one value for each of the others."
        )
    over, given = swept[0], settings[swept[0]][: MOST_SWEPT + 1]
    values = tuple(given.tolist() if isinstance(given, np.ndarray) else given)
    if not 0 < len(values) <= MOST_SWEPT:
        raise InputError(f"Give from 1 to {MOST_SWEPT} values of {over}.")
    settings = (bias_variance.__kwdefaults__ or {}) | settings
    # All are checked before any is run.
    plans = [_planned(population, method, **settings | {over: v}) for v in values]
    results = tuple(plan() for plan in plans)
    titles = {result.method for result in results}
    title = results[0].method
    return Sweep(
        over, values, title if len(titles) == 1 else title.partition(" (")[0], results
    )


def _planned(
    given: Any,
    method: Any,
    *,
    rows: int,
    repeats: int,
    at: Any,
    points: int,
    dimensions: int | None,
    noise: float | None,
    loss: Any,
    seed: int,
    n_jobs: int | None,
    **options: Any,
) -> Callable[[], BiasVariance]:
    """Check the settings, and return the simulation, not yet run."""
    population = recipes.find(given, dimensions, noise)
    rows = checks.whole("rows", rows)
    repeats = bounded("repeats", repeats, 2, MOST_REPEATS)
    check_work(rows, population.dimensions, repeats)
    costs = _costs(population, loss)
    if at is None:
        at = "origin" if costs is None else "average"
    learner = _learner(method, options, population, costs, rows)
    for_points, for_sets = generator(seed).spawn(2)
    width = len(costs.actions) if costs else Squared.width
    x, place = _points(population, at, points, width, for_points)

    def run() -> BiasVariance:
        with threads.threads(n_jobs):
            terms = decompose(
                _experiment(population, learner, rows, x),
                _yardstick(population, costs, x),
                repeats=repeats,
                cells=max(rows * population.dimensions, len(x)),
                rng=for_sets,
                sampled=isinstance(at, str) and at == "average",
            )
        return BiasVariance(
            population.name,
            learner.title,
            "squared" if costs is None else "costs" if costs.given else "0-1",
            population.dimensions,
            rows,
            repeats,
            place,
            *(number for term in terms for number in term),
            caution=_too_few_rows(learner, population.dimensions, rows),
        )

    return run


def _costs(population: Population, loss: Any) -> Costs | None:
    if isinstance(population, Classification):
        return Costs.of(loss, population.classes)
    if loss is not None and loss != "squared":
        raise InputError(
            f'The population "{population.name}" has numbers, whose error splits into '
            "bias² and variance under squared loss alone. Remove the loss."
        )
    return None


def _learner(
    method: Any,
    options: Mapping[str, Any],
    population: Population,
    costs: Costs | None,
    rows: int,
) -> Named | Outside:
    if not isinstance(method, str):
        return Outside.of(method, options, getattr(population, "classes", ()), costs)
    named = Named.of(method, options, population, costs)
    if (k := named.options.get("k", 1)) > rows:
        raise InputError(
            f"k is {k:,}, but a training set has only {counted(rows, 'row')}. Use a "
            "smaller k, or more rows."
        )
    return named


def _too_few_rows(learner: Named | Outside, p: int, rows: int) -> str | None:
    """A linear method drops the columns that it cannot identify, and still predicts."""
    if not isinstance(learner, Named):
        return None
    name, options = learner.name, learner.options
    if name not in (*WITH_INTERCEPT, "lda") or any(map(options.get, _PENALTIES)):
        return None
    levels = (
        len(learner.names.classes) if name == "lda" else options.get("intercept", 1)
    )
    if rows < (needed := p + levels):
        return (
            f"With {counted(rows, 'row')} in {counted(p, 'dimension')} the fit is not "
            "identified, and these figures depend on which columns it drops. It needs "
            f"at least {needed:,} rows."
        )
    if name == "least-squares" and rows < needed + 2:
        return (
            f"With {counted(rows, 'row')} in {counted(p, 'dimension')} the variance "
            "can be infinite, and then no average settles. Use at least "
            f"{needed + 2:,} rows."
        )
    return None


def _points(
    population: Population, at: Any, count: int, width: int, rng: np.random.Generator
) -> tuple[Floats, str]:
    """Where to predict, and that in words."""
    if not isinstance(at, str):
        x = population.points(at)
        check_size(len(x), width)
        if len(x) > 1:
            return x, f"averaged over {len(x):,} given points"
        return x, f"at ({', '.join(f'{value:g}' for value in x[0])})"
    if checks.choice("at", at, "origin", "average") == "origin":
        return np.zeros((1, population.dimensions)), "at the origin"
    check_size(checks.whole("points", count, 2), width)
    return population.sample(count, seed=rng)[0], f"averaged over {count:,} points"


def _yardstick(
    population: Population, costs: Costs | None, x: Floats
) -> Squared | Decided:
    if isinstance(population, Classification):
        assert costs is not None
        risks = costs.risks(population.posterior(x))
        return Decided(risks, risks.min(axis=0))
    return Squared(population.mean(x), population.bayes_risk().value)


def _experiment(
    population: Population, learner: Named | Outside, rows: int, at: Floats
) -> Experiment:
    def experiment(rng: np.random.Generator, sets: int) -> Floats:
        x, y = population.draw(rng, sets * rows)
        x, y = x.reshape(sets, rows, -1), y.reshape(sets, rows)
        found = _stacked(learner, x, y, at)
        if (left := np.flatnonzero(np.isnan(found).any(axis=1))).size:
            own = rng.spawn(1)[0]  # a method's own draws must not move the rows'
            try:
                found[left] = [learner.predict(x[i], y[i], at, own) for i in left]
            except InputError as error:
                raise InputError(
                    f"In a training set of {counted(rows, 'row')}: {error}"
                ) from None
        return found

    return experiment


def _stacked(
    learner: Named | Outside, x: Floats, y: NDArray[Any], at: Floats
) -> Floats:
    """The predictions of all the sets at once, or NaN where there is no such route."""
    if isinstance(learner, Named):
        given = set(learner.options)
        narrow = stacks.is_narrow(*x.shape[1:])
        if learner.name == "least-squares" and given <= {"intercept"} and narrow:
            return stacks.least_squares(x, y, at, **learner.options)
        k = learner.options.get("k", 1)
        if given == {"k"} and stacks.is_scannable(x.shape, len(at), k):
            classes = len(learner.names.classes)
            votes = stacks.neighbours(x, y, at, k, classes)
            if learner.costs is None:
                return votes[..., 0]
            chosen = learner.costs.decide(votes.reshape(-1, classes).T)
            return np.where(np.isnan(votes[..., 0]), np.nan, chosen.reshape(len(x), -1))
    return np.full((len(x), len(at)), np.nan)
