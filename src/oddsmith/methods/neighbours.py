"""k nearest neighbours, for classes and for numbers.

The search is exact and Euclidean. Weights are repeated rows: the neighbourhood
grows until its weight reaches k, and every row tied at that distance votes. So
no result depends on the order of the rows.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import device, threads
from ..compute.blocks import (
    DECIMAL_ROUNDING,
    Block,
    Matrix,
    Rows,
    Source,
    anywhere,
    row_spans,
)
from ..compute.centre import coarse_medians
from ..compute.heap import Found
from ..compute.jit import NO_FLOATS, NO_INDEX, Bools, Floats, Ints
from ..compute.mixed import Mixed, some_rows
from ..compute.search import Search, SparseSearch
from ..compute.twins import earliest_rows, find_twins, row_hashes
from ..compute.votes import (
    Ballots,
    LeftOut,
    medians,
    neighbourhoods,
    tallies,
)
from ..errors import InputError, counted
from .base import LARGEST, Names, refuse_non_finite
from .moments import SMALLEST, refuse_tiny

# Odd, so that two classes seldom tie, and about evenly spaced in logarithm.
K_CANDIDATES = (1, 3, 5, 9, 15, 25, 41, 65, 101, 161)
MOST_TUNING_ROWS = 20_000
_SPARSE_COLUMNS = 32  # with fewer, dense rows are small and faster to search

# Given rows' numbers: the mean loss of their leave-one-out predictions (rows, K or 1).
Criterion = Callable[[Ints], Callable[[Floats], float]]


class Voters:
    """The training rows, indexed. `classes` is 0 for a numeric target."""

    def __init__(
        self,
        x: NDArray[Any],
        y: NDArray[Any],
        weight: Floats,
        scale: Floats,
        classes: int,
        median: bool,
    ) -> None:
        self.weight, self.width, self.median = weight, max(classes, 1), median
        self.values, self.key, self.amount = NO_FLOATS, y, weight
        if median:
            self.values, self.key = np.unique(y, return_inverse=True)
        elif not classes:
            self.key, self.amount = (
                np.zeros(len(y), np.int64),
                y * weight if weight.size else y,
            )
        self.twins = find_twins(x)
        self.point = self.twins.point
        on_card = device.chosen() or device.on_card(x)
        search = device.kernels("search").Search if on_card else Search
        search = SparseSearch if isinstance(x, Mixed) else search
        points: Any = some_rows(x, self.twins.first) if self.point.size else x
        self.search = search(points, scale)

    @functools.cached_property
    def ballots(self) -> Ballots:
        if not (points := self.twins.first.size):
            return Ballots(NO_INDEX, self.key, self.amount, self.weight)
        keys = int(self.key.max()) + 1
        cells, cell = np.unique(self.point * keys + self.key, return_inverse=True)
        amount = np.bincount(cell, self.amount if self.amount.size else None).astype(
            float
        )
        starts = np.searchsorted(cells // keys, np.arange(points + 1))
        if self.median:
            amount = np.cumsum(amount)
            amount -= np.repeat(np.r_[0, amount][starts[:-1]], np.diff(starts))
        mass = np.bincount(self.point, self.weight if self.weight.size else None)
        return Ballots(starts, cells % keys, amount, mass.astype(float))

    def vote(
        self,
        queries: NDArray[Any],
        ks: Ints,
        *,
        by_distance: bool,
        own: Ints | None = None,
    ) -> Floats:
        """Class shares, or the prediction, for each k: (queries, ks, K or 1).

        `own` gives each query's row number, to leave that row out.
        """
        out, ballots = np.empty((len(queries), len(ks), self.width)), self.ballots

        def settle(numbers: Ints, found: Found) -> Bools:
            left = LeftOut() if own is None else self._left_out(own[numbers])
            near = neighbourhoods(
                found, ks, ballots.mass, left, by_distance=by_distance
            )
            if self.median:
                out[numbers, :, 0] = medians(near, ballots, left, self.values)
            else:
                out[numbers] = tallies(near, ballots, left, self.width)
            return near.settled

        # One more than k shows whether the k-th is tied.
        self.search.run(queries, int(ks[-1]) + 1 + (own is not None), settle)
        return out

    def _left_out(self, rows: Ints) -> LeftOut:
        amount, mass = (
            v[rows] if v.size else np.ones(len(rows))
            for v in (self.amount, self.weight)
        )
        return LeftOut(
            self.point[rows] if self.point.size else rows, self.key[rows], amount, mass
        )

    def nearest(self, queries: NDArray[Any], k: int) -> tuple[Floats, Ints]:
        """The distances and numbers of exactly k rows. Of tied rows, the first win."""
        distance, nearest = (
            np.empty((len(queries), k)),
            np.empty((len(queries), k), np.int64),
        )

        def settle(numbers: Ints, found: Found) -> Bools:
            last = earliest_rows(found, self.twins, numbers, distance, nearest)
            return last < found.horizon

        self.search.run(queries, k + 1, settle)
        return distance, nearest


@dataclass(frozen=True, slots=True, eq=False)
class NeighboursFit:
    x: NDArray[Any]  # (n, p): the training rows themselves; `Mixed` if sparse
    y: NDArray[Any]  # (n,): values or class codes
    weight: Floats  # (n,), or empty
    scale: Floats  # (p,): distances are ‖(x - q) * scale‖
    classes: int  # 0 for a numeric target
    k: int
    standardized: bool
    by_distance: bool
    median: bool
    tried: Floats  # (candidates, 2): each k and its leave-one-out loss, if k was chosen
    notes: tuple[str, ...]
    _voters: Voters | None = field(default=None, repr=False, metadata={"saved": False})

    @property
    def voters(self) -> Voters:
        if self._voters is None:
            voters = Voters(
                self.x, self.y, self.weight, self.scale, self.classes, self.median
            )
            object.__setattr__(self, "_voters", voters)
        assert self._voters is not None
        return self._voters

    @property
    def size(self) -> int:
        return len(self.y)

    @property
    def total(self) -> float:
        return float(self.weight.sum()) if self.weight.size else len(self.y)

    @property
    def heaviest(self) -> float:
        return float(self.weight.max()) if self.weight.size else 1.0

    @property
    def counts(self) -> Floats:
        return np.bincount(self.y, self.weight if self.weight.size else None).astype(
            float
        )

    @property
    def prior(self) -> Floats:
        counts = self.counts
        return counts / float(counts.sum())

    def queries(self, x: Matrix) -> Any:
        """Sparse rows stay so only beside sparse training rows."""
        return x if isinstance(x, Mixed) and isinstance(self.x, Mixed) else x[:]

    def shares(self, x: Matrix) -> Floats:
        """Each class's vote, or the prediction: (n, K or 1). NaN for a bad row."""
        queries = self.queries(x)
        good = usable_rows(queries, self.scale)
        ks = np.array([self.k])
        if good is None:
            return self.voters.vote(queries, ks, by_distance=self.by_distance)[:, 0]
        out = np.full((len(queries), max(self.classes, 1)), np.nan)
        queries = some_rows(queries, np.flatnonzero(good))
        out[good] = self.voters.vote(queries, ks, by_distance=self.by_distance)[:, 0]
        return out

    def predict(self, x: Matrix) -> Floats:
        return self.shares(x)[:, 0]

    def log_scores(self, x: Matrix) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.shares(x).T, order="C")

    def tuning_rows(self) -> Ints:
        """All rows, or a sample chosen by content, so that order does not matter."""
        if len(self.y) <= MOST_TUNING_ROWS:
            return np.arange(len(self.y))
        return sample_by_content(content_hashes(self.x, self.y))

    def leave_one_out(self, ks: Ints, rows: Ints) -> Floats:
        """Each row's prediction from the others, for each k: (rows, ks, K or 1)."""
        return self.voters.vote(
            some_rows(self.x, rows), ks, by_distance=self.by_distance, own=rows
        )


