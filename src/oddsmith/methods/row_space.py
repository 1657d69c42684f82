"""Fewer columns for a ridge fit on more columns than rows.

Ridge slopes are a combination of the centred rows, and a rotation keeps their
length. So the fit can be made on as many columns as there are rows.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from ..compute.blocks import Rows, Source
from ..compute.jit import Floats
from .factor import eligible_columns
from .linear import Linear
from .moments import rough_centre


class RowSpace(NamedTuple):
    rows: Rows  # with x = (the given x - shift) basis
    shift: Floats
    basis: Floats  # (p, n), orthonormal

    def widened(self, linear: Linear) -> Linear:
        """The same scores on the given columns. A ridge fit has no covariance."""
        own = linear.about_zero(linear.beta)
        beta = np.column_stack([own[:, 0], own[:, 1:] @ self.basis.T])
        kept = eligible_columns(self.shift.size, intercept=linear.kept[0])
        return Linear(self.shift, kept, beta, np.empty((*beta.shape, 0)))


def row_space(source: Source, *, intercept: bool) -> RowSpace | None:
    """None if it would save little, or if any column is extreme or not finite."""
    count, columns = source.shape
    if not isinstance(source, Rows) or columns <= 2 * count:
        return None
    block = source.take(slice(None))
    if not np.abs(block.x).max() < 1e90:
        return None
    shift = rough_centre(source) if intercept else np.zeros(columns)
    z = block.x - shift
    sizes = np.abs(z).max(axis=0)
    if (sizes[sizes > 0] < max(1e-90, 1e-15 * sizes.max())).any():
        return None
    # With the largest first, columns in small units keep their digits.
    order, basis = np.argsort(-sizes, kind="stable"), np.empty((columns, count))
    basis[order], turned = qr(z[:, order].T, mode="economic", check_finite=False)
    # Repeated rows leave rounding of rounding, which could be too small to square.
    turned[np.abs(turned) < 1e-40 * sizes.max()] = 0
    return RowSpace(Rows(turned.T, *block[1:]), shift, basis)
