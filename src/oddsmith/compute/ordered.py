"""Sums by distinct value, gone through in ascending order in bounded memory.

Ranks and quantiles do not merge. So each piece is sorted once and kept, and the
values are cut into bands of about equal size. A band is a slice of every piece,
and is put together and worked on where the pieces are.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from . import memory
from .jit import Floats
from .pieces import Pieces, each

S = TypeVar("S")

BAND = 1 << 19  # distinct values, give or take `STRIDE` for each piece
STRIDE = 1 << 8
_TIE = 1e-12  # a sum that reaches its share in one order must in any other


class Band(NamedTuple):
    values: Floats  # (d,): distinct and ascending
    sums: Floats  # (m, d): of each amount, over the rows that have each value
    before: Floats  # (m,): over all the lower bands

    @property
    def through(self) -> Floats:
        """The sums over each value and all that are lower: (m, d)."""
        return np.asarray(self.before[:, None] + self.sums.cumsum(axis=1))


class Ordered:
    """From pieces that each give values, none NaN, and m amounts for each value."""

    def __init__(self, pieces: Pieces[tuple[Floats, Sequence[Floats]]]) -> None:
        stride = STRIDE
        self._pieces = pieces.map(lambda piece: collapsed(*piece)).kept()
        marks, sizes, totals = zip(
            *each(
                self._pieces,
                lambda p: (p[0][::stride].copy(), len(p[0]), p[1].sum(axis=1)),
            ),
            strict=True,
        )
        self.totals: Floats = np.sum(totals, axis=0)
        self.size: int = sum(sizes)  # a value counts once for each piece that has it
        step = BAND // STRIDE
        # Each cut is a value, and so is the lowest, so no band is empty.
        starts = np.unique(np.sort(np.concatenate(marks))[::step])
        self._edges = [*starts.tolist(), np.nan]  # which sorts after infinity

    def scan(self, work: Callable[[Band], S]) -> list[S]:
        """The result for each band, from the lowest."""
        found, before = [], np.zeros_like(self.totals)
        for edges in itertools.pairwise(self._edges):
            result, before = self._of_band(work, edges, before)
            found.append(result)
        return found

    def reaching(
        self, targets: Floats, side: Literal["left", "right"] = "left"
    ) -> Floats:
        """The values at which the first amount adds up to each target, or if `side`
        is "right", to more. The highest value stands for a target beyond the total."""

        def within(band: Band) -> tuple[Floats, float]:
            at = np.searchsorted(band.through[0], targets, side)
            return np.append(band.values, np.inf)[at], band.values[-1]

        found, highest = zip(*self.scan(within), strict=True)
        return np.asarray(np.minimum(np.min(found, axis=0), highest[-1]))

    def quantile(self, share: float) -> float:
        """The lowest value with at least that share of the weight at or below it."""
        return float(self.reaching(self.totals[:1] * share * (1 - _TIE))[0])

    def table(self, most: int | None, *, highest: bool) -> tuple[Floats, Floats]:
        """The values and their sums, in memory. To leave about `most`, neighbouring
        values are pooled under the `highest` of them, or else the lowest."""
        step = 1 + self.size // most if most else 1
        memory.require(
            8.0 * self.size // step * 3 * (1 + len(self.totals)),
            f"A row for each of up to {self.size:,} scores",
            "Use a sample of the rows. The metrics and plots work at any size.",
        )

        def pooled(band: Band) -> tuple[Floats, Floats]:
            starts = np.arange(0, count := len(band.values), step)
            at = np.append(starts[1:], count) - 1 if highest else starts
            return band.values[at], np.add.reduceat(band.sums, starts, axis=1)

        values, sums = zip(*self.scan(pooled), strict=True)
        return np.concatenate(values), np.concatenate(sums, axis=1)

    def _of_band(
        self, work: Callable[[Band], S], edges: tuple[float, float], before: Floats
    ) -> tuple[S, Floats]:
        def part(piece: tuple[Floats, Floats]) -> list[tuple[Floats, Floats]]:
            span = slice(*np.searchsorted(piece[0], edges))
            return [(piece[0][span].copy(), piece[1][:, span].copy())]

        def finish(parts: list[tuple[Floats, Floats]]) -> tuple[S, Floats]:
            values, sums = parts[0]
            if parts[1:]:
                values, sums = collapsed(
                    *(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
                )
            return work(Band(values, sums, before)), before + sums.sum(axis=1)

        return self._pieces.merged(part, list.__iadd__).map(finish).first()


def collapsed(
    values: Floats, amounts: Sequence[Floats] | Floats
) -> tuple[Floats, Floats]:
    """The distinct values, ascending, and each amount's sum for each."""
    distinct, which = np.unique(values, return_inverse=True)
    sums = [np.bincount(which, amount, len(distinct)) for amount in amounts]
    return distinct, np.array(sums, float)