def content_hashes(x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.uint64]:
    return row_hashes(np.column_stack([row_hashes(x) >> np.uint64(11), y]))


def sample_by_content(hashes: NDArray[np.uint64]) -> Ints:
    # Twins must not share one fate, so each is told apart by its turn among them.
    order = np.argsort(hashes)
    turn = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    draws = row_hashes(np.column_stack([hashes[order] >> np.uint64(11), turn]))
    return np.sort(order[np.argpartition(draws, MOST_TUNING_ROWS)[:MOST_TUNING_ROWS]])


def fit_neighbours(
    rows: Rows,
    names: Names,
    *,
    k: int | None = None,
    criterion: Criterion | None = None,
    standardize: bool = False,
    by_distance: bool = False,
    median: bool = False,
    groups: Ints | None = None,
    sparse: bool = False,
) -> NeighboursFit:
    """Index the rows. Without a k, choose the one that `criterion` likes best.

    `sparse` rows, a `Mixed` matrix without dense columns, need not be filled in.
    """
    sparse = sparse and rows.shape[1] >= _SPARSE_COLUMNS and not device.chosen()
    x: Any = rows.x if sparse else rows.x[:]
    total = float(rows.weight.sum()) if rows.weight.size else len(x)
    check_k(k, total, len(x), bool(rows.weight.size))
    source = rows._replace(x=x)
    scale = inverse_deviations(source, names) if standardize else np.ones(x.shape[1])
    if not standardize and usable_rows(x, scale) is not None:
        refuse_non_finite(source, names)
    if not standardize and abs(device.to_host(x[:1])).max(initial=0) < SMALLEST:
        # Beside a larger column a tiny one counts for nothing, but alone all would tie.
        some = x.entries if sparse else source.peek(1000).x
        if largest := float(abs(some).max(initial=0)):
            refuse_tiny(source, names, np.full(x.shape[1], largest**2))
    fit = NeighboursFit(
        x,
        rows.y,
        rows.weight,
        scale,
        len(names.classes),
        k or 1,
        standardize,
        by_distance,
        median,
        np.empty((0, 2)),
        (),
    )
    if device.chosen():
        assert fit.voters  # built now, while it is known that the GPU is wanted
    if k is not None:
        return fit
    assert criterion is not None
    return with_best_k(fit, criterion, groups)


