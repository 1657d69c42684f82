"""Where values fall among others that are sorted."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import threads
from .jit import Floats, In1, Ints, kernel

_FEW_LEVELS = 12


def places_among(levels: ArrayLike, values: NDArray[Any]) -> Ints:
    """`np.searchsorted`, which on a few levels spends its time on missed branches."""
    levels = np.asarray(levels)
    if levels.size > _FEW_LEVELS or values.size < 2000 or values.dtype.kind != "f":
        return np.searchsorted(levels, values)
    places = np.full(values.shape, levels.size, np.uint8)
    for level in levels:
        places -= values <= level
    return places.astype(np.int64)


def placement_moments(own: Floats, other: Floats) -> Floats:
    """Σ r and Σ r² over `own`, where r counts the lower of `other`, ties as half.

    Both arrays are sorted, and r is taken about half of `other` to keep its digits.
    """

    def summarise(span: slice) -> Floats:
        start = int(np.searchsorted(other, own[span.start]))
        return np.array(_walk(own[span], other, start))

    return threads.reduce(summarise, threads.spans(own.size, 1 << 19), threads.add)


@kernel
def _walk(own: In1, other: In1, below: int) -> tuple[float, float]:
    linear = square = 0.0
    through = below
    for i in range(own.size):
        # Whole runs are counted without a branch, which no predictor could guess.
        while below + 8 <= other.size:
            passed = 0
            for ahead in range(8):
                passed += other[np.uint64(below + ahead)] < own[i]
            below += passed
            if passed < 8:
                break
        while below < other.size and other[below] < own[i]:
            below += 1
        through = max(through, below)
        while through < other.size and other[through] == own[i]:
            through += 1
        rank = (below + through - other.size) / 2
        linear += rank
        square += rank * rank
    return linear, square
