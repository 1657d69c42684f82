"""The report as one HTML page, which has no script and fetches nothing."""

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import style
from .document import Block, Grid, as_html, say

MOST_ROWS, MOST_COLUMNS, MOST_BLOCKS = 60, 16, 30

# Text in an SVG has its angle brackets escaped, so this finds only real tags.
_TAG = re.compile(r"<[^>]+>")
_PLACE = re.compile(r' (?:d|x|y)="[^"]*"')
_NEEDLESS = re.compile(r' xmlns(?::\w+)?="[^"]*"|(?<=<g) id="[^"]*"')


class Picture(NamedTuple):
    title: str
    caption: str
    svg: Markup


class Tile(NamedTuple):
    """A headline number."""

    value: str
    meaning: str


class Lead(NamedTuple):
    """What the page opens with."""

    headline: str
    lines: Sequence[str]
    tiles: Sequence[Tile] = ()
    basis: str = ""  # how the numbers were measured
    favourable: bool = False


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block] = ()
    pictures: Sequence[Picture] = ()


@dataclass(frozen=True, slots=True)
class Page:
    title: str
    subtitle: str
    lead: Lead
    sections: Sequence[Section]
    command: str
    version: str


def picture(title: str, caption: str, draw: Callable[[Axes], object]) -> Picture:
    """Draw without pyplot, and whatever the user's Matplotlib settings are."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        # The salt keeps identifiers the same between runs, and apart between plots.
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": title})
        # It is the reader's browser that finds the fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does")
        figure = Figure(figsize=style.SIZE, layout="constrained")
        draw(figure.add_subplot(label=style.OWN))
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text := io.StringIO(), format="svg", metadata=nothing)
    svg = text.getvalue()
    svg = _TAG.sub(_lean, svg[svg.index("<svg") :])
    return Picture(title, caption, Markup(re.sub(r">\s*\n\s*<", "><", svg)))


def render(page: Page) -> str:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["html"] = lambda blocks: Markup(as_html(_clipped(blocks)))
    source, css = (
        resources.files(__package__).joinpath(name).read_text("utf-8")
        for name in ("report.html", "report.css")
    )
    return environment.from_string(source).render(page=page, css=Markup(css))


def _lean(tag: re.Match[str]) -> str:
    """Places to a tenth of a point: smaller, and too coarse to give back a row."""

    def rounded(place: re.Match[str]) -> str:
        return re.sub(r"-?\d+\.\d+", lambda n: f"{float(n[0]):.1f}", place[0])

    return " ".join(_PLACE.sub(rounded, _NEEDLESS.sub("", tag[0])).split())


def _clipped(blocks: Sequence[Block]) -> list[Block]:
    """Hundreds of classes or columns would make a page that nobody could open."""
    found: list[Block] = []
    for block in blocks[:MOST_BLOCKS]:
        if not isinstance(block, Grid):
            found.append(block)
            continue
        rows, columns = len(block.rows), len(block.header) - 1
        header, *body = (
            row[: MOST_COLUMNS + 1] for row in (block.header, *block.rows[:MOST_ROWS])
        )
        found.append(Grid(header, body))
        cut = [
            f"{most} of {size:,} {what}"
            for most, size, what in (
                (MOST_ROWS, rows, "rows"),
                (MOST_COLUMNS, columns, "columns"),
            )
            if size > most
        ]
        found += [say(f"Only the first {' and '.join(cut)} are shown.")] if cut else []
    if len(blocks) > MOST_BLOCKS:
        found.append(say("The rest is too long for this page. Print the model for it."))
    return found
