"""Exact neighbours among training rows that lie in pieces.

A query's neighbours are among the neighbours that it has in each piece. So pieces
summarise to those rows, summaries merge by keeping the nearest again, and the
usual vote is taken among what is left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.blocks import Block, Matrix, Rows, as_floats
from ..compute.jit import NO_FLOATS, Floats
from ..compute.pieces import Pieced, Pieces
from .base import Names, class_weights
from .neighbours import Voters, check_k, inverse_deviations, usable_rows

_QUERIES = 1 << 13  # at a time, which bounds a summary at about k times as many rows
_MARGIN = 1 + 1e-9  # rows that rounding might tie are kept, for the vote to settle

_Indexed = tuple[Block, Voters]


@dataclass(frozen=True, slots=True, eq=False)
class ScatteredFit:
    pieces: Pieces[list[_Indexed]]  # none for an empty piece
    scale: Floats
    prior: Floats  # empty for a numeric target
    k: int
    by_distance: bool
    median: bool
    notes: tuple[str, ...] = ()

    def shares(self, x: Matrix) -> Floats:
        """As `NeighboursFit.shares`."""
        queries = as_floats(x[:])
        out = np.full((len(queries), max(self.prior.size, 1)), np.nan)
        usable = usable_rows(queries, self.scale)
        good = np.arange(len(queries)) if usable is None else np.flatnonzero(usable)
        for span in threads.spans(len(good), _QUERIES) if good.size else ():
            out[good[span]] = self._vote(queries[good[span]])
        return out

    def predict(self, x: Matrix) -> Floats:
        return self.shares(x)[:, 0]

    def log_scores(self, x: Matrix) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.shares(x).T, order="C")

    def _vote(self, queries: Floats) -> Floats:
        k, scale = self.k, self.scale  # and not `self`, which workers cannot be sent

        def merge(a: list[Block], b: list[Block]) -> list[Block]:
            if not (a and b):
                return a or b
            both = Block(*map(np.concatenate, zip(a[0], b[0], strict=True)))
            return [_near(_indexed(both, scale), queries, k)]

        (near,) = self.pieces.reduce(
            lambda piece: [_near(own, queries, k) for own in piece], merge
        )
        voters = Voters(
            near.x, near.y, near.weight, scale, self.prior.size, self.median
        )
        return voters.vote(queries, np.array([k]), by_distance=self.by_distance)[:, 0]


def fit_scattered(
    source: Pieced,
    names: Names,
    *,
    k: int,
    standardize: bool,
    by_distance: bool,
    median: bool,
) -> ScatteredFit:
    total = source.reduce(lambda block: float(block.weights().sum()), float.__add__)
    check_k(k, total, source.count, bool(source.sample.weight.size))
    scale = inverse_deviations(source, names)  # which also refuses a bad cell
    scale = scale if standardize else np.ones_like(scale)
    counts = (
        class_weights(source, len(names.classes))[1] if names.classes else NO_FLOATS
    )

    def index(rows: Rows) -> list[_Indexed]:
        return [_indexed(rows.take(slice(None)), scale)] if rows.shape[0] else []

    pieces = source.pieces.map(index).kept()
    return ScatteredFit(pieces, scale, counts / total, k, by_distance, median)


def _indexed(block: Block, scale: Floats) -> _Indexed:
    return block, Voters(block.x, np.zeros(len(block.y)), NO_FLOATS, scale, 0, False)


def _near(indexed: _Indexed, queries: NDArray[Any], k: int) -> Block:
    """The rows in some query's neighbourhood: up to a weight of k, with all ties."""
    block, voters = indexed
    weight, count = block.weights(), k + 1
    wanted = np.zeros(len(weight), bool)
    while len(queries):
        if count >= len(weight):
            return block.take(np.arange(len(weight)))
        unsettled = []
        for span in threads.spans(len(queries), 1 + (1 << 22) // count):
            distance, rows = voters.nearest(queries[span], count)
            # A sum of fractions that only just reaches k might not in another order.
            reached = weight[rows].cumsum(axis=1) >= k * (
                _MARGIN if block.weight.size else 1
            )
            radius = np.where(reached, distance, np.inf).min(axis=1) * _MARGIN
            wanted[rows[distance <= radius[:, None]]] = True
            unsettled.append(distance[:, -1] <= radius)
        queries, count = queries[np.concatenate(unsettled)], 4 * count
    return block.take(np.flatnonzero(wanted))
