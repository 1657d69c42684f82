"""Tables of more columns than rows, and fewer columns for a ridge fit on them.

Ridge slopes are a combination of the centred rows, and a rotation keeps their
length. So the fit can be made on as many columns as there are rows.
"""

from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import qr

from ..compute.blocks import Block, Rows, Source
from ..compute.jit import Floats
from .base import Names, refuse_non_finite
from .factor import eligible_columns
from .linear import Linear
from .moments import rough_centre

_MOST_CELLS = 50_000_000  # which are held several times over


class RowSpace(NamedTuple):
    rows: Rows  # with x = (the given x - shift) basis
    shift: Floats
    basis: Floats  # (p, n), orthonormal

    def widened(self, linear: Linear) -> Linear:
        """The same scores on the given columns. A ridge fit has no covariance."""
        beta = self.turned(linear, linear.beta[..., None])[..., 0]
        kept = eligible_columns(self.shift.size, intercept=linear.kept[0])
        return Linear(self.shift, kept, beta, np.empty((*beta.shape, 0)))

    def turned(self, linear: Linear, values: Floats) -> Floats:
        """Coefficients (T, 1 + n, r) like `linear`'s, as (T, 1 + p, r)."""
        own = linear.about_zero(values)
        return np.concatenate([own[:, :1], self.basis @ own[:, 1:]], axis=1)


def is_wide(source: Source) -> bool:
    """Whether the rows are in memory, and far fewer than the columns."""
    rows, columns = source.shape
    few = 2 * rows < columns and rows * columns <= _MOST_CELLS
    return few and isinstance(source, Rows)


def wide_block(source: Source, names: Names) -> Block | None:
    """All the rows, if they are wide and no cell is extreme."""
    if not is_wide(source):
        return None
    block = cast(Rows, source).take(slice(None))
    if not np.isfinite(block.x).all():
        refuse_non_finite(source, names)
    return block if block.x.min() > -1e90 and block.x.max() < 1e90 else None


def row_space(source: Source, names: Names, *, intercept: bool) -> RowSpace | None:
    """None if it would save little, or if any column is extreme."""
    if (block := wide_block(source, names)) is None:
        return None
    count, columns = source.shape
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
