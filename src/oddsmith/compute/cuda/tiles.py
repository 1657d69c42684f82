"""Reading tiles of a matrix of any type and layout, as float64."""

import numpy as np
import triton.language as tl

from ..jit import Floats
from .launch import Array, helper, uploaded


def shift_with_ones(shift: Floats, size: int) -> Array:
    """Padded to `size`. Cells beyond x read as zero, so -1 makes a column of ones."""
    padded = np.zeros(size)
    padded[: shift.size], padded[shift.size] = shift, -1
    return uploaded(padded)


@helper
def cells(
    x: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    inside: tl.tensor,
) -> tl.tensor:
    """x[row, column], broadcast. Zero where not `inside`."""
    address = x + row.to(tl.int64) * row_stride + column.to(tl.int64) * column_stride
    found = tl.load(address, inside, 0).to(tl.float64)
    if x.dtype.element_ty.primitive_bitwidth < 32:
        # Triton lays out a product for the narrowest type that it can trace it to,
        # and fails for float64 from under 32 bits. A sum of one term ends the trace.
        found = tl.sum(tl.expand_dims(found, -1), -1)
    return found


@helper
def row_numbers(order: tl.tensor, position: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """The rows at those positions of `order`. Without one, the positions."""
    if order is not None:
        position = tl.load(order + position, inside, 0)
    return position


@helper
def weights_of(weight: tl.tensor, row: tl.tensor, inside: tl.tensor) -> tl.tensor:
    """One where there are no weights, and zero for padding."""
    if weight is not None:
        found = tl.load(weight + row, inside, 0.0)
    else:
        found = inside.to(tl.float64)
    return found
