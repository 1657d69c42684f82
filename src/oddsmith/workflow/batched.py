"""Cases that lie in pieces, on disk or on a cluster.

Fitting, predicting and judging go piece by piece, and cases in memory are one piece.
Anything else that is asked of them is gathered into memory, and only that much,
after checking that there is room.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..compute import memory
from ..compute.blocks import Matrix, Rows, Source
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.pieces import Pieced, Pieces, Resident, class_totals, each
from ..decisions import rule
from ..decisions.prior import reweighted
from ..tables.columns import Labels, Values
from ..tables.combinations import cell_codes
from ..tables.design import Design, DesignMatrix
from .cases import Cases
from .question import Question

S = TypeVar("S")

_OUTCOMES = ("y", "weight", "offset", "cost", "groups")


class Batches(Cases):
    pieces: Pieces[Cases]  # those of a subset may be empty
    totals: Floats  # (pieces, 2, K): the `class_totals` of each
    sample: Cases

    def __init__(self, pieces: Pieces[Cases], totals: Floats, sample: Cases) -> None:
        count = int(totals[:, 0].sum())
        self._set(pieces=pieces, totals=totals, sample=sample, count=count)
        self._set(columns=_Columns(pieces, sample, count))
        self._set(rounding=sample.rounding, _matrices={})
        if sample.groups is None:
            self._set(groups=None)

    def __getattr__(self, name: str) -> Any:
        """The truth, weights, offsets, costs and groups are gathered on first use."""
        if name not in _OUTCOMES:
            raise AttributeError(name)
        classes, actions, rows = self.sample.cost.shape
        require_rows(self.count, 8 + 2 * classes * actions * (rows > 1))
        whole = joined(self.each(lambda c: outcomes(c).take(np.arange(c.count))))
        self._set(**{name: getattr(whole, name) for name in _OUTCOMES})
        return getattr(whole, name)

    def each(self, work: Callable[[Cases], S]) -> list[S]:
        """The result for each piece that has rows."""
        return self.pieces.reduce(
            lambda cases: [work(cases)] if cases.count else [], list.__iadd__
        )

    def source(self, design: Design) -> Source:
        rows = self.pieces.map(lambda cases: _by_blocks(cases, design))
        sample = _by_blocks(self.sample, design)
        return Pieced(rows, self.count, sample, totals_of(self))

    def matrix(self, design: Design) -> Matrix:
        if design not in self._matrices:
            require_rows(self.count, 3 * sum(design.widths))
            parts = self.each(lambda cases: _by_blocks(cases, design).x[:].T)
            self._matrices[design] = np.concatenate(parts, axis=1).T
        return self._matrices[design]

    def uncached(self) -> Cases:
        return Batches(self.pieces, self.totals, self.sample)

    def grouped(self, groups: Ints | None) -> Cases:
        assert groups is not None
        pieces = self.pieces.beside(spread(self, groups)).map(
            lambda piece: replace(piece[0], groups=piece[1].astype(np.int64))
        )
        sample = replace(self.sample, groups=np.zeros(self.sample.count, np.int64))
        return Batches(pieces, self.totals, sample)

    def detach(self, design: Design) -> None:
        """The pieces are copies already."""

    def total_weight(self) -> float:
        return float(self.totals[:, 1].sum())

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
        def costs(cases: Cases) -> Floats:
            weight = cases.weight if cases.weight.size else np.ones(cases.count)
            cost = cases.cost[cases.y, :, np.arange(cases.count) % cases.cost.shape[2]]
            return np.array([np.bincount(cases.y, v, classes) for v in cost.T * weight])

        weight, cost = totals_of(self)[1], self.sample.cost
        if cost.shape[2] > 1:
            cost = (np.sum(self.each(costs), axis=0) / weight).T[..., None]
        return Cases({}, classes, np.arange(classes), weight, NO_FLOATS, cost)

    def take(self, rows: Ints) -> Cases:
        require_rows(len(rows), 3 * len(self.columns))
        return _taken(self, rows, lambda cases: cases)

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


def pieces_of(cases: Cases) -> Pieces[Cases]:
    return cases.pieces if isinstance(cases, Batches) else Resident([cases])


def totals_by_piece(cases: Cases) -> Floats:
    """As `Batches.totals`."""
    return cases.totals if isinstance(cases, Batches) else _totals(cases)[None]


def totals_of(cases: Cases) -> Floats:
    """Each class's rows and weight: (2, K), or (2, 1) for a numeric target."""
    return np.asarray(totals_by_piece(cases).sum(axis=0))


