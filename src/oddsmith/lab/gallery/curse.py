"""Figures on the curse of dimensionality."""

import functools
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ...present import plots, style
from .. import checks, formulas, recipes
from ..experiments import sweep
from . import canvas
from .canvas import Drawing

_DIMENSIONS = np.arange(1, 11)


def _against_dimension(
    ax: Axes, lines: dict[str, Any], name: str, dimensions: Any = _DIMENSIONS
) -> None:
    curves = {label: (dimensions, np.array(y)) for label, y in lines.items()}
    plots.curves(ax, curves, "Dimensions (p)", name)
    ax.set_xticks(dimensions if len(dimensions) <= 10 else [1, *dimensions[4::5]])


def _formula_and_simulation(
    title: str, name: str, cases: dict[str, Any], formula: Any, simulate: Any
) -> Any:
    figure, (ax,) = canvas.panels(title)
    every, some = np.arange(1, 21), [1, 2, 3, 5, 7, 10, 15, 20]
    lines = {label: [formula(v, p) for p in every] for label, v in cases.items()}
    _against_dimension(ax, lines, name, every)
    for number, value in enumerate(cases.values()):
        found = [simulate(value, p).value for p in some]
        ax.plot(some, found, "o", color=style.colour(number), markersize=4.5)
    (key,) = ax.plot([], [], "o", color=style.MUTED, markersize=4.5)
    style.legend(ax, [(key, "Simulated")], "lower right")
    ax.set_ylim(0, 1)
    return figure


def edge_length() -> Drawing:
    figure = _formula_and_simulation(
        "A neighbourhood must span most of each input",
        "Edge, as a share of the range",
        {
            f"To hold {100 * share:g}% of the rows": share
            for share in (0.1, 0.01, 0.001)
        },
        formulas.neighbourhood_edge,
        checks.simulate_edge,
    )
    return Drawing(
        "Edge length against dimension",
        figure,
        "A cube that holds a share r of uniform rows has the edge r^(1/p). In ten "
        "dimensions, 1% of the rows takes "
        f"{formulas.neighbourhood_edge(0.01, 10):.0%} of the range of every input, so "
        "the neighbourhood is small without being local.",
    )


def nearest_distance() -> Drawing:
    figure = _formula_and_simulation(
        "Even the nearest row is far from the centre",
        "Median distance, in the unit ball",
        {f"{rows:,} rows": rows for rows in (5, 50, 500)},
        formulas.median_nearest_distance,
        lambda rows, p: checks.simulate_nearest_distance(rows, p, repeats=500),
    )
    return Drawing(
        "Nearest distance against dimension",
        figure,
        "Among 500 rows spread evenly through a ball in ten dimensions, the nearest to "
        f"the centre is typically {formulas.median_nearest_distance(500, 10):.2f} of "
        "the way to the surface. Ten times the rows helps little.",
    )


def _one_neighbour(population: str, function: str) -> Any:
    found = sweep(
        population, "knn", k=1, dimensions=_DIMENSIONS, rows=1000, repeats=3000
    ).table
    figure, (ax,) = canvas.panels(f"1-NN at the origin, 1,000 rows\nf(x) = {function}")
    terms = {"Squared error": "error", "Bias²": "bias_squared", "Variance": "variance"}
    _against_dimension(ax, {k: found[v] for k, v in terms.items()}, "Squared error")
    # The total nearly equals one of its parts, and must not hide it.
    ax.lines[0].set(linewidth=5, alpha=0.35, zorder=2)
    ax.legend(ax.lines, terms, fontsize=8.5, edgecolor="none")
    return figure


def bias_in_dimension() -> Drawing:
    return Drawing(
        "Bias grows with dimension",
        _one_neighbour("bump", "exp(−8‖x‖²)"),
        "The function peaks at the origin, and there is no noise. As dimensions are "
        "added the nearest row drifts away to where the function is nearly 0. Every "
        "training set then errs the same way: the error is bias.",
    )


def variance_in_dimension() -> Drawing:
    return Drawing(
        "Variance grows with dimension",
        _one_neighbour("cubic", "(x₁ + 1)³ / 2"),
        "Only the first input matters. The others decide which row is nearest, so its "
        "first input lands now too high and now too low: the error is mostly variance.",
    )


def neighbours_against_least_squares() -> Drawing:
    figure, axes = canvas.panels(
        "A linear truth: f(x) = x₁", "A curved truth: f(x) = (x₁ + 1)³ / 2", sharey=True
    )

    settings = {"dimensions": _DIMENSIONS, "rows": 500}
    linear = functools.partial(recipes.linear, inputs="cube")
    for ax, population in zip(axes, (linear, recipes.cubic), strict=True):
        line = sweep(population, "least-squares", noise=1, repeats=500, **settings)
        clean = sweep(population, "knn", noise=0, repeats=3000, **settings)
        # The neighbour's noise and the new row's add exactly 1 each. Simulating them
        # would only make the curve shake.
        lines = {"1-NN": clean.table["error"] + 2, "Least squares": line.table["error"]}
        _against_dimension(ax, lines, "Squared error at the origin")
        canvas.level(ax, 1, "Noise", "center right")
    axes[0].set_ylim(0.8, None)
    axes[1].set_ylabel("")
    return Drawing(
        "One neighbour against least squares",
        figure,
        "With 500 rows and noise of variance 1, one neighbour copies one noisy row, so "
        "its error is at least 2, and it rises with dimension. Least squares stays "
        "near the noise when its assumption holds. When the truth is curved it pays a "
        "fixed bias, but still escapes the curse.",
    )
