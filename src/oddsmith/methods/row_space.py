"""Tables of more columns than rows, and fewer columns for a ridge fit on them.

Ridge slopes are a combination of the centred rows, and a rotation keeps their
length. So the fit can be made on as many columns as there are rows.
"""

from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import qr

from ..compute.blocks import DECIMAL_ROUNDING, Block, Rows, Source
from ..compute.jit import Floats
from .base import Names, refuse_non_finite
from .factor import MOST_INFLATION, eligible_columns
from .linear import Linear
from .moments import rough_centre

_MOST_CELLS = 50_000_000  # which are held several times over


class RowSpace(NamedTuple):
    rows: Rows  # with x = (the given x - shift) basis
    names: Names  # as many as those have columns
    shift: Floats
    basis: Floats  # (p, at most n), orthonormal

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


def row_space(
    source: Source, names: Names, ridge: float, *, intercept: bool
) -> RowSpace | None:
    """None if it would save little, or if the rotation would cost the fit digits."""
    if (block := wide_block(source, names)) is None or len(block.y) < 2:
        return None
    shift = rough_centre(source) if intercept else np.zeros(source.shape[1])
    spanning = z = block.x - shift
    if intercept:  # which takes what all rows share, and leaves their differences
        central = int(np.vecdot(z, z).argmin())
        spanning = np.delete(block.x, central, axis=0) - block.x[central]
    sizes = np.abs(spanning).max(axis=0)
    if (sizes[sizes > 0] < 1e-90).any():
        return None
    penalty = ridge / block.weights().max()
    basis = _basis(spanning, sizes, penalty)
    if basis is None:
        basis = _basis(_independent(spanning, sizes), sizes, penalty)
    if basis is None:
        return None
    turned = z @ basis
    # Repeated rows leave rounding of rounding, which could be too small to square.
    turned[np.abs(turned) < 1e-40 * sizes.max()] = 0
    own = Names(names.columns[: basis.shape[1]], names.classes)
    return RowSpace(Rows(turned, *block[1:]), own, shift, basis)


def _basis(rows: Floats, sizes: Floats, penalty: float) -> Floats | None:
    """Orthonormal columns that span the rows, if rounding cannot mislead the fit.

    Rounding tilts the basis out of the rows' span, by a column's size times the part
    of it that lies outside. Only the penalty and the rows' least spread hold the
    slopes back from following it.
    """
    # With the largest first, columns in small units keep their digits.
    order, basis = np.argsort(-sizes, kind="stable"), np.empty(rows.shape[::-1])
    basis[order], upper = qr(rows[:, order].T, mode="economic", check_finite=False)
    tilt = sizes**2 * (np.abs(1 - np.vecdot(basis, basis)) + 1e-16)
    held = penalty + (upper.diagonal() ** 2).min()
    return basis if tilt.max() < MOST_INFLATION * held else None


def _independent(rows: Floats, sizes: Floats) -> Floats:
    """Without those that the others give up to rounding, in any units."""
    scaled = rows / np.where(sizes > 0, sizes, 1)
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    upper, order = qr(scaled.T, mode="r", pivoting=True, check_finite=False)
    return np.asarray(rows[order[np.abs(upper.diagonal()) > DECIMAL_ROUNDING]])
