"""The multinomial log-likelihood of a block and its gradient.

Two classes take one read of the rows, which stay in registers between the score
and the gradient. More classes, or more columns than registers hold, take two reads
with the scores kept between them.
"""

import cupy
import numpy as np
import triton.language as tl

from ..blocks import Block
from ..jit import NO_FLOATS, Floats
from . import launch
from .launch import Array, Kernel, pieces, shares, side, strided, uploaded
from .scores import linear_scores
from .tiles import cells, shift_with_ones, weights_of

_FUSED_COLUMNS = 256
_HELD = 16  # cells of a row that a thread holds


def log_likelihood(
    block: Block, shift: Floats, beta: Floats, probabilities: bool
) -> tuple[float, Floats, Array]:
    """The log-likelihood, its gradient (K - 1, 1 + p), and if asked for, P (K, n)."""
    fused = len(beta) == 1 and 0 < shift.size <= _FUSED_COLUMNS
    value, gradient, p = (_in_one_read if fused else _in_two_reads)(
        block, shift, beta, probabilities
    )
    return value, gradient, p if probabilities else NO_FLOATS


def _in_one_read(
    block: Block, shift: Floats, beta: Floats, probabilities: bool
) -> tuple[float, Floats, Array]:
    rows, width = len(block.y), side(shift.size, _HELD, _FUSED_COLUMNS)
    # A row's threads each work out its exp and log, so few threads must share a row.
    strip = 2 * width // _HELD
    step = 256 // strip
    count, share = shares(rows, step, launch.PROGRAMS)
    terms = np.zeros((2, width + 2))  # of even length, to keep the rows aligned
    terms[0, : shift.size], terms[1, : shift.size] = shift, beta[0, 1:]
    terms[1, width] = beta[0, 0]
    sums = cupy.empty((count, width + 2))
    p = cupy.empty((2, rows)) if probabilities else None
    _binary(
        count,
        *strided(block.x),
        *map(uploaded, (block.y, block.weight, block.offset, terms)),
        sums,
        p,
        rows,
        share,
        COLUMNS=shift.size,
        STRIPS=width // strip,
        STRIP=strip,
        ROWS=step,
    )
    total = sums.sum(axis=0).get()
    return float(total[0]), total[None, 1 : 2 + shift.size], p


