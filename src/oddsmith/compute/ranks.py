"""Where each score of one class falls among the sorted scores of the other."""

import numpy as np

from . import threads
from .jit import Floats, In1, kernel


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
