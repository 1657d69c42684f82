"""Making and using a Cholesky factor R: upper triangular, and in Fortran order.

BLAS's own threads would round differently for each thread count. So a wide factor is
made and inverted in strips of columns, which our threads share.
"""

import numpy as np
from scipy.linalg import blas, lapack

from . import threads
from .jit import Floats, In2, Out2, kernel, scratch
from .simd import HELD, cell, fill_held, load_held, multiply_add, store

_STRIP = 32  # columns, which stay in the second-level cache; a multiple of HELD
_STAGE = 128  # columns that are factored at once; by measurement
# Up to these sizes LAPACK, on one thread, is as quick.
_NARROW_FACTOR, _NARROW_INVERSE = 448, 224


def cholesky(matrix: Floats) -> tuple[Floats, bool]:
    """R with R'R = matrix, and whether that failed. Only the lower half is read."""
    size = len(matrix)
    if size <= _NARROW_FACTOR:
        upper, failed = lapack.dpotrf(matrix.T)
        return upper, bool(failed)
    lower = np.zeros((size, size))
    for start in range(0, size, _STAGE):
        stage = slice(start, min(start + _STAGE, size))
        corner, failed = lapack.dpotrf(_reduced(matrix, lower, stage).T)
        lower[stage, stage] = corner.T
        if failed:
            break
    return lower.T, bool(failed)


def _reduced(matrix: Floats, lower: Floats, stage: slice) -> Floats:
    """Fill the stage's rows of R' up to its corner, and return what is left there."""
    known = stage.start
    if not known:
        return matrix[stage, stage]

    def fill(rows: slice) -> None:
        count, strip = rows.stop - rows.start, scratch(known, _STRIP)
        strip[:, :count] = matrix[rows, :known].T
        _substitute(lower, 0, strip)
        lower[rows, :known] = strip[:, :count].T

    threads.each(fill, _strips(known, stage.stop))
    left = lower[stage, :known]
    return np.asarray(matrix[stage, stage] - left @ left.T)


def inverse(upper: Floats) -> Floats:
    """R⁻¹."""
    size = len(upper)
    if size <= _NARROW_INVERSE:
        return np.asarray(lapack.dtrtri(upper)[0])
    lower, out = np.ascontiguousarray(upper.T), np.zeros((size, size))

    def fill(columns: slice) -> None:
        first, count = columns.start, columns.stop - columns.start
        strip = scratch(size - first, _STRIP)
        np.fill_diagonal(strip, 1)
        _substitute(lower, first, strip)
        out[first:, columns] = strip[:, :count]

    threads.each(fill, _strips(0, size))
    return out.T


def solve(upper: Floats, vector: Floats) -> Floats:
    """(R'R)⁻¹ vector."""
    if not vector.size:
        return vector
    return np.asarray(blas.dtrsv(upper, blas.dtrsv(upper, vector, trans=1)))


def _strips(start: int, stop: int) -> list[slice]:
    return [slice(j, min(j + _STRIP, stop)) for j in range(start, stop, _STRIP)]


@kernel
def _substitute(lower: In2, first: int, strip: Out2) -> None:
    """Replace the strip by L⁻¹ times it, where L is lower[first:, first:]."""
    rows = strip.shape[0]
    for i in range(0, rows, 4):
        at = first + i
        for t in range(0, _STRIP, HELD):
            done = i if i + 4 <= rows else 0
            if done:
                s0 = s1 = s2 = s3 = fill_held(0.0)
                for k in range(i):
                    solved, j = load_held(strip, (k, t)), first + k
                    s0 = multiply_add(solved, cell(lower, (at, j)), s0)
                    s1 = multiply_add(solved, cell(lower, (at + 1, j)), s1)
                    s2 = multiply_add(solved, cell(lower, (at + 2, j)), s2)
                    s3 = multiply_add(solved, cell(lower, (at + 3, j)), s3)
                for r, known in enumerate((s0, s1, s2, s3)):
                    store(strip, (i + r, t), load_held(strip, (i + r, t)) - known)
            for row in range(i, min(i + 4, rows)):
                rest = load_held(strip, (row, t))
                for k in range(done, row):
                    share = -cell(lower, (first + row, first + k))
                    rest = multiply_add(load_held(strip, (k, t)), share, rest)
                store(strip, (row, t), rest / cell(lower, (first + row, first + row)))