def _in_two_reads(
    block: Block, shift: Floats, beta: Floats, probabilities: bool
) -> tuple[float, Floats, Array]:
    rows, classes = len(block.y), len(beta) + 1
    residual = linear_scores(block.x, shift, beta)  # the scores, to begin with
    if block.offset.size:
        residual += block.offset
    height = side(classes, 2, 1 << 14)
    step = max(1024 // height, 1)
    values = cupy.empty(pieces(rows, step))
    p = cupy.empty((classes, rows)) if probabilities else None
    _residuals(
        values.size,
        residual,
        *map(uploaded, (block.y, block.weight)),
        values,
        p,
        rows,
        classes,
        HEIGHT=height,
        ROWS=step,
    )
    return float(values.sum()), _weighted_sums(block.x, shift, residual), p


def _weighted_sums(x: Array, shift: Floats, residual: Array) -> Floats:
    """residual · [1, x - shift]: (T, n) gives (T, 1 + p)."""
    size, depth = shift.size + 1, 32
    height, width = side(len(residual), 16, 32), side(size, 32, 64)
    down, across = pieces(len(residual), height), pieces(size, width)
    count, share = shares(len(x), depth, launch.PROGRAMS // (down * across))
    sums = cupy.empty((count, down * height, across * width))
    _transposed(
        count * down * across,
        *strided(x),
        shift_with_ones(shift, across * width),
        residual,
        sums,
        len(x),
        share,
        len(residual),
        COLUMNS=shift.size,
        HEIGHT=height,
        WIDTH=width,
        DEPTH=depth,
    )
    total: Floats = sums.sum(axis=0).get()
    return np.roll(total[: len(residual), :size], 1, axis=1)


@Kernel
def _binary(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    y: tl.tensor,
    weight: tl.tensor,
    offset: tl.tensor,
    terms: tl.tensor,
    sums: tl.tensor,
    p: tl.tensor,
    rows: tl.tensor,
    share: tl.tensor,
    COLUMNS: tl.constexpr,
    STRIPS: tl.constexpr,
    STRIP: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """A share's sums are the value, and then the gradient.

    A tile is (rows, strips, columns of a strip), so that threads spread over a strip
    and then over the rows, and each sums the strips by itself.
    """
    part, width = tl.program_id(0).to(tl.int64), STRIPS * STRIP
    column = tl.arange(0, STRIPS)[None, :, None] * STRIP
    column += tl.arange(0, STRIP)[None, None, :]
    # Loaded once for all rows, these would impose a layout of their own on the tile,
    # in which every thread repeats every row's exp and log.
    each = terms + column + tl.zeros((ROWS, 1, 1), tl.int32)
    shift, slopes = tl.load(each), tl.load(each + width + 2)
    intercept = tl.load(terms + 2 * width + 2)
    value = tl.zeros((ROWS, 1, 1), tl.float64)
    first = tl.zeros((ROWS, 1, 1), tl.float64)
    gradient = tl.zeros((ROWS, STRIPS, STRIP), tl.float64)
    stop = tl.minimum(part * share + share, rows)
    for start in tl.range(part * share, stop, ROWS, num_stages=3):
        row = start + tl.arange(0, ROWS)[:, None, None]
        inside = row < rows
        wanted = inside & (column < COLUMNS)
        z = cells(x, row_stride, column_stride, row, column, wanted) - shift
        score = tl.sum(tl.sum(z * slopes, 1, True), 2, True) + intercept
        if offset is not None:
            score += tl.load(offset + row, inside, 0.0)
        second, w = tl.load(y + row, inside, 0) != 0, weights_of(weight, row, inside)
        # Form both tails directly: 1 - p cancels to zero beyond a score of 37.
        odds = tl.exp(-tl.abs(score))
        large = 1 / (1 + odds)
        small, likely = odds * large, (score >= 0) == second
        other = tl.where(likely, small, large)
        lost = (odds - ((1 + odds) - 1)) * large  # what the sum rounds away
        term = tl.where(likely, 0.0, tl.abs(score)) + tl.log(1 + odds) + lost
        value -= tl.where(inside, w * term, 0.0)
        residual = tl.where(inside, w * tl.where(second, other, -other), 0.0)
        first += residual
        gradient += z * residual
        if p is not None:
            tl.store(p + row, tl.where(score >= 0, small, large), inside)
            tl.store(p + rows + row, tl.where(score >= 0, large, small), inside)
    out = sums + part * (width + 2)
    tl.store(out, tl.sum(value))
    tl.store(out + 1, tl.sum(first))
    tl.store(out + 2 + column, tl.sum(gradient, 0, True))


@Kernel
def _residuals(
    scores: tl.tensor,
    y: tl.tensor,
    weight: tl.tensor,
    values: tl.tensor,
    p: tl.tensor,
    rows: tl.tensor,
    classes: tl.tensor,
    HEIGHT: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Replace the scores of each class but the first by its weighted residuals."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    k, inside = tl.arange(0, HEIGHT).to(tl.int64)[:, None], row < rows
    known = (k < classes) & inside[None, :]
    address = scores + (k - 1) * rows + row[None, :]
    score = tl.where(k < classes, tl.load(address, known & (k > 0), 0.0), -float("inf"))
    own, w = k == tl.load(y + row, inside, 0)[None, :], weights_of(weight, row, inside)
    below = score - tl.max(score, 0)[None, :]
    odds = tl.exp(below)
    ours = tl.sum(tl.where(own, odds, 0.0), 0)
    others = tl.sum(tl.where(own, 0.0, odds), 0)
    whole = ours + others
    lost = (others - (whole - ours)) / whole  # what the sum rounds away
    value = w * (tl.sum(tl.where(own, below, 0.0), 0) - tl.log(whole) - lost)
    tl.store(values + tl.program_id(0), tl.sum(value, 0))
    scale = (1 / whole)[None, :]
    # 1 - p would cancel to zero in the tail; the others' sum does not.
    residual = tl.where(own, others[None, :], -odds) * scale * w[None, :]
    tl.store(address, residual, known & (k > 0))
    if p is not None:
        tl.store(p + k * rows + row[None, :], odds * scale, known)


@Kernel
def _transposed(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    shift: tl.tensor,
    residual: tl.tensor,
    sums: tl.tensor,
    rows: tl.tensor,
    share: tl.tensor,
    count: tl.tensor,
    COLUMNS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    program = tl.program_id(0).to(tl.int64)
    down, across = tl.cdiv(count, HEIGHT), COLUMNS // WIDTH + 1
    part = program // across // down
    k = program // across % down * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = program % across * WIDTH + tl.arange(0, WIDTH)[None, :]
    centre = tl.load(shift + column)
    total = tl.zeros((HEIGHT, WIDTH), tl.float64)
    for start in range(part * share, tl.minimum(part * share + share, rows), DEPTH):
        row = start + tl.arange(0, DEPTH)
        wanted = (row[:, None] < rows) & (column < COLUMNS)
        z = cells(x, row_stride, column_stride, row[:, None], column, wanted) - centre
        known = (row[None, :] < rows) & (k < count)
        r = tl.load(residual + k * rows + row[None, :], known, 0.0)
        total = tl.dot(r, z, total, out_dtype=tl.float64)
    tl.store(sums + (part * down * HEIGHT + k) * across * WIDTH + column, total)
