"""The look that all plots share, and how users' labels get onto them as plain text.

Nothing here changes Matplotlib's global settings.
"""

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len, chop_cells, set_cell_size

from ..compute.jit import Floats

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a")
INK, MUTED, FAINT = "#1f2933", "#6b7684", "#e6e9ed"
SIZE = (4.6, 3.4)  # inches: the text stays legible at a phone's width
MOST_POINTS = 600  # on one curve

OWN = "oddsmith"  # labels axes whose figure is ours to resize

_LINE = 26  # of a label, in cells
_MARKERS = "o^sDvP"
_DASHES = ("-", "--", ":", "-.")
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "Yu Gothic",
    "Meiryo",
    "Microsoft YaHei",
    "Malgun Gothic",
    "IPAexGothic",
    "IPAGothic",
)


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def marker(number: int) -> str:
    """Six shapes against seven colours, so that 42 series differ."""
    return _MARKERS[number % len(_MARKERS)]


def dashes(number: int) -> str:
    """Solid until the colours run out."""
    return _DASHES[number // len(COLOURS) % len(_DASHES)]


def axes(ax: Axes | None = None) -> Axes:
    """The given axes or new ones, with a light frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
        ax.set_label(OWN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(color=MUTED, labelsize=9)
    ax.grid(color=FAINT, linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def plain() -> dict[str, Any]:
    """Text properties under which "$" is a dollar sign, and kanji find a font."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families()}


def shortened(label: str, most: int = _LINE) -> str:
    """On one line, and narrow enough to leave room for the plot itself."""
    label = " ".join(label.split())
    if cell_len(label) <= most:
        return label
    # The end is kept too, as that is where a level's name is.
    tail = set_cell_size(label[::-1], most // 2 - 1)[::-1].lstrip()
    return f"{set_cell_size(label, most // 2).rstrip()}…{tail}"


def name_axes(ax: Axes, x: str, y: str = "") -> None:
    ax.set_xlabel(shortened(x, 50), **plain())
    ax.set_ylabel(shortened(y, 40), **plain())


def name_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Label y = 0, 1, ... from the top down."""
    names = [*map(_wrapped, labels)]
    ax.set_yticks(range(len(names)), names, linespacing=1, **plain())
    if ax.get_label() == OWN and any("\n" in name for name in names):
        height = max(SIZE[1], 0.6 + 0.34 * len(names))
        cast(Figure, ax.figure).set_figheight(height)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], where: str = "best"
) -> None:
    """Add to the legend, so that several calls can share one axes.

    `where` is one of Matplotlib's places, or "above" for a plot with no empty corner.
    """
    known: list[tuple[Any, str]] = []
    if before := ax.get_legend():
        texts = (text.get_text() for text in before.get_texts())
        known += zip(before.legend_handles, texts, strict=True)
    most = 26 if where == "above" else 36
    earlier = {label for _, label in known}
    known += [
        (artist, name)
        for artist, label in entries
        if (name := shortened(label, most)) and name not in earlier
    ]
    if not known:
        return
    place: dict[str, Any] = {"loc": where}
    if where == "above":
        wide = sum(cell_len(label) + 5 for _, label in known) > 58
        columns = 2 if wide else len(known)
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": columns}
    # Matplotlib drops a label that starts with "_", so the words go in afterwards.
    box = ax.legend(
        [artist for artist, _ in known],
        ["-"] * len(known),
        fontsize=8.5,
        edgecolor="none",
        framealpha=0.85,
        labelspacing=0.3,
        columnspacing=0.8,
        borderaxespad=0.2,
        handlelength=1.5,
        handletextpad=0.5,
        **place,
    )
    for text, (_, label) in zip(box.get_texts(), known, strict=True):
        text.set(text=label, **plain())


def thinned(x: Floats, y: Floats, most: int = MOST_POINTS) -> tuple[Floats, Floats]:
    """About `most` of a curve's points, evenly along it, with its ends and extremes."""
    if len(x) <= most:
        return x, y
    step = sum(np.abs(np.diff(v)) / (np.ptp(v) or 1) for v in (x, y))
    along = np.r_[0, np.cumsum(step)]
    after = np.searchsorted(along, np.linspace(0, along[-1], most // 2))
    # Both ends of each step that is passed, so that a jump stays a jump.
    chosen = np.r_[after, after - 1, y.argmin(), y.argmax(), len(x) - 1]
    kept = np.unique(chosen.clip(0, len(x) - 1))
    return x[kept], y[kept]


def _wrapped(label: str) -> str:
    """On two lines if need be, broken at a space where one leaves both short enough."""
    label = shortened(label, 2 * _LINE - 2)  # a wide letter may not fit a line's end
    if cell_len(label) <= _LINE:
        return label
    breaks = [[label[:i], label[i + 1 :]] for i, c in enumerate(label) if c == " "]
    fitting = (lines for lines in breaks if max(map(cell_len, lines)) <= _LINE)
    return "\n".join(next(fitting, chop_cells(label, _LINE)))


@functools.cache
def _families() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["sans-serif", *(name for name in _WIDE_FONTS if name in installed)]