def _totals(cases: Cases) -> Floats:
    return class_totals(cases.y, cases.weight, len(cases.cost))


def preference(question: Question, cases: Cases) -> Ints:
    """The actions from the best constant decision for these cases to the worst."""
    pooled = cases.pooled(len(question.classes))
    weight = reweighted(pooled.y, pooled.weight, question.prior)
    return rule.preference(pooled.y, weight, pooled.cost)


def rows_of(cases: Cases, rows: Pieces[Ints]) -> Pieces[Cases]:
    """Some rows of each piece, which stay where they are."""
    return pieces_of(cases).beside(rows).map(lambda piece: piece[0].take(piece[1]))


def subset(cases: Cases, rows: Pieces[Ints]) -> Cases:
    """`rows_of`, counted, so that they can be trained on."""
    pieces = rows_of(cases, rows)
    if not isinstance(cases, Batches):
        return pieces.first()
    return Batches(pieces, np.array(each(pieces, _totals)), cases.sample)


def spread(cases: Cases, codes: Ints) -> Pieces[NDArray[Any]]:
    """A code for each row, cut as the pieces are, and in few bytes for the journey."""
    small = codes.astype(np.min_scalar_type(-1 - codes.max()))
    return Resident(np.split(small, _ends(cases)[:-1]))


def in_memory(cases: Cases) -> Cases:
    return cases.take(np.arange(cases.count)) if isinstance(cases, Batches) else cases


def outcomes(cases: Cases) -> Cases:
    """Without the columns: all that judging predictions takes."""
    return replace(cases, columns={}, _matrices={})


def outcomes_at(cases: Cases, rows: Ints) -> Cases:
    return _taken(cases, rows, outcomes)


def _ends(cases: Cases) -> Ints:
    return np.asarray(totals_by_piece(cases)[:, 0].sum(axis=1).cumsum(), np.int64)


def _taken(cases: Cases, rows: Ints, part: Callable[[Cases], Cases]) -> Cases:
    if not isinstance(cases, Batches):
        return part(cases).take(rows)
    if not len(rows):
        return part(cases.sample).take(rows)
    wanted, which = np.unique(rows, return_inverse=True)
    starts = np.r_[0, _ends(cases)[:-1]]
    own = np.split(wanted, wanted.searchsorted(starts[1:]))
    local = Resident([some - start for some, start in zip(own, starts, strict=True)])
    parts = each(
        cases.pieces.beside(local), lambda piece: part(piece[0]).take(piece[1])
    )
    return joined([part for part in parts if part.count]).take(which)


def require_rows(rows: int, numbers: float) -> None:
    """Before holding that many numbers for each of the rows."""
    memory.require(
        8.0 * rows * numbers,
        f"That needs all {rows:,} rows at once, which",
        "Use fewer rows or columns. Fitting and comparing least squares, logistic, "
        "lda, qda or naive-bayes, evaluating, and predicting to a file work at any "
        "size.",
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
    groups = [part.groups for part in parts if part.groups is not None]
    whole = Cases(columns, count, y, weight, offset, cost, first.rounding)
    return replace(whole, groups=np.concatenate(groups)) if groups else whole


def _by_blocks(cases: Cases, design: Design) -> Rows:
    """Expanded a block at a time, since a piece may have many levels."""
    values = design.values(cases.columns, cases.count) if cases.count else []
    whole = DesignMatrix(design, values, cases.count)
    matrix: Matrix = whole.in_place() if cases.count else whole
    return replace(cases, _matrices={design: matrix}).rows(design)
