"""Figures on linear and quadratic discriminant analysis."""

from typing import Any

import numpy as np

from ...compute.jit import Floats
from ...present import plots, style
from .. import recipes
from ..experiments import sweep
from ..learners import Named
from ..populations import Costs
from . import canvas
from .canvas import Drawing, Side


def _correlated(correlation: float) -> Floats:
    return np.array([[1, correlation], [correlation, 1]])


def lda_in_one_dimension() -> Drawing:
    population = recipes.gaussian(1)
    (x, y), at = population.sample(40, seed=1), np.linspace(-4.5, 4.5, 1801)
    figure, (left, right) = canvas.panels("The population", "A sample of 40 rows")
    densities = {
        f"Class {k}": (at, np.exp(-((at - mean) ** 2) / 2) / np.sqrt(2 * np.pi))
        for k, mean in enumerate((-1, 1))
    }
    plots.curves(left, densities, "x", "Density")
    edges = np.linspace(-4.5, 4.5, 16)
    shares = {
        f"Class {k}": np.histogram(x[y == k], edges)[0] / np.sum(y == k) for k in (0, 1)
    }
    plots.histograms(right, edges, shares, "x")
    canvas.in_percent(right)
    side = canvas.learned(population, "lda", x, y)(at[:, None])
    line = right.axvline(at[np.abs(side).argmin()], color=style.colour(2), linewidth=2)
    style.legend(right, [(line, "LDA")])
    for ax in (left, right):
        line = ax.axvline(0, color=style.INK, linestyle="--", linewidth=1.3)
        style.legend(ax, [(line, "Bayes rule")], "upper right")
        ax.set_ylim(0, 1.2 * ax.get_ylim()[1])
    return Drawing(
        "LDA in one dimension",
        figure,
        "Two Gaussians with one variance and equal priors cross midway between their "
        "means. LDA puts the sample's means, pooled variance and class shares in place "
        "of the true ones, and so lands near that point.",
    )


def lda_in_two_dimensions() -> Drawing:
    means = {0: [-1.5, -1.0], 1: [0.3, 2.0], 2: [2.0, 0.0]}
    population = recipes.gaussian_classes(means, _correlated(0.5))
    x, y = population.sample(90)
    lda = Named.of("lda", {}, population, Costs.of(None, population.classes))
    figure, (ax,) = canvas.panels("Three Gaussian classes with one covariance")
    figure.set_size_inches(5.2, 5.2)
    canvas.scatter(ax, x, y)
    chosen = canvas.on_grid(ax, lambda at: lda.probabilities(x, y, at).argmax(axis=0))
    plots.regions(ax, chosen[0], chosen[1], chosen[2], [""] * 3)

    def border(probabilities: Any, k: int) -> Side:
        """Between class k and the next. NaN wherever the third is likelier."""

        def side(at: Floats) -> Floats:
            own, next_, third = np.roll(probabilities(at), -k, axis=0)
            return np.where(third > np.maximum(own, next_), np.nan, own - next_)

        return side

    for k in range(3):
        sides = {
            "LDA": border(lambda at: lda.probabilities(x, y, at), k),
            "Bayes rule": border(population.posterior, k),
        }
        canvas.boundaries(ax, sides)
    return Drawing(
        "LDA in two dimensions",
        figure,
        "When the classes share a covariance, the quadratic terms of their log "
        "densities cancel, and the Bayes boundaries are straight. LDA's, estimated "
        "from these 90 rows, lie close to them.",
    )


def lda_against_qda() -> Drawing:
    figure, axes = canvas.panels("Equal covariances", "Unequal covariances")
    figure.set_size_inches(9, 4.9)
    for ax, second in zip(axes, (0.7, -0.7), strict=True):
        population = recipes.gaussian_classes(
            {0: [-0.8, -0.8], 1: [0.8, 0.8]},
            {0: _correlated(0.7), 1: _correlated(second)},
        )
        x, y = population.sample(60)
        sides = {
            "LDA": canvas.learned(population, "lda", x, y),
            "QDA": canvas.learned(population, "qda", x, y),
            "Bayes": canvas.true(population),
        }
        canvas.scatter(ax, x, y)
        ax.set(xlim=(-4, 4), ylim=(-4.8, 3.2))  # room for the legend
        canvas.boundaries(
            ax,
            {
                f"{name}: {canvas.error_rate(population, side):.1%} wrong": side
                for name, side in sides.items()
            },
            colours=style.COLOURS[2:4],
        )
    return Drawing(
        "LDA against QDA",
        figure,
        "QDA gives each class its own covariance, so its boundary can curve. Where the "
        "covariances are equal, any curve is noise. Where they differ, the Bayes "
        "boundary is itself curved, and LDA cannot follow it. The error rates are on "
        "new rows.",
    )


def learning_curves() -> Drawing:
    figure, axes = canvas.panels(
        "Equal covariances, 10 dimensions", "Unequal covariances, 10 dimensions"
    )
    rows, axis = np.array([50, 100, 200, 500, 1000, 2000]), np.eye(10)[0]
    for ax, variance in zip(axes, (1.0, 1.6), strict=True):
        population = recipes.gaussian_classes({0: -axis, 1: axis}, {0: 1, 1: variance})
        settings = {"rows": rows, "repeats": 80, "at": "average", "points": 2000}
        found = {m: sweep(population, m, **settings).table for m in ("lda", "qda")}
        lines = {m.upper(): (rows, t["error"].to_numpy()) for m, t in found.items()}
        plots.curves(ax, lines, "Training rows", "Error rate on new rows")
        canvas.level(ax, found["lda"]["noise"][0], "Bayes rule", "upper right")
        ax.set_xscale("log")
        ax.set_xticks(rows, [f"{n:,}" for n in rows])
        ax.minorticks_off()
        canvas.in_percent(ax)
    return Drawing(
        "Learning curves of LDA and QDA",
        figure,
        "In ten dimensions QDA estimates 110 covariance parameters to LDA's 55, so "
        "with few rows it loses even where it is the right model. More rows cure its "
        "variance. No number of rows cures the bias of LDA.",
    )
