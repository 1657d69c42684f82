"""Exact neighbour search on the GPU, asking until the answer is sure.

It answers to `compute.search`: a query that the rounded screen is too blunt for goes
on to one that measures every row in float64.
"""

import functools
from collections.abc import Iterator

import cupy
import numpy as np

from .. import device, threads
from ..heap import Found
from ..jit import Bools, Floats, Ints
from ..search import Settle
from .candidates import Scorer, batch_size, candidates, dealt
from .launch import Array
from .measured import Measured
from .rounded import Rounded
from .streaming import room, sent

_MOST_FOUND = 1 << 22  # candidates that the host holds at once


class Search:
    """The rows of x, ready to be searched under the distance ‖(x - q) * scale‖.

    Rows on the host that do not fit the card go through it in parts, for each search.
    """

    on_card = True

    def __init__(self, x: Array, scale: Floats) -> None:
        self.x, self.scale, self.card = x, scale, cupy.cuda.Device().id
        # The row itself, its rounded copy with the most padding, and its bookkeeping.
        fitting = max(room() // 2 // (12 * scale.size + 128), 1)
        self.spans = threads.spans(len(x), len(x) if device.on_card(x) else fitting)
        self.whole = _Index(sent(x), scale) if len(self.spans) == 1 else None

    def run(self, queries: Array, count: int, settle: Settle) -> None:
        """Offer `settle` at least `count` candidates a query, then more as needed."""
        # CuPy unpickles onto the current card, which need not be that of the fit.
        card = self.whole.slots.device.id if self.whole else self.card
        with device.using("cuda", card):
            pending = np.arange(len(queries))
            for exact in (False, True):
                blunt, wanted = [pending[:0]], count
                while pending.size:
                    pending, sharp = self._ask(queries, pending, wanted, exact, settle)
                    blunt.append(pending[~sharp])
                    pending, wanted = pending[sharp], 4 * wanted
                pending = np.concatenate(blunt)

    def _ask(
        self, queries: Array, pending: Ints, count: int, exact: bool, settle: Settle
    ) -> tuple[Ints, Bools]:
        """Return the unsettled queries, and whether more candidates would help each."""
        count, left, sharp = min(count, len(self.x)), [], []
        size = max(_MOST_FOUND // max(count, self.scale.size // 8), 1)
        for span in threads.spans(pending.size, size):
            numbers = pending[span]
            asked = sent(queries[numbers])
            found = functools.reduce(
                functools.partial(_merged, count), self._in_parts(asked, count, exact)
            )
            unsettled = ~settle(numbers, found) & (count < len(self.x))
            left.append(numbers[unsettled])
            sharp.append(
                (exact | (found.horizon > 0.8 * found.squares[:, -1]))[unsettled]
            )
        return np.concatenate(left), np.concatenate(sharp)

    def _in_parts(self, queries: Array, count: int, exact: bool) -> Iterator[Found]:
        for span in self.spans:
            index = self.whole or _Index(sent(self.x[span]), self.scale)
            found = index.nearest(queries, count, exact)
            del index  # before the next is built
            yield found._replace(rows=found.rows + span.start)


class _Index:
    def __init__(self, x: Array, scale: Floats) -> None:
        self.rows, self.slots = len(x), dealt(len(x))
        self.rounded = Rounded(x, scale, self.slots)
        self.measured = Measured(x, scale, self.slots)

    def nearest(self, queries: Array, count: int, exact: bool) -> Found:
        scorer: Scorer = self.measured if exact else self.rounded
        # Rounding brings the horizon in, and the spare rows put it out again.
        wanted = count if exact else count + count // 4 + 4
        size, parts = batch_size(self.slots, self.rows, wanted), []
        for start in range(0, len(queries), size):
            batch = queries[start : start + size]
            rows, horizon = candidates(scorer, self.slots, self.rows, batch, wanted)
            found = Found(self.measured.squares(batch, rows), rows, horizon)
            parts.append(_nearest_of(found, count))
        return Found(
            *(cupy.concatenate(part).get() for part in zip(*parts, strict=True))
        )


def _merged(count: int, a: Found, b: Found) -> Found:
    squares, rows = (np.hstack(pair) for pair in zip(a[:2], b[:2], strict=True))
    return _nearest_of(Found(squares, rows, np.minimum(a.horizon, b.horizon)), count)


def _nearest_of(found: Found, count: int) -> Found:
    """The first `count` in order, on the host or on the card."""
    order, horizon = np.argsort(found.squares, axis=1, kind="stable"), found.horizon
    if order.shape[1] > count:
        next_best = np.take_along_axis(
            found.squares, order[:, count : count + 1], axis=1
        )
        horizon = np.minimum(horizon, next_best[:, 0])
    return Found(
        np.take_along_axis(found.squares, order[:, :count], axis=1),
        np.take_along_axis(found.rows, order[:, :count], axis=1),
        horizon,
    )
