"""Drawing from arrays. Each function draws on the axes, or new ones, and returns them.

No statistic is computed here.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import (
    LogLocator,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
    StrMethodFormatter,
)

from ..compute.jit import Floats, Ints
from ..decisions.intervals import Estimate
from . import style
from .numbers import short

Curves = Mapping[str, tuple[Floats, Floats]]  # x and y, by the label in the legend
Point = tuple[float, float]

_MOST_ENTRIES = 12  # a longer legend would hide the plot
_LARGEST_RATIO = 1e30  # one beyond this may be infinite, and is drawn here
_SERIES = "series"  # marks the curves, so that a second call takes the next colours


def curves(
    ax: Axes | None, lines: Curves, x: str, y: str, *, legend: str = "best"
) -> Axes:
    """Lines, thinned if they are long. An empty label stays out of the legend."""
    ax = style.axes(ax)
    start = sum(line.get_gid() == _SERIES for line in ax.lines)
    entries = []
    for number, (label, points) in enumerate(lines.items(), start):
        (line,) = ax.plot(
            *style.thinned(*points),
            color=style.colour(number),
            linestyle=style.dashes(number),
            linewidth=1.7,
            gid=_SERIES,
            zorder=3 - number / 1000,  # the first is the one that matters most
        )
        entries.append((line, label))
    style.name_axes(ax, x, y)
    style.legend(ax, entries[:_MOST_ENTRIES], legend)
    return ax


def roc(ax: Axes | None, lines: Curves, rule: Point | None = None) -> Axes:
    """True against false positive rate. `rule` is where the decision rule lies."""
    ax = curves(
        ax,
        lines,
        "False alarms (1 − specificity)",
        "Cases found (sensitivity)",
        legend="lower right",
    )
    _diagonal(ax, 1)
    if rule:
        _mark(ax, rule, "The rule", "lower right")
    return _shares(ax)


def precision_recall(ax: Axes | None, lines: Curves) -> Axes:
    """Precision against recall."""
    ax = curves(ax, lines, "Cases found (recall)", "Alarms that are right (precision)")
    # Precision is not linear between thresholds. Steps enclose the average precision.
    for line in ax.lines[-len(lines) :]:
        line.set_drawstyle("steps-pre")
    return _shares(ax)


def calibration(
    ax: Axes | None,
    predicted: Floats,
    observed: Floats,
    bounds: tuple[Floats, Floats],
    positive: str,
) -> Axes:
    """Each bin's observed share, with its interval, against its mean probability."""
    ax = style.axes(ax)
    colour = style.colour(sum(line.get_gid() == _SERIES for line in ax.lines))
    ax.plot(predicted, observed, "o-", color=colour, markersize=4.5, gid=_SERIES)
    ax.vlines(predicted, *bounds, color=colour, linewidth=1.2, alpha=0.55)
    top = min(1.05 * max(predicted.max(), bounds[1].max()), 1)
    _diagonal(ax, top)
    style.name_axes(ax, f'Predicted chance of "{positive}"', "Observed share")
    return _shares(ax, top)


def cost_by_threshold(
    ax: Axes | None,
    threshold: Floats,
    loss: Floats,
    names: tuple[str, str],
    *,
    chosen: float | None = None,
    constant: float | None = None,
) -> Axes:
    """`names` are the axes'. `chosen` is the rule's threshold."""
    ax = curves(ax, {"": (threshold, loss)}, *names)
    ax.lines[-1].set_drawstyle("steps-post")
    entries = []
    if chosen is not None:
        line = ax.axvline(chosen, color=style.colour(1), linewidth=1.2)
        entries.append((line, f"The rule: {short(chosen, 3)}"))
    if constant is not None:
        line = ax.axhline(constant, color=style.MUTED, linestyle="--", linewidth=1)
        entries.append((line, "Best constant decision"))
        # Calling every row positive can cost so much that it flattens the rest.
        least = float(loss.min())
        reach = max(constant - least, abs(constant) / 4)
        if loss.max() > constant + reach > least:
            ax.set_ylim(least - reach / 2, constant + reach)
    style.legend(ax, entries, "upper right")
    return ax


def loss_by_k(
    ax: Axes | None, k: Floats, loss: Floats, name: str, chosen: int | None = None
) -> Axes:
    ax = curves(ax, {"": (k, loss)}, "Neighbours (k)", name)
    ax.set_xscale("log")
    ticks = [m * 10**e for e in range(7) for m in (1, 2, 5)]
    ax.set_xticks([tick for tick in ticks if k.min() <= tick <= k.max()] or k)
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_locator(NullLocator())
    if chosen is not None:
        _mark(ax, (chosen, float(loss[k == chosen][0])), f"Chosen: k = {chosen}")
    return ax


