"""Exact neighbours among training rows that lie in pieces.

A query's neighbours are among the neighbours that it has in each piece. So pieces
summarise to those rows, summaries merge by keeping the nearest again, and the
usual search is made among what is left. Here a block's offset holds its rows' numbers.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, SupportsIndex, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..compute import cluster, memory, threads
from ..compute.blocks import Block, Rows, Source, as_floats, joined_blocks
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.pieces import Pieced, Pieces, Resident, each
from .base import Names, class_weights
from .neighbours import (
    MOST_TUNING_ROWS,
    Criterion,
    NeighboursFit,
    Voters,
    check_k,
    content_hashes,
    inverse_deviations,
    sample_by_content,
    with_best_k,
)

S = TypeVar("S")

_CANDIDATES = 1 << 19  # about the most rows in a summary, which bounds the queries
_MARGIN = 1 + 1e-9  # rows that rounding might tie are kept, for the vote to settle

_Indexed = tuple[Block, Voters]


@dataclass(frozen=True, slots=True, eq=False)
class _ScatteredVoters:
    """As `Voters`. It may be called on a worker, which then asks the others."""

    pieces: Pieces[_Indexed]
    scale: Floats
    classes: int
    median: bool
    heaviest: float

    def vote(
        self,
        queries: NDArray[Any],
        ks: Ints,
        *,
        by_distance: bool,
        own: Ints | None = None,
    ) -> Floats:
        scale, classes, median = self.scale, self.classes, self.median

        def of_span(span: slice) -> Floats:
            some, numbers = as_floats(queries[span]), own if own is None else own[span]

            def among(near: Block) -> Floats:
                voters = Voters(near.x, near.y, near.weight, scale, classes, median)
                left = None if numbers is None else near.offset.searchsorted(numbers)
                return voters.vote(some, ks, by_distance=by_distance, own=left)

            reach = ks[-1] + (0 if own is None else self.heaviest)
            return self._among_near(some, reach, among, weighted=True)

        none = np.empty((0, len(ks), max(classes, 1)))
        return np.concatenate([none, *map(of_span, _spans(len(queries), ks[-1]))])

    def nearest(self, queries: NDArray[Any], k: int) -> tuple[Floats, Ints]:
        scale = self.scale

        def of_span(span: slice) -> tuple[Floats, Ints]:
            some = as_floats(queries[span])

            def among(near: Block) -> tuple[Floats, Ints]:
                distance, rows = _indexed(near, scale)[1].nearest(some, k)
                return distance, near.offset[rows].astype(np.int64)

            return self._among_near(some, k, among, weighted=False)

        distances, rows = zip(*map(of_span, _spans(len(queries), k)), strict=True)
        return np.concatenate(distances), np.concatenate(rows)

    def _among_near(
        self, queries: Floats, k: float, work: Callable[[Block], S], *, weighted: bool
    ) -> S:
        scale = self.scale

        def near(indexed: _Indexed) -> Block:
            return _near(indexed, queries, k, weighted)

        found = self.pieces.merged(
            near, lambda a, b: near(_indexed(joined_blocks([a, b]), scale))
        )
        return found.map(work).first()


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ScatteredFit(NeighboursFit):
    """Its `x`, `y` and `weight` have no rows. `whole` fetches them."""

    by_class: Floats  # as `class_totals` gives it

    @property
    def size(self) -> int:
        return int(self.by_class[0].sum())

    @property
    def total(self) -> float:
        return float(self.by_class[1].sum())

    @property
    def heaviest(self) -> float:
        return self._scattered.heaviest

    @property
    def counts(self) -> Floats:
        return np.array(self.by_class[1])

    def tuning_rows(self) -> Ints:
        if self.size <= MOST_TUNING_ROWS:
            return np.arange(self.size)
        hashes = self._scattered.pieces.merged(
            lambda piece: [content_hashes(piece[0].x, piece[0].y)], list.__iadd__
        )
        return hashes.map(lambda own: sample_by_content(np.concatenate(own))).first()

    def leave_one_out(self, ks: Ints, rows: Ints) -> Floats:
        """The rows ascend."""
        voters, by_distance = self.voters, self.by_distance
        queries = _picked(self._scattered.pieces.map(lambda piece: piece[0]), rows)
        return queries.map(
            lambda own: voters.vote(own.x, ks, by_distance=by_distance, own=rows)
        ).first()

    def whole(self) -> NeighboursFit:
        memory.require(
            24.0 * self.size * (self.scale.size + 2),
            "A neighbour model holds its training rows, so saving it",
            "Fit it on fewer rows, or predict without saving it.",
        )
        rows = joined_blocks(each(self._scattered.pieces, lambda piece: piece[0]))
        own = {f.name: getattr(self, f.name) for f in fields(NeighboursFit)}
        own |= {"x": rows.x, "y": rows.y, "weight": rows.weight, "_voters": None}
        return NeighboursFit(**own)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """A pickle outlives the cluster, so it must hold the rows themselves."""
        if cluster.is_packing():
            return object.__reduce_ex__(self, protocol)
        return copy.copy, (self.whole(),)

    @property
    def _scattered(self) -> _ScatteredVoters:
        return cast(_ScatteredVoters, self._voters)


def fit_scattered(
    source: Pieced,
    names: Names,
    *,
    k: int | None,
    criterion: Criterion,
    standardize: bool,
    by_distance: bool,
    median: bool,
) -> NeighboursFit:
    """As `fit_neighbours`."""
    classes = len(names.classes)
    by_class = np.array(class_weights(source, classes))
    check_k(k, by_class[1].sum(), source.count, bool(source.sample.weight.size))
    scale = inverse_deviations(source, names)  # which also refuses a bad cell
    scale = scale if standardize else np.ones_like(scale)
    pieces = _numbered(source).map(lambda block: _indexed(block, scale)).kept()
    heaviest = pieces.reduce(lambda piece: float(piece[0].weights().max()), max)
    fit = ScatteredFit(
        np.empty((0, scale.size)),
        NO_FLOATS,
        NO_FLOATS,
        scale,
        classes,
        k or 1,
        standardize,
        by_distance,
        median,
        np.empty((0, 2)),
        (),
        cast(Voters, _ScatteredVoters(pieces, scale, classes, median, heaviest)),
        by_class=by_class,
    )
    return with_best_k(fit, criterion, None) if k is None else fit


def outcomes_of(source: Source, rows: Ints) -> Block:
    """Those rows, which ascend, without their x."""
    if isinstance(source, Rows):
        return source._replace(x=np.empty((len(source.y), 0))).take(rows)
    assert isinstance(source, Pieced)
    bare = _numbered(source).map(lambda block: block._replace(x=block.x[:, :0]))
    return _picked(bare, rows).first()


def _numbered(source: Pieced) -> Pieces[Block]:
    """Each piece that has rows, as one block with their numbers for its offset."""
    sizes = each(source.pieces, lambda rows: rows.shape[0])

    def numbered(piece: tuple[Rows, int]) -> Block:
        block = piece[0].take(slice(None))
        return block._replace(offset=np.arange(len(block.y), dtype=float) + piece[1])

    starts = Resident(np.cumsum([0, *sizes[:-1]]).tolist())
    filled = np.flatnonzero(sizes).tolist()
    return source.pieces.beside(starts).only(filled).map(numbered)


def _picked(blocks: Pieces[Block], rows: Ints) -> Pieces[Block]:
    """Of `_numbered`, those with these numbers, as one piece."""
    return blocks.merged(
        lambda block: [block.take(np.flatnonzero(np.isin(block.offset, rows)))],
        list.__iadd__,
    ).map(joined_blocks)


def _spans(queries: int, k: int) -> Iterable[slice]:
    return threads.spans(queries, 1 + _CANDIDATES // int(k)) if queries else ()


def _indexed(block: Block, scale: Floats) -> _Indexed:
    return block, Voters(block.x, np.zeros(len(block.y)), NO_FLOATS, scale, 0, False)


def _near(indexed: _Indexed, queries: Floats, k: float, weighted: bool) -> Block:
    """The rows in some query's neighbourhood: up to a weight of k, with all ties."""
    block, voters = indexed
    weighted = weighted and block.weight.size > 0
    weight = block.weight if weighted else np.ones(len(block.y))
    wanted, count = np.zeros(len(weight), bool), int(k / max(weight.mean(), 1)) + 2
    while len(queries):
        if count >= len(weight):
            return block.take(np.arange(len(weight)))
        unsettled = []
        for span in threads.spans(len(queries), 1 + (1 << 22) // count):
            distance, rows = voters.nearest(queries[span], count)
            # A sum of fractions that only just reaches k might not in another order.
            reached = weight[rows].cumsum(axis=1) >= k * (_MARGIN if weighted else 1)
            radius = np.where(reached, distance, np.inf).min(axis=1) * _MARGIN
            wanted[rows[distance <= radius[:, None]]] = True
            unsettled.append(distance[:, -1] <= radius)
        queries, count = queries[np.concatenate(unsettled)], 4 * count
    return block.take(np.flatnonzero(wanted))
