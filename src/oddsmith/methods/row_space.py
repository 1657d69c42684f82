"""Tables of more columns than rows, and fewer columns for a ridge fit on them.

Ridge slopes are a combination of the centred rows, and a rotation keeps their
length. So the fit can be made on as many columns as there are rows.
"""

from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import qr

from ..compute import threads
from ..compute.blocks import DECIMAL_ROUNDING, MOST_COLUMNS, Block, Rows, Source
from ..compute.jit import Floats
from ..errors import InputError
from .base import Names, refuse_non_finite
from .factor import eligible_columns, factor_quickly
from .linear import Linear
from .moments import rough_centre

_MOST_CELLS = 50_000_000  # which are held several times over
_PRODUCTS = 20_000_000  # worth a thread
_TINY = 1e-90
_MOST_TILT = 1e9  # leaves seven digits


class _Basis(NamedTuple):
    """The orthonormal columns of spanning' mix, which are not worth multiplying out."""

    spanning: Floats  # (m, p)
    mix: Floats  # (m, rank)
    coordinates: Floats  # (n, rank): of the rows that it was made for


class RowSpace(NamedTuple):
    rows: Rows  # with x = (the given x - shift) basis
    names: Names  # as many as those have columns
    shift: Floats
    basis: _Basis

    def widened(self, linear: Linear) -> Linear:
        """The same scores on the given columns. A ridge fit has no covariance."""
        beta = self.turned(linear, linear.beta[..., None])[..., 0]
        kept = eligible_columns(self.shift.size, intercept=linear.kept[0])
        return Linear(self.shift, kept, beta, np.empty((*beta.shape, 0)))

    def turned(self, linear: Linear, values: Floats) -> Floats:
        """Coefficients (T, 1 + n, r) like `linear`'s, as (T, 1 + p, r)."""
        own, spanning = linear.about_zero(values), self.basis.spanning
        mixed = self.basis.mix @ own[:, 1:]
        out = np.empty((len(own), 1 + self.shift.size, own.shape[2]))
        out[:, 0] = own[:, 0]
        threads.each(
            lambda span: np.matmul(spanning[:, span].T, mixed, out=out[:, 1:][:, span]),
            threads.spans(self.shift.size, 1 + _PRODUCTS // mixed.size),
        )
        return out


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
    cells = block.x.T if block.x.flags.f_contiguous else block.x
    with np.errstate(over="ignore"):
        squares = np.vecdot(cells, cells)
    if squares.max() < _TINY**-2:
        return block
    if not np.isfinite(block.x).all():
        refuse_non_finite(source, names)
    return None


def row_space(
    source: Source, names: Names, ridge: float, *, intercept: bool, exacting: bool
) -> RowSpace | None:
    """None if it would save little, or if some cell or column is extreme.

    An `exacting` caller has a route in doubled precision, and gets None too where the
    rotation would cost digits that this route keeps.
    """
    if (block := wide_block(source, names)) is None:
        return None
    shift = anchor = np.zeros(source.shape[1])
    if intercept:  # which takes what all rows share, and leaves their differences
        shift = rough_centre(source)
        # Among a few rows, the nearest to the centre is no outlier.
        anchor = block.x[np.abs(block.x[:15] - shift).max(axis=1).argmin()]
    rows, penalty = block.x - anchor, ridge / block.weights().max()
    if not (basis := _by_products(rows) or _by_reflections(rows, penalty, exacting)):
        return None
    turned = basis.coordinates + basis.spanning @ (anchor - shift) @ basis.mix
    # Repeated rows leave rounding of rounding, which could be too small to square.
    turned[np.abs(turned) < 1e-40 * np.abs(turned).max()] = 0
    own = Names(names.columns[: turned.shape[1]], names.classes)
    return RowSpace(Rows(turned, *block[1:]), own, shift, basis)


def _by_products(rows: Floats) -> _Basis | None:
    """From the rows' products with each other, if none is near the rest's span."""
    count, columns = rows.shape
    gram = threads.reduce(
        lambda span: rows[:, span] @ rows[:, span].T,
        threads.spans(columns, max(count, _PRODUCTS // count**2)),
        threads.add,
    )
    if (longest := gram.max()) < _TINY**2:
        return None
    size, eligible = np.full(count, longest), np.ones(count, bool)
    empty = np.flatnonzero(gram.diagonal() == 0)  # or too small to square
    size[empty] *= rows[empty].any(axis=1)
    if not (factor := factor_quickly(gram, np.zeros(count - 1), eligible, size=size)):
        return None
    return _Basis(rows, factor.whitener, factor.upper[factor.kept].T)


def _by_reflections(rows: Floats, penalty: float, exacting: bool) -> _Basis | None:
    """From QR, if its rounding cannot mislead the fit.

    Rounding tilts the basis out of the rows' span, by a column's size times the part
    of it that lies outside. Only the penalty and the rows' least spread hold the
    slopes back from following it.
    """
    sizes = np.abs(rows).max(axis=0)
    if not sizes.any() or sizes[sizes > 0].min() < _TINY:
        return None
    # With the largest first, columns in small units keep their digits.
    order, own = np.argsort(-sizes, kind="stable"), _independent(rows, sizes)
    basis = np.empty(own.shape[::-1])
    basis[order], upper = qr(own[:, order].T, mode="economic", check_finite=False)
    outside = np.abs(1 - np.vecdot(basis, basis)) if exacting else 0
    tilt = sizes**2 * (outside + np.finfo(float).epsneg)
    if tilt.max() > _MOST_TILT * (penalty + (upper.diagonal() ** 2).min()):
        if sizes.size > MOST_COLUMNS:
            raise InputError(
                f"Beside values of {sizes.max():.2g}, the ridge is too slight to keep "
                "rounding out of the slopes. Raise it, or scale the columns down."
            )
        return None
    return _Basis(basis.T, np.eye(len(own)), rows @ basis)


def _independent(rows: Floats, sizes: Floats) -> Floats:
    """Without those that the others give up to rounding, in any units."""
    scaled = rows / np.where(sizes > 0, sizes, 1)
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    upper, order = qr(scaled.T, mode="r", pivoting=True, check_finite=False)
    return np.asarray(rows[order[np.abs(upper.diagonal()) > DECIMAL_ROUNDING]])
