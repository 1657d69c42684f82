"""A result as headings, paragraphs and grids, and its rendering as text or HTML."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.cells import cell_len, chop_cells

WIDTH = 80
_GAP = "  "
_WIDEST_LABEL = 34  # a longer row label gets a line of its own
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"([<+-]?[\d,]+)((?:\.\d+)?(?:e[-+]\d+)?%?)")


@dataclass(frozen=True, slots=True)
class Heading:
    text: str


@dataclass(frozen=True, slots=True)
class Paragraph:
    """Lines, each wrapped on its own."""

    lines: Sequence[str]
    bullets: bool = False


@dataclass(frozen=True, slots=True)
class Grid:
    """The first column labels the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    optional: int = 0  # how many of the last columns to drop sooner than fold


Block = Heading | Paragraph | Grid


class Printable:
    """A result that shows its `blocks` in a terminal and in a notebook."""

    __slots__ = ()

    def blocks(self) -> list[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self.blocks())

    def _repr_html_(self) -> str:
        return as_html(self.blocks())


def say(*lines: str) -> Paragraph:
    return Paragraph([line for line in lines if line])


def as_text(blocks: Sequence[Block]) -> str:
    lines: list[str] = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        if before is not None and not isinstance(before, Heading):
            lines.append("")
        if isinstance(block, Heading):
            lines += wrap(block.text)
            lines.append("-" * cell_len(lines[-1]))
        elif isinstance(block, Paragraph):
            for line in block.lines:
                lines += wrap(line, "- ", "  ") if block.bullets else wrap(line)
        else:
            lines += _grid_lines(block)
    return "\n".join(line.rstrip() for line in lines)


def as_html(blocks: Sequence[Block]) -> str:
    """Every piece of text is escaped here, so users' labels stay text."""

    def tag(name: str, text: str, style: str = "") -> str:
        return f"<{name}{style}>{html.escape(text)}</{name}>"

    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(tag("h3", block.text))
        elif isinstance(block, Paragraph) and block.bullets:
            parts.append(f"<ul>{''.join(tag('li', line) for line in block.lines)}</ul>")
        elif isinstance(block, Paragraph):
            parts.append(f"<p>{'<br>'.join(map(html.escape, block.lines))}</p>")
        else:
            left = ' style="text-align:left"'
            head = tag("th", block.header[0], left) + "".join(
                tag("th", c) for c in block.header[1:]
            )
            rows = (
                [tag("th", name, left), *(tag("td", c) for c in rest)]
                for name, *rest in block.rows
            )
            body = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
            parts.append(
                f"<div><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"
            )
    return "\n".join(parts)


def wrap(text: str, first: str = "", rest: str = "") -> list[str]:
    """Break at spaces, counting a wide character, such as a kanji, as two."""
    lines, empty = [first], True
    for word in _plain(text).split():
        for piece in chop_cells(word, WIDTH - len(rest)):
            if not empty and cell_len(lines[-1]) + 1 + cell_len(piece) > WIDTH:
                lines.append(rest)
                empty = True
            lines[-1] += piece if empty else f" {piece}"
            empty = False
    return lines


def _plain(text: str) -> str:
    """A label must not be able to move the cursor or break a line."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _grid_lines(grid: Grid) -> Iterator[str]:
    labels, *cells = (
        [_plain(c) for c in column]
        for column in zip(grid.header, *grid.rows, strict=True)
    )
    columns = [_aligned(column) for column in cells]
    widths = [len(_GAP) + cell_len(column[0]) for column in columns]
    margin = max(map(cell_len, labels))
    if grid.optional and margin + sum(widths) > WIDTH:
        columns, widths = columns[: -grid.optional], widths[: -grid.optional]
    if margin + sum(widths) > WIDTH:
        margin = min(margin, _WIDEST_LABEL)
    start = 0
    while start < len(columns):  # columns that do not fit continue below, as in R
        stop = start + 1
        while stop < len(columns) and margin + sum(widths[start : stop + 1]) <= WIDTH:
            stop += 1
        if start:
            yield ""
        for label, *row in zip(labels, *columns[start:stop], strict=True):
            alone = cell_len(label) > margin
            if alone:
                yield from wrap(label)
            lead = "" if alone else label
            yield (
                lead + " " * (margin - cell_len(lead)) + "".join(_GAP + c for c in row)
            )
        start = stop


def _aligned(column: list[str]) -> list[str]:
    """Right-aligned, with the numbers' decimal points under each other."""
    parts = [_NUMBER.fullmatch(cell) for cell in column[1:]]
    tail = max((len(part[2]) for part in parts if part), default=0)
    cells = [
        cell + " " * (tail - len(part[2])) if part else cell
        for cell, part in zip(column, [None, *parts], strict=True)
    ]
    width = max(map(cell_len, cells))
    return [" " * (width - cell_len(cell)) + cell for cell in cells]
