"""`prepare` for a table in pieces.

The rows are parsed once and kept, on disk or on the workers. The question and the
design are then learned as usual, from witnesses: a few rows that between them hold
every class and level.
"""

import functools
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..compute.centre import coarse_medians
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.pieces import SAMPLE_ROWS, Pieces, each
from ..decisions.labels import firsts, places_among
from ..errors import NeedsWholeTable
from ..present.progress import Passes
from ..tables import batches, cells, vocabulary
from ..tables.columns import Columns, Labels
from ..tables.design import Design
from ..tables.expressions import evaluate, learn_from
from ..tables.syntax import Node
from ..tables.table import Table, option
from ..tables.vocabulary import Held, Style, Vocabulary
from . import training as whole
from .batched import Batches, joined, require_rows, stacked, totals_of
from .cases import Cases
from .question import Question
from .training import MOST_CLASSES, Outline, Recipe, Request, Training
from .usable import Gaps, check_finite, data_rows, usable_rows

_LEAST_WITNESSES = 200


class _Piece(NamedTuple):
    """The usable rows of a piece, and what was found on the way to them."""

    table: Table  # with no columns: it tells where a row stands
    kept: Ints
    columns: Columns
    gaps: Gaps
    styles: dict[str, Style]
    notes: dict[str, tuple[str, ...]]


class _First(NamedTuple):
    """A piece after the first pass."""

    held: Held
    single: dict[str, float]
    piece: _Piece | None  # if it has no text, and so waits for no other piece


class _Census(NamedTuple):
    """Without its rows: what is known of a piece."""

    kept: int
    rows: int
    gaps: Gaps
    styles: dict[str, Style]
    notes: dict[str, tuple[str, ...]]


class _Places:
    """Each case's row in the table, gathered only if asked for."""

    def __init__(self, pieces: Pieces[_Piece], rows: list[int]) -> None:
        self.pieces, self.starts = pieces, np.cumsum([0, *rows])

    def __getitem__(self, rows: Any) -> Ints:
        require_rows(int(self.starts[-1]), 2)
        kept = each(self.pieces, lambda piece: piece.kept.copy())
        places = [own + start for own, start in zip(kept, self.starts, strict=False)]
        return np.asarray(np.concatenate(places)[rows])


def prepare_by_size(
    formula: str,
    data: Any,
    request: Request,
    *,
    classes: bool | None = None,
    also: Sequence[str] = (),
) -> Training:
    """As `prepare`, in pieces if the table is large or on a cluster."""
    recipe = Recipe.of(formula, data, request, classes, also)
    return batches.by_size(
        data,
        recipe.selection,
        request.read,
        Passes(),
        lambda: whole.of_whole(recipe, data),
        lambda tables: _of_pieces(recipe, tables),
    )


def _of_pieces(recipe: Recipe, tables: Pieces[Table]) -> Training:
    _load_first_kernel()
    like = tables.map(_bare).first()
    outline = recipe.outline(like)
    pieces, notes, single = _parsed(tables, outline, like)
    census = each(
        pieces, lambda p: _Census(len(p.kept), p.table.rows, p.gaps, p.styles, p.notes)
    )
    sizes = np.array([c.kept for c in census])
    count = int(sizes.sum())
    learned = _agreed(census, list(outline.roles))
    recipe.warn_of_classes(learned)
    gaps = sum((Counter(c.gaps.by_column) for c in census), Counter[str]())
    dropped = Gaps(
        sum(c.rows for c in census),
        {name: gaps[name] for name in learned if gaps[name]},
        sum(c.gaps.missing for c in census),
        sum(c.gaps.zeros for c in census),
    ).notes(recipe.weights)

    places = _Places(pieces, [c.rows for c in census])
    pieces = pieces.only(np.flatnonzero(sizes).tolist())
    unweighted = pieces.map(lambda p: (p.columns, len(p.kept), NO_FLOATS))
    factors = dict.fromkeys(f for term in outline.terms for f in term)
    nodes = {node: learn_from(node, unweighted) for node in factors}
    witnesses, seen = _witnesses(
        pieces, recipe.formula.target, [*nodes.values()], count
    )
    question, few, target_notes = recipe.question(outline, learned, witnesses, seen)
    terms = [tuple(nodes[f] for f in term) for term in outline.terms]
    design = Design.learn(outline.intercept, terms, few.columns, seen)
    stride = count // SAMPLE_ROWS | 1

    def checked(piece: _Piece) -> tuple[Cases, Floats]:
        cases = _cases(piece, question, single)
        check_finite(piece.table, piece.kept, question, design, cases)
        # Two at least, to show whether the costs differ by row.
        some = cases.take(np.r_[0 : cases.count : stride, cases.count - 1])
        return some, totals_of(cases)

    some, totals = zip(*each(pieces, checked), strict=True)
    cases = pieces.map(lambda piece: _cases(piece, question, single))
    notes += [note for found in learned.values() for note in found.notes]
    return Training(
        question,
        design,
        Batches(cases, np.array(totals), joined(some)),
        outline.terms,
        places,
        None,
        (*notes, *dropped, *target_notes),
    )


