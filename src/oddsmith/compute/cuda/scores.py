"""Linear, quadratic and diagonal scores of a block: one row of output per score."""

import cupy
import numpy as np
import triton.language as tl

from ..jit import Floats
from .launch import Array, Kernel, helper, pieces, side, strided, uploaded
from .tiles import cells

_ROWS = 64  # of a program
_STEP = 16  # columns multiplied at a time


def linear_scores(x: Array, shift: Floats, coefficients: Floats) -> Array:
    """coefficients · [1, x - shift]: (T, 1 + p) and (n, p) give (T, n)."""
    count = len(coefficients)
    out, height = cupy.empty((count, len(x))), side(count, 16, 64)
    _linear(
        pieces(len(x), _ROWS) * pieces(count, height),
        *strided(x),
        *_padded(shift, coefficients, height),
        out,
        len(x),
        count,
        COLUMNS=shift.size,
        HEIGHT=height,
        ROWS=_ROWS,
        STEP=_STEP,
    )
    return out


def squared_lengths(x: Array, shift: Floats, whiteners: Floats) -> Array:
    """‖Aₖ [1, x - shift]‖² for each k, where Aₖ is lower triangular: (K, n)."""
    count, size = whiteners.shape[:2]
    out, height = cupy.empty((count, len(x))), side(size, 16, 64)
    _quadratic(
        pieces(len(x), _ROWS) * count,
        *strided(x),
        *_padded(shift, whiteners, height),
        out,
        len(x),
        count,
        COLUMNS=shift.size,
        SIZE=pieces(size, height) * height,
        HEIGHT=height,
        ROWS=_ROWS,
        STEP=_STEP,
    )
    return out


def scaled_squares(x: Array, shift: Floats, centres: Floats, scales: Floats) -> Array:
    """‖(x - shift - centreₖ) * scaleₖ‖² for each k: (K, n)."""
    if not shift.size:
        return cupy.zeros((len(centres), len(x)))
    out = cupy.empty((len(centres), len(x)))
    _diagonal(
        pieces(len(x), _ROWS) * len(centres),
        *strided(x),
        *map(uploaded, (shift, centres, scales)),
        out,
        len(x),
        len(centres),
        COLUMNS=shift.size,
        ROWS=_ROWS,
        STEP=_STEP,
    )
    return out


def _padded(shift: Floats, coefficients: Floats, height: int) -> list[Array]:
    """The shift, the intercepts and the slopes, filled out to whole tiles."""
    *stack, count, _ = coefficients.shape
    width = max(pieces(shift.size, _STEP), 1) * _STEP
    whole = np.zeros((*stack, max(pieces(count, height), 1) * height, 1 + width))
    whole[..., :count, : 1 + shift.size] = coefficients
    parts = np.pad(shift, (0, width - shift.size)), whole[..., 0], whole[..., 1:]
    return [uploaded(np.ascontiguousarray(part)) for part in parts]


@helper
def _combine(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    row: tl.tensor,
    inside: tl.tensor,
    shift: tl.tensor,
    intercepts: tl.tensor,
    slopes: tl.tensor,
    which: tl.tensor,
    used: tl.tensor,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> tl.tensor:
    """The scores numbered `which`, from the first `used` columns: (rows, scores)."""
    total = tl.zeros((row.shape[0], which.shape[1]), tl.float64)
    for start in range(0, used, STEP):
        column = start + tl.arange(0, STEP)
        wanted = inside & (column[None, :] < COLUMNS)
        z = cells(x, row_stride, column_stride, row, column[None, :], wanted)
        z -= tl.load(shift + column[None, :])
        width = (COLUMNS + STEP - 1) // STEP * STEP
        a = tl.load(slopes + which * width + column[:, None])
        total = tl.dot(z, a, total, out_dtype=tl.float64)
    return total + tl.load(intercepts + which)


@Kernel
def _linear(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    shift: tl.tensor,
    intercepts: tl.tensor,
    slopes: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    COLUMNS: tl.constexpr,
    HEIGHT: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    program, across = tl.program_id(0).to(tl.int64), tl.cdiv(count, HEIGHT)
    row = program // across * ROWS + tl.arange(0, ROWS)[:, None]
    which = program % across * HEIGHT + tl.arange(0, HEIGHT)[None, :]
    scores = _combine(
        x,
        row_stride,
        column_stride,
        row,
        row < rows,
        shift,
        intercepts,
        slopes,
        which,
        COLUMNS,
        COLUMNS,
        STEP,
    )
    tl.store(out + which * rows + row, scores, (row < rows) & (which < count))


@Kernel
def _quadratic(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    shift: tl.tensor,
    intercepts: tl.tensor,
    slopes: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    COLUMNS: tl.constexpr,
    SIZE: tl.constexpr,
    HEIGHT: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    # The classes of the same rows run side by side, and share them in the cache.
    program = tl.program_id(0).to(tl.int64)
    row, k = program // count * ROWS + tl.arange(0, ROWS), program % count
    length = tl.zeros((ROWS,), tl.float64)
    for first in range(0, SIZE, HEIGHT):
        white = _combine(
            x,
            row_stride,
            column_stride,
            row[:, None],
            row[:, None] < rows,
            shift,
            intercepts,
            slopes,
            k * SIZE + first + tl.arange(0, HEIGHT)[None, :],
            tl.minimum(first + HEIGHT, COLUMNS),
            COLUMNS,
            STEP,
        )
        length += tl.sum(white * white, 1)
    tl.store(out + k * rows + row, length, row < rows)


@Kernel
def _diagonal(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    shift: tl.tensor,
    centres: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    count: tl.tensor,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    row, k = program // count * ROWS + tl.arange(0, ROWS), program % count
    squares = tl.zeros((ROWS, STEP), tl.float64)
    for start in range(0, COLUMNS, STEP):
        column = start + tl.arange(0, STEP)[None, :]
        known = column < COLUMNS
        wanted = known & (row[:, None] < rows)
        z = cells(x, row_stride, column_stride, row[:, None], column, wanted)
        z -= tl.load(shift + column, known, 0.0)
        z -= tl.load(centres + k * COLUMNS + column, known, 0.0)
        z *= tl.load(scales + k * COLUMNS + column, known, 0.0)
        squares += z * z
    tl.store(out + k * rows + row, tl.sum(squares, 1), row < rows)
