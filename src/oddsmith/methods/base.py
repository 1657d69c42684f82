"""What all methods share: names for messages, and predicting block by block."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, cast

import numpy as np

from ..compute import device, threads
from ..compute.blocks import Block, Matrix, Source, row_spans, rows_of
from ..compute.jit import Floats
from ..compute.pieces import Pieced, class_totals
from ..compute.softmax import softmax
from ..errors import InputError

LARGEST = 1e150  # beyond this a sum of squares overflows


class Names(NamedTuple):
    """The user's names for the columns of x and the classes. For messages only."""

    columns: Sequence[str]
    classes: Sequence[str] = ()


def by_blocks(
    score: Callable[[Floats], Floats],
    x: Matrix,
    count: int,
    *,
    expand: bool = True,
    portable: bool = False,
    dtype: type = float,
) -> Floats:
    """Apply `score`, which gives (count, rows), to the blocks of x in parallel.

    A `portable` one can take a block on a GPU. Its result is then where x is.
    """
    if portable and (device.chosen() or device.on_card(x)):
        return cast(Floats, device.kernels("streaming").by_blocks(score, x, count))
    spans = row_spans(x, expand=expand)
    if len(spans) == 1:
        return score(rows_of(x, spans[0], expand=expand))
    out: Floats = np.empty((count, x.shape[0]), dtype)

    def fill(span: slice) -> None:
        out[:, span] = score(rows_of(x, span, expand=expand))

    threads.each(fill, spans)
    return out


def probabilities(scores: Floats) -> Floats:
    """The softmax of each column of (K, n), in place. A NaN spoils its column."""
    size = scores.shape[1] if device.on_card(scores) else 1 + 262_144 // len(scores)
    threads.each(
        lambda span: softmax(scores[:, span]), threads.spans(scores.shape[1], size)
    )
    return scores


def log_probabilities(scores: Floats) -> Floats:
    """The logarithm of the softmax, accurate in both tails."""
    with np.errstate(invalid="ignore"):
        scores = scores - scores.max(axis=0)
    others = np.exp(scores)
    others[scores.argmax(axis=0), device.namespace(scores).arange(scores.shape[1])] = 0
    return cast(Floats, scores - np.log1p(others.sum(axis=0)))


def class_weights(source: Source, classes: int) -> tuple[Floats, Floats]:
    """The number of rows in each class, and their total weight."""
    if isinstance(source, Pieced) and source.by_class is not None:
        return source.by_class[0], source.by_class[1]

    def summarise(block: Block) -> Floats:
        if not device.on_card(block.y):
            return class_totals(block.y, block.weight, classes)
        rows = device.to_host(np.bincount(block.y, minlength=classes)).astype(float)
        if not block.weight.size:
            return np.stack([rows, rows])
        # There a weighted count adds in no fixed order, and would not repeat.
        sums = [float((block.weight * (block.y == k)).sum()) for k in range(classes)]
        return np.stack([rows, sums])

    rows, weight = source.compact.reduce(summarise, threads.add)
    return rows, weight


def refuse_non_finite(source: Source, names: Names) -> NoReturn:
    """Name the cell that made a summary or a score NaN or infinite."""

    def find(block: Block) -> list[tuple[int, list[tuple[int, int, float]]]]:
        cells = np.argwhere(~(np.abs(block.x) < LARGEST))[:1]
        return [(len(block.x), [(i, j, block.x[i, j]) for i, j in cells])]

    start = 0
    for rows, cells in source.reduce(find, list.__iadd__):
        for i, j, value in cells:
            what, remedy = (
                ("a missing value (NaN)", "Drop or fill such rows first.")
                if np.isnan(value)
                else ("infinity", "Drop such rows or replace the value.")
                if np.isinf(value)
                else (f"{value:.3g}, too large to square,", "Rescale the column.")
            )
            raise InputError(
                f'Column "{names.columns[j]}" holds {what} at row index {start + i}. '
                f"{remedy}"
            )
        start += rows
    refuse_overflow()


def refuse_overflow() -> NoReturn:
    raise InputError(
        "The numbers are too large to compute with: their squares overflow. "
        "Rescale the target, the weights or the largest columns."
    )
