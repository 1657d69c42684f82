"""Figures on the rival ways to predict: a line, neighbours, and the Bayes rule."""

import numpy as np

from ...compute.blocks import Rows
from ...methods.base import Names
from ...methods.neighbours import fit_neighbours
from ...present import plots, style
from ...present.numbers import percent
from .. import recipes
from ..experiments import sweep
from ..populations import Classification
from . import canvas
from .canvas import Drawing, Side

_ROWS = 200
_KS = (1, 3, 5, 9, 15, 25, 41, 65, 101, 151)


def _mixture() -> Classification:
    return recipes.mixture(seed=3)  # one whose classes overlap, and bend


def _on_mixture(
    name: str, method: str | None, explanation: str, **given: int
) -> Drawing:
    population = _mixture()
    x, y = population.sample(_ROWS)
    side: Side = (
        canvas.learned(population, method, x, y, **given)
        if method
        else canvas.true(population)
    )
    seen, new = np.mean((side(x) > 0) != y), canvas.error_rate(population, side)
    figure, (ax,) = canvas.panels(
        f"{name}\nWrong on {percent(seen)} of these rows and {percent(new)} of new ones"
    )
    figure.set_size_inches(5.2, 5.4)
    canvas.scatter(ax, x, y)
    across, up, values = canvas.on_grid(ax, side)
    plots.regions(ax, across, up, (values > 0).astype(np.int64), ["", ""])
    canvas.boundaries(ax, {"": side})
    return Drawing(name, figure, explanation)


def mixture_least_squares() -> Drawing:
    return _on_mixture(
        "Least squares",
        "indicator",
        "Each class is a mixture of ten Gaussian clouds. Regressing the class, coded 0 "
        "or 1, on the inputs and cutting at 0.5 gives a straight boundary. It moves "
        "little from sample to sample, and cannot bend where the classes do.",
    )


def mixture_15_neighbours() -> Drawing:
    return _on_mixture(
        "15 nearest neighbours",
        "knn",
        "The same rows, with each point given the majority class of its 15 nearest. "
        "The boundary assumes no shape, and follows the clouds.",
        k=15,
    )


def mixture_1_neighbour() -> Drawing:
    return _on_mixture(
        "1 nearest neighbour",
        "knn",
        "Every row is its own nearest neighbour, so none is misclassified. The islands "
        "around stray rows are noise, and new rows pay for them.",
        k=1,
    )


def mixture_bayes() -> Drawing:
    return _on_mixture(
        "The Bayes rule",
        None,
        "Because the population is known, each point can be given its likelier class. "
        "No rule does better on new rows. The errors that remain are the overlap of "
        "the classes.",
    )


def error_against_k() -> Drawing:
    population, ks = _mixture(), np.array(_KS, float)
    settings = {"rows": _ROWS, "repeats": 40, "at": population.sample(2000, seed=1)[0]}
    found = sweep(population, "knn", k=_KS, **settings).table
    samples = [population.sample(_ROWS, seed=seed) for seed in range(40)]
    seen = [
        np.mean(
            [
                (canvas.learned(population, "knn", x, y, k=k)(x) > 0) != y
                for x, y in samples
            ]
        )
        for k in _KS
    ]
    figure, (ax,) = canvas.panels(f"Neighbours on the mixture, {_ROWS} training rows")
    plots.loss_by_k(ax, ks, found["error"].to_numpy(), "Error rate")
    style.legend(ax, [(ax.lines[0], "New rows")])
    lines = {"Training rows": (ks, np.array(seen))}
    plots.curves(ax, lines, "Neighbours (k)", "Error rate")
    canvas.level(ax, found["noise"][0], "Bayes rule", "lower right")
    canvas.in_percent(ax)
    return Drawing(
        "Error against k",
        figure,
        "Training error is zero at k = 1, so it cannot choose k. On new rows a small k "
        "pays in variance and a large k in bias. Averaged over 40 training sets, the "
        f"best k here is {_KS[int(found['error'].to_numpy().argmin())]}.",
    )


def mean_against_median() -> Drawing:
    population = recipes.from_function(
        lambda x: 2 + np.sin(3 * x[:, 0]), 1, noise=1.5, errors="exponential"
    )
    (x, y), at = population.sample(4000), np.linspace(-0.93, 0.93, 200)
    figure, (ax,) = canvas.panels("With skewed noise, the loss decides the target")
    ax.plot(x[:1200, 0], y[:1200], ".", color=style.MUTED, alpha=0.3, markersize=3)
    lines = {
        "Mean: best for squared loss": (at, population.mean(at)),
        "Median: best for absolute loss": (at, population.median(at)),
    }
    plots.curves(ax, lines, "x", "y")
    for number, name in enumerate(("Mean", "Median")):
        fit = fit_neighbours(Rows(x, y), Names(["x"]), k=301, median=name == "Median")
        (line,) = ax.plot(
            at, fit.predict(at[:, None]), ":", color=style.colour(number), linewidth=1.7
        )
        style.legend(ax, [(line, f"{name} of 301 neighbours")], "upper left")
    ax.set_ylim(-0.8, 6.5)
    return Drawing(
        "Mean against median",
        figure,
        "The long upper tail pulls the conditional mean above the conditional median. "
        "Squared loss asks for the first and absolute loss for the second. Neighbours "
        "estimate either one locally, here from 4,000 rows, of which some are shown.",
    )
