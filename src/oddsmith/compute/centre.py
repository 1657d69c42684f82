"""The rough centre that is subtracted from each column before anything is squared."""

import numpy as np

from .jit import Floats, In1, Out1, Out2, Table, kernel
from .simd import LANES, load, store, where

_EXPONENT = 0x7FF << 52  # those bits alone give the power of two below a float


def coarse_medians(x: Floats, y: Floats) -> Floats:
    """Of each column of a few rows, and of y unless it is empty.

    A median is rounded to about a quarter of the column's spread, because a saved
    model holds it, and it must not be some person's exact value. With no spread it
    stays exact: half the rows share it, and a constant must shift to zero.
    """
    out = np.empty(x.shape[1] + bool(y.size))
    _coarse_medians(x, y, np.zeros((len(x), LANES)), out)
    return out


@kernel
def _coarse_medians(x: Table, y: In1, ordered: Out2, out: Out1) -> None:
    """Sorts a register of columns at once, with no branch to mispredict."""
    count = ordered.shape[0]
    for first in range(0, out.size, LANES):
        last = min(first + LANES, out.size)
        for i in range(count):
            for j in range(first, last):
                ordered[i, j - first] = x[i, j] if j < x.shape[1] else y[i]
        for i in range(count):
            value = load(ordered, (i, 0))
            for at in range(i):
                held = load(ordered, (at, 0))
                sooner = value < held
                store(ordered, (at, 0), where(sooner, value, held))
                value = where(sooner, held, value)
            store(ordered, (i, 0), value)
        for j in range(first, last):
            out[j] = ordered[count // 2, j - first]
            spread = ordered[3 * count // 4, j - first] - ordered[count // 4, j - first]
            if 1e-300 < spread < np.inf:
                power = np.int64(np.float64(spread).view(np.int64) & _EXPONENT)
                step = power.view(np.float64) / 2
                out[j] = np.trunc(out[j] / step) * step