def intervals(
    ax: Axes | None,
    labels: Sequence[str],
    estimates: Sequence[Estimate],
    name: str,
    *,
    strong: Sequence[bool],
    reference: float | None = None,
) -> Axes:
    """A dot and a bar for each estimate, in grey unless it is `strong`."""
    ax = style.axes(ax)
    value, low, high = np.reshape(estimates, (-1, 3)).T
    rows = np.arange(len(labels))
    colours = [style.colour(0) if own else style.MUTED for own in strong]
    ax.hlines(rows, low, high, colors=colours, linewidth=2, alpha=0.6)
    ax.scatter(value, rows, s=34, c=colours, zorder=3)
    if reference is not None:
        ax.axvline(reference, color=style.MUTED, linestyle="--", linewidth=1)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)
    style.name_rows(ax, labels)
    style.name_axes(ax, name)
    return ax


def ratios(
    ax: Axes | None,
    labels: Sequence[str],
    estimates: Sequence[Estimate],
    name: str,
    *,
    strong: Sequence[bool],
    reference: float = 1,
) -> Axes:
    """As `intervals`, on a scale where a half and a double are equally far from 1."""
    within = np.clip(estimates, 1 / _LARGEST_RATIO, _LARGEST_RATIO)
    ax = style.axes(ax)
    ax.set_xscale("log")
    rows = [Estimate(*row) for row in within]
    intervals(ax, labels, rows, name, strong=strong, reference=reference)
    low, high = ax.get_xlim()
    if high / low < 6:
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if high / low < 100 else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=steps, numticks=5))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(NullLocator())
    return ax


def residuals(ax: Axes | None, fitted: Floats, residual: Floats, target: str) -> Axes:
    ax = style.axes(ax)
    _dots(ax, fitted, residual, 0)
    ax.axhline(0, color=style.INK, linewidth=1)
    style.name_axes(ax, f"Predicted {target}", "Actual less predicted")
    return ax


def classes(
    ax: Axes | None,
    x: Floats,
    y: Floats,
    codes: Ints,
    labels: Sequence[str],
    names: tuple[str, str],
) -> Axes:
    """Rows as points, by class. `codes` are positions in `labels`."""
    ax = style.axes(ax)
    entries = []
    for code in np.unique(codes).tolist():
        own = codes == code
        dots = _dots(ax, x[own], y[own], code)
        dots.set_zorder(3 - own.mean())  # a rare class lies on top
        entries.append((dots, labels[code]))
    style.name_axes(ax, *names)
    style.legend(ax, entries if len(entries) <= _MOST_ENTRIES else [], "above")
    return ax


def histograms(
    ax: Axes | None, edges: Floats, shares: Mapping[str, Floats], name: str
) -> Axes:
    """Each class's share of rows between the edges."""
    ax = style.axes(ax)
    entries = [
        (ax.stairs(share, edges, fill=True, color=style.colour(k), alpha=0.5), label)
        for k, (label, share) in enumerate(shares.items())
    ]
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.name_axes(ax, name, "Share of the class")
    style.legend(ax, entries if len(entries) <= _MOST_ENTRIES else [])
    return ax


def regions(
    ax: Axes | None, x: Floats, y: Floats, code: Ints, labels: Sequence[str]
) -> Axes:
    """Shade a grid, (len(y), len(x)), by its positions in `labels`. -1 stays blank."""
    ax = style.axes(ax)
    entries = []
    for k in np.unique(code[code >= 0]).tolist():
        colour = style.colour(k)
        ax.contourf(x, y, 1.0 * (code == k), [0.5, 1.5], colors=[colour], alpha=0.16)
        entries.append((Patch(color=colour, alpha=0.25, linewidth=0), labels[k]))
    ax.grid(False)
    style.legend(ax, entries if len(entries) <= _MOST_ENTRIES // 2 else [], "above")
    return ax


def _dots(ax: Axes, x: Floats, y: Floats, number: int) -> Artist:
    return ax.plot(
        x,
        y,
        linestyle="none",
        marker=style.marker(number),
        markersize=3.6,
        markeredgewidth=0,
        color=style.colour(number),
        alpha=0.65,
    )[0]


def _mark(ax: Axes, point: Point, label: str, legend: str = "best") -> None:
    (dot,) = ax.plot(*point, "o", color=style.INK, markeredgecolor="white", zorder=4)
    dot.set_markersize(7.5)
    style.legend(ax, [(dot, label)], legend)


def _diagonal(ax: Axes, top: float) -> None:
    ax.plot([0, top], [0, top], "--", color=style.MUTED, linewidth=1, zorder=1)


def _shares(ax: Axes, top: float = 1) -> Axes:
    limits = (-0.02 * top, 1.02 * top)
    ax.set(xlim=limits, ylim=limits)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return ax
