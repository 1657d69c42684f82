"""Cases that lie in pieces, on disk or on a cluster.

Fitting and predicting go piece by piece. Anything else that is asked of them is
gathered into memory, and only that much, after checking that there is room.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..compute import memory, threads
from ..compute.blocks import Matrix, Rows, Source
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.pieces import Pieced, Pieces, each
from ..tables.columns import Labels, Values
from ..tables.combinations import cell_codes
from ..tables.design import Design, DesignMatrix
from .cases import Cases

S = TypeVar("S")

MOST_TAKEN = 200_000  # rows that `take` brings into memory
_OUTCOMES = ("y", "weight", "offset", "cost")


class Batches(Cases):
    pieces: Pieces[Cases]  # some may be empty
    sizes: Ints
    sample: Cases

    def __init__(self, pieces: Pieces[Cases], sizes: Ints, sample: Cases) -> None:
        self._set(pieces=pieces, sizes=sizes, sample=sample, count=int(sizes.sum()))
        self._set(columns=_Columns(pieces, sample, self.count))
        self._set(rounding=sample.rounding, groups=None, _matrices={})

    def __getattr__(self, name: str) -> Any:
        """The truth, weights, offsets and costs are gathered when first used."""
        if name not in _OUTCOMES:
            raise AttributeError(name)
        classes, actions, rows = self.sample.cost.shape
        require_rows(self.count, 8 + 2 * classes * actions * (rows > 1))
        whole = joined(self.each(lambda c: c.outcomes().take(np.arange(c.count))))
        self._set(**{name: getattr(whole, name) for name in _OUTCOMES})
        return getattr(whole, name)

    def each(self, work: Callable[[Cases], S]) -> list[S]:
        """The result for each piece that has rows."""
        return self.pieces.reduce(
            lambda cases: [work(cases)] if cases.count else [], list.__iadd__
        )

    def source(self, design: Design) -> Source:
        rows = self.pieces.map(lambda cases: _by_blocks(cases, design))
        return Pieced(rows, self.count, _by_blocks(self.sample, design))

    def matrix(self, design: Design) -> Matrix:
        if design not in self._matrices:
            require_rows(self.count, 3 * sum(design.widths))
            parts = self.each(lambda cases: _by_blocks(cases, design).x[:].T)
            self._matrices[design] = np.concatenate(parts, axis=1).T
        return self._matrices[design]

    def uncached(self) -> Cases:
        return self.grouped(self.groups)

    def grouped(self, groups: Ints | None) -> Cases:
        same = Batches(self.pieces, self.sizes, self.sample)
        same._set(groups=groups)
        return same

    def detach(self, design: Design) -> None:
        """The pieces are copies already."""

    def total_weight(self) -> float:
        return sum(self.each(Cases.total_weight))

    def with_absent_cells(self, design: Design) -> Design:
        if not any(cell_codes(design, self.sample.columns, self.sample.count, least=2)):
            return design
        found = self.each(lambda cases: cases.with_absent_cells(design).terms)
        terms = (
            replace(
                own[0],
                absent=tuple(
                    sorted(set(own[0].absent).intersection(*(t.absent for t in own)))
                ),
            )
            for own in zip(*found, strict=True)
        )
        return replace(design, terms=tuple(terms))

    def pooled(self, classes: int) -> Cases:
        def totals(cases: Cases) -> Floats:
            weight = cases.weight if cases.weight.size else np.ones(cases.count)
            cost = cases.cost[cases.y, :, np.arange(cases.count) % cases.cost.shape[2]]
            sums = [weight, *(cost.T * weight)] if varies else [weight]
            return np.array([np.bincount(cases.y, v, classes) for v in sums], float)

        varies = self.sample.cost.shape[2] > 1
        weight, *costs = functools.reduce(threads.add, self.each(totals))
        cost = (np.array(costs) / weight).T[:, :, None] if varies else self.sample.cost
        return Cases({}, classes, np.arange(classes), weight, NO_FLOATS, cost)

    def take(self, rows: Ints) -> Cases:
        if not len(rows):
            return self.sample.take(rows)
        groups = None if self.groups is None else self.groups[rows]
        chosen = np.zeros(self.count, bool)
        chosen[rows] = True
        masks = np.split(chosen, np.cumsum(self.sizes)[:-1])
        bits = [np.packbits(mask) for mask in masks]  # small enough to send to workers
        pieces = self.pieces.numbered().map(
            lambda p: p[1].take(np.flatnonzero(np.unpackbits(bits[p[0]])))
        )
        taken = Batches(pieces, np.array([m.sum() for m in masks]), self.sample)
        if len(rows) > MOST_TAKEN and (np.diff(rows) > 0).all():
            some = self.outcomes().take(rows)
            taken._set(
                groups=groups, **{name: getattr(some, name) for name in _OUTCOMES}
            )
            return taken
        require_rows(len(rows), 3 * len(self.columns))
        whole = joined(taken.each(lambda cases: cases))
        whole = whole.take(np.searchsorted(np.flatnonzero(chosen), rows))
        return replace(whole, groups=groups)

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)


class _Columns(Mapping[str, Values]):
    def __init__(self, pieces: Pieces[Cases], sample: Cases, count: int) -> None:
        self.pieces, self.names, self.count = pieces, list(sample.columns), count

    def __getitem__(self, name: str) -> Values:
        if name not in self.names:
            raise KeyError(name)
        require_rows(self.count, 4)
        values = stacked(each(self.pieces, lambda cases: copied(cases.columns[name])))
        return values.used() if isinstance(values, Labels) else values

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def require_rows(rows: int, numbers: float) -> None:
    """Before holding that many numbers for each of the rows."""
    memory.require(
        8.0 * rows * numbers,
        f"That needs all {rows:,} rows at once, which",
        "Use fewer rows or columns. Fitting least squares, logistic, lda, qda or "
        "naive-bayes, and predicting to a file, work at any size.",
    )


def copied(values: Values) -> Values:
    """Not a view, which would keep its whole piece in memory."""
    return values[np.arange(len(values))]


def stacked(parts: Sequence[Values]) -> Values:
    """One after another. The pieces of a column may each have their own levels."""
    parts = [part for part in parts if len(part)] or parts[:1]
    labelled = [part for part in parts if isinstance(part, Labels)]
    if not labelled:
        return np.concatenate([np.asarray(part) for part in parts])
    found: set[Any] = {level for part in labelled for level in part.levels}
    fractional = any(isinstance(x, float) for part in labelled for x in part.levels)
    levels = tuple(sorted(map(float, found) if fractional else found))
    return Labels(np.concatenate([part.among(levels) for part in labelled]), levels)


def joined(parts: Sequence[Cases]) -> Cases:
    first = parts[0]
    columns = {n: stacked([part.columns[n] for part in parts]) for n in first.columns}
    y, weight, offset = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in _OUTCOMES[:3]
    )
    # A single row's own costs have the shape of costs that all rows share.
    varies = any(
        part.cost.shape[2] > 1 or not np.array_equal(part.cost, first.cost)
        for part in parts
    )
    cost = np.concatenate([part.cost for part in parts], 2) if varies else first.cost
    count = sum(part.count for part in parts)
    return Cases(columns, count, y, weight, offset, cost, first.rounding)


def _by_blocks(cases: Cases, design: Design) -> Rows:
    """Expanded a block at a time, since a piece may have many levels."""
    values = design.values(cases.columns, cases.count) if cases.count else []
    matrix = DesignMatrix(design, values, cases.count)
    return replace(cases, _matrices={design: matrix}).rows(design)