@functools.cache
def _load_first_kernel() -> None:
    """That takes a quarter of a second, which the reading can hide."""
    threading.Thread(target=coarse_medians, args=(np.zeros((1, 1)), NO_FLOATS)).start()


def _bare(table: Table) -> Table:
    return replace(table, frame=table.frame.clear(), index=None, parts=(), ragged={})


def _parsed(
    tables: Pieces[Table], outline: Outline, like: Table
) -> tuple[Pieces[_Piece], list[str], dict[str, float]]:
    """The pieces, the notes on reading them, and the columns of single precision."""
    roles, weights = outline.roles, outline.weights

    def hold(table: Table) -> _First:
        table = data_rows(table) if table.rows else table
        own = vocabulary.hold(table, roles)
        piece = None if own.table.frame.width else _settled(own, roles, {}, weights)
        return _First(own, whole.roundings(table, roles), piece)

    held = tables.map(hold).kept()
    found = each(held, lambda p: (_bare(p.held.table), p.single))
    filled = [table for table, _ in found if table.rows]
    if not filled:
        data_rows(like)
    leans = [table.lean for table in filled]
    if min(leans) < 0 <= max(leans) and not like.options.decimal_mark:
        raise NeedsWholeTable(
            "The files differ in their decimal mark or separator. Make them alike, "
            f"or give the mark, as in {option('decimal', '.')}."
        )
    like = replace(filled[0], lean=min(leans, key=abs))
    wordy = any(table.frame.width for table, _ in found)
    known = (
        vocabulary.vocabularies(held.map(lambda p: p.held), roles, like)
        if wordy
        else {}
    )
    pieces = held.map(lambda p: p.piece or _settled(p.held, roles, known, weights))
    return (
        pieces.kept() if wordy else pieces,
        list(dict.fromkeys(note for table, _ in found for note in table.notes)),
        {name: size for _, single in found for name, size in single.items()},
    )


def _settled(
    held: Held,
    roles: dict[str, cells.Role],
    known: dict[str, Vocabulary],
    weights: Node | None,
) -> _Piece:
    found = {name: vocabulary.learn(held, name, roles[name], known) for name in roles}
    columns = {name: learned.values for name, (learned, _) in found.items()}
    table = replace(held.table, frame=held.table.frame.select())
    kept, gaps = usable_rows(table, columns, weights)
    if len(kept) < table.rows:
        columns = {name: values[kept] for name, values in columns.items()}
    return _Piece(
        table,
        kept,
        columns,
        gaps,
        {name: style for name, (_, style) in found.items() if style},
        {name: learned.notes for name, (learned, _) in found.items()},
    )


def _agreed(census: list[_Census], names: list[str]) -> dict[str, cells.Learned]:
    """How each column was read, without its values."""
    found = {}
    for name in names:
        styles = [c.styles[name] for c in census if name in c.styles]
        style = styles[0] if styles else Style("number", "", False, "")
        for other in styles[1:]:
            style = style.merge(other, name)
        notes = next((c.notes[name] for c in census if c.notes[name]), ())
        found[name] = cells.Learned(np.empty(0), style.kind, style.decimal, notes)
    return found


def _witnesses(
    pieces: Pieces[_Piece], target: Node, nodes: list[Node], count: int
) -> tuple[Columns, int]:
    def telling(columns: Columns) -> Columns:
        rows = len(next(iter(columns.values())))
        found = [*columns.values(), *(evaluate(node, columns, rows) for node in nodes)]
        levels = [firsts(v.codes) for v in found if isinstance(v, Labels)]
        y = evaluate(target, columns, rows)
        values = y.codes if isinstance(y, Labels) else y
        # More values than there may be classes show that the target is a number.
        if len(own := firsts(values[: 4 * MOST_CLASSES])) <= MOST_CLASSES:
            own = firsts(values)
        bad = np.flatnonzero(~np.isfinite(values))[:1]
        chosen = np.unique(np.concatenate([own[: MOST_CLASSES + 1], bad, *levels]))
        return {name: values[chosen] for name, values in columns.items()}

    def merge(a: Columns, b: Columns) -> Columns:
        return telling({name: stacked([a[name], b[name]]) for name in a})

    columns = pieces.reduce(lambda piece: telling(piece.columns), merge)
    found = len(next(iter(columns.values())))
    # Repeated, so that having a level to each row does not look like an identifier.
    rows = np.arange(min(count, max(2 * found, _LEAST_WITNESSES))) % found
    return {name: values[rows] for name, values in columns.items()}, len(rows)


def _cases(piece: _Piece, question: Question, single: dict[str, float]) -> Cases:
    count = len(piece.kept)
    y: Any = evaluate(question.target, piece.columns, count)
    if not isinstance(y, Labels):
        y = places_among(question.classes, y) if question.classes else np.array(y)
    elif question.classes:
        y = y.among(question.classes)
    else:  # booleans as numbers; or undefined somewhere, which is then refused
        y = np.array([*y.levels, np.nan], float)[y.codes]
    return replace(Cases.of(question, piece.columns, count, y), rounding=single)