def check_k(k: int | None, total: float, rows: int, weighted: bool) -> None:
    if k is not None and k > total * (1 + 1e-12):
        have = f"a total weight of {total:g}" if weighted else counted(total, "row")
        raise InputError(
            f"k is {k:,}, but the training data has only {have} (n_samples = "
            f"{rows}). "
            f"Use a k of at most {int(total):,}."
        )


def usable_rows(x: NDArray[Any], scale: Floats) -> Bools | None:
    """Which rows have distances that can be squared, or None if all do."""
    limit = LARGEST / max(float(scale.max(initial=1.0)), 1.0)
    if device.on_card(x):
        if -limit < float(x.min()) and float(x.max()) < limit:
            return None
        x = device.to_host(x)

    whole = x.T if isinstance(x, np.ndarray) and x.flags.fnc else x

    def within(span: slice) -> bool:
        part = whole.part(span).entries if isinstance(whole, Mixed) else whole[span]
        plain = part.dtype.kind == "f" and part.itemsize > 2 and part.flags.c_contiguous
        if plain and float(np.vdot(part, part)) < limit * limit:  # one reading, not two
            return True
        return (
            -limit < float(part.min(initial=0)) and float(part.max(initial=0)) < limit
        )

    if all(threads.each(within, row_spans(whole, expand=False))):
        return None
    sizes = (np.abs(x[span], dtype=np.float64) for span in row_spans(x))
    return np.concatenate([(size < limit).all(axis=1) for size in sizes])


def inverse_deviations(source: Source, names: Names) -> Floats:
    """One over each column's standard deviation (divisor n - 1); 0 for a constant."""
    # Sparse columns are shifted too, since their blocks come filled in.
    shift = coarse_medians(source.peek(15).x, NO_FLOATS)

    def summarise(block: Block) -> Floats:
        z, w = block.x - device.beside(shift, block.x), block.weights()
        linear, square = device.to_host(w @ z), device.to_host(w @ (z * z))
        return np.stack([np.full(shift.size, float(w.sum())), linear, square])

    with np.errstate(over="ignore", invalid="ignore"):
        total, linear, square = sums = anywhere(source).reduce(summarise, threads.add)
    if not np.isfinite(sums).all():
        refuse_non_finite(source, names)
    refuse_tiny(source, names, square)
    variance = (square - linear**2 / total) / np.where(total > 1, total - 1, total)
    # A column that varies only by its rounding is a constant too.
    varies = variance > (shift * DECIMAL_ROUNDING) ** 2
    return np.asarray(np.where(varies, variance, np.inf) ** -0.5)


def with_best_k(
    fit: NeighboursFit, criterion: Criterion, groups: Ints | None
) -> NeighboursFit:
    """One search serves every candidate. A tie goes to the larger, smoother k."""
    total = fit.total
    others = total - fit.heaviest
    if groups is not None:
        parts = np.unique(groups, return_inverse=True)[1] % 5
        others = (
            total - np.bincount(parts, fit.weight if fit.weight.size else None).max()
        )
    if others < 1:
        raise InputError("There are too few rows to choose k by leave-one-out. Give k.")
    ks = np.array([k for k in K_CANDIDATES if k <= others])
    rows, notes = fit.tuning_rows(), fit.notes
    if len(rows) < fit.size:
        notes += (
            f"k was chosen by leaving out each of a sample of {len(rows):,} rows.",
        )
    if groups is None:
        predictions = fit.leave_one_out(ks, rows)
    else:
        predictions = _from_other_parts(fit, ks, rows, parts)
        notes += ("k was chosen by leaving out whole groups, a fifth at a time.",)
    loss = criterion(rows)
    losses = np.array([loss(predictions[:, i]) for i in range(len(ks))])
    best = np.flatnonzero(losses <= losses.min() + 1e-12 * abs(losses.min()))[-1]
    return replace(
        fit, k=int(ks[best]), tried=np.column_stack([ks, losses]), notes=notes
    )


def _from_other_parts(fit: NeighboursFit, ks: Ints, rows: Ints, parts: Ints) -> Floats:
    """As `leave_one_out`, where a row's own group would give its answer away."""
    out = np.empty((len(rows), len(ks), max(fit.classes, 1)))
    for part in np.unique(parts):
        rest, own = parts != part, parts[rows] == part
        weight = fit.weight[rest] if fit.weight.size else fit.weight
        voters = Voters(
            fit.x[rest], fit.y[rest], weight, fit.scale, fit.classes, fit.median
        )
        out[own] = voters.vote(fit.x[rows[own]], ks, by_distance=fit.by_distance)
    return out
