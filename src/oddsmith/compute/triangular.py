"""Working with a Cholesky factor R: upper triangular, and in Fortran order."""

import numpy as np
from scipy.linalg import blas, lapack

from . import threads
from .jit import Floats

_TILE = 112  # by measurement


def inverse(upper: Floats) -> Floats:
    """R⁻¹, with strips of columns shared among the threads if it is wide.

    BLAS's own threads would round differently for each thread count.
    """
    size = len(upper)
    if size <= 2 * _TILE:
        return np.asarray(lapack.dtrtri(upper)[0])
    out, tiles = np.zeros((size, size), order="F"), threads.spans(size, _TILE)
    for tile in tiles:
        out[tile, tile] = lapack.dtrtri(upper[tile, tile])[0]

    def fill(last: int) -> None:
        columns = tiles[last]
        for rows in reversed(tiles[:last]):
            below = slice(rows.stop, columns.stop)
            known = upper[rows, below] @ out[below, columns]
            np.matmul(-out[rows, rows], known, out=out[rows, columns])

    threads.each(fill, range(len(tiles) - 1, 0, -1))  # the longest first
    return out


def solve(upper: Floats, vector: Floats) -> Floats:
    """(R'R)⁻¹ vector."""
    if not vector.size:
        return vector
    return np.asarray(blas.dtrsv(upper, blas.dtrsv(upper, vector, trans=1)))
