"""What the lab's figures share: panels, and decision boundaries in the plane."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ...compute.jit import Floats
from ...present import plots, style
from ..learners import Named
from ..populations import Classification, Costs

# Positive on one side of a boundary and negative on the other, for rows of points.
Side = Callable[[Floats], Floats]

_STEPS = 320  # of the grid on which boundaries are traced


class Drawing(NamedTuple):
    title: str
    figure: Figure
    explanation: str


def panels(*titles: str, **shared: Any) -> tuple[Figure, list[Axes]]:
    """Axes side by side, on a figure that needs no display."""
    size = (5.6, 4.0) if len(titles) == 1 else (4.3 * len(titles), 3.9)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(1, len(titles), squeeze=False, **shared)[0].tolist()
    for ax, title in zip(axes, titles, strict=True):
        style.axes(ax).set_title(title, fontsize=11, color=style.INK)
    return figure, axes


def level(ax: Axes, height: float, label: str, where: str = "best") -> None:
    line = ax.axhline(height, color=style.MUTED, linestyle="--", linewidth=1.2)
    style.legend(ax, [(line, label)], where)


def in_percent(ax: Axes) -> None:
    """The y axis in whole percent, with ticks that are whole too."""
    ax.locator_params(axis="y", steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")


def learned(
    population: Classification, method: str, x: Floats, y: NDArray[Any], **options: Any
) -> Side:
    """How far a method, fitted to two classes, favours the second."""
    costs = Costs.of(None, population.classes)
    learner = Named.of(method, options, population, costs)
    return lambda at: learner.probabilities(x, y, at)[1] - 0.5


def true(population: Classification) -> Side:
    return lambda at: population.probabilities(at)[:, 1] - 0.5


def error_rate(population: Classification, side: Side) -> float:
    """Over the population, by the same inputs for every rule."""
    x = population.sample(50_000, seed=1)[0]
    return float(population.risk(x, (side(x) > 0).astype(int)).mean())


def scatter(ax: Axes, x: Floats, y: NDArray[Any]) -> None:
    """The rows, in a square window with equal scales."""
    labels = [f"Class {k}" for k in range(y.max() + 1)]
    plots.classes(ax, x[:, 0], x[:, 1], y, labels, ("x₁", "x₂"))
    for dots in ax.lines:
        dots.set(markersize=5, alpha=0.8)
    middle = (x.min(axis=0) + x.max(axis=0)) / 2
    low, high = (middle + sign * 0.55 * np.ptp(x, axis=0).max() for sign in (-1, 1))
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
    ax.grid(False)


def on_grid(ax: Axes, function: Callable[[Floats], Any]) -> Sequence[NDArray[Any]]:
    """The window's two axes, and the function over it."""
    across, up = (np.linspace(*ends, _STEPS) for ends in (ax.get_xlim(), ax.get_ylim()))
    points = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    return across, up, function(points).reshape(_STEPS, _STEPS)


def boundaries(
    ax: Axes, sides: Mapping[str, Side], *, colours: Sequence[str] = (style.INK,)
) -> None:
    """A solid line for each colour given, and a dashed one for what follows them."""
    for number, (label, side) in enumerate(sides.items()):
        solid = number < len(colours)
        colour, dashes = (colours[number], "-") if solid else (style.INK, "--")
        ax.contour(
            *on_grid(ax, side), [0], colors=colour, linestyles=dashes, linewidths=1.5
        )
        (key,) = ax.plot([], [], dashes, color=colour)
        style.legend(ax, [(key, label)], "lower left")
