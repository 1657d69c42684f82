"""A matrix of a few dense columns and many that are mostly zero.

The indicators of a category with hundreds of levels are held as one entry a row.
The dense columns go through the usual kernels, and the kernels here add what the
entries bring. Those columns are never shifted, which would fill them in.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from .jit import (
    NO_INDEX,
    Floats,
    In1,
    In2,
    Index1,
    Ints,
    Out1,
    Out2,
    Table,
    helper,
    kernel,
)
from .panels import row_number
from .simd import LANES, load, multiply_add, store

Narrow = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]


@dataclass(frozen=True, slots=True, eq=False)
class Mixed:
    """Indexing it gives dense rows, for whatever has no kernel of its own."""

    dense: Floats  # (n, d)
    dense_columns: Ints  # (d,): where they stand among all the columns
    # Compressed rows. A row's entries that are not zero have rising columns, and
    # never a dense one.
    starts: Ints  # (n + 1,)
    columns: NDArray[np.int32]
    values: Floats  # empty if all are 1, and then the column -1 stands for no entry
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), self.width

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def cells_per_row(self) -> int:
        entries = int(self.starts[-1] - self.starts[0]) // max(len(self), 1)
        return len(self.dense_columns) + entries + 1

    @property
    def entries(self) -> Floats:
        """The values of these rows alone, which may be part of a larger matrix."""
        return self.values[self.starts[0] : self.starts[-1]]

    def __getitem__(self, rows: Any) -> Floats:
        part = self.part(rows)
        out = np.zeros(part.shape)
        out[:, part.dense_columns] = part.dense
        entries = slice(part.starts[0], part.starts[-1])
        row = np.repeat(np.arange(len(out)), np.diff(part.starts))
        columns = part.columns[entries]
        if part.values.size:
            out[row, columns] = part.values[entries]
        else:
            out[row[columns >= 0], columns[columns >= 0]] = 1
        return out

    def part(self, rows: slice | Ints) -> "Mixed":
        """Those rows. A plain slice copies nothing."""
        if isinstance(rows, slice):
            first, last, step = rows.indices(len(self.dense))
            if step == 1:
                return replace(
                    self, dense=self.dense[rows], starts=self.starts[first : last + 1]
                )
            rows = np.arange(first, last, step)
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.r_[0, np.cumsum(lengths)]
        entries = np.repeat(self.starts[rows] - starts[:-1], lengths) + np.arange(
            starts[-1]
        )
        return Mixed(
            self.dense[rows],
            self.dense_columns,
            starts,
            self.columns[entries],
            self.values[entries] if self.values.size else self.values,
            self.width,
        )

    @staticmethod
    def of_sparse(x: Any) -> "Mixed":
        """SciPy's compressed rows, with no dense column."""
        if not x.has_canonical_format:
            x = x.copy()
            x.sum_duplicates()
        return Mixed(
            np.empty((x.shape[0], 0)),
            NO_INDEX,
            x.indptr.astype(np.int64),
            np.ascontiguousarray(x.indices, np.int32),
            np.ascontiguousarray(x.data, np.float64),
            x.shape[1],
        )

    @staticmethod
    def joined(parts: Sequence["Mixed"]) -> "Mixed":
        spans = [slice(part.starts[0], part.starts[-1]) for part in parts]
        return replace(
            parts[0],
            dense=np.concatenate([part.dense for part in parts]),
            starts=np.cumsum(
                np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
            ),
            columns=np.concatenate(
                [p.columns[s] for p, s in zip(parts, spans, strict=True)]
            ),
            values=np.concatenate(
                [p.values[s] for p, s in zip(parts, spans, strict=True)]
            ),
        )

    def dense_terms(self, shift: Floats, beta: Floats) -> tuple[Floats, Floats]:
        """The dense columns' shift and coefficients, for the scores β · [1, x - shift].

        The intercept takes over the other columns' shift.
        """
        own = np.ascontiguousarray(beta[:, np.r_[0, 1 + self.dense_columns]])
        own[:, 0] -= beta[:, 1:] @ self.other_shift(shift)
        return shift[self.dense_columns], own

    def other_shift(self, shift: Floats) -> Floats:
        """The shift, with zeros for the dense columns."""
        rest = shift[: self.width].copy()
        rest[self.dense_columns] = 0
        return rest

    def scores(self, beta: Floats) -> Floats:
        """The entries' part of β · [1, x]: (T, n)."""
        out = np.empty((len(beta), len(self.dense)))
        _multiply(self.starts, self.columns, self.values, beta, out)
        return out

    def add_transposed(self, residual: Floats, gradient: Floats) -> None:
        """Add the entries' part of residual · [1, x] to `gradient`, (T, 1 + p)."""
        _add_transposed(self.starts, self.columns, self.values, residual, gradient)

    def add_products(
        self,
        y: Floats,
        weight: Floats,
        order: Ints,
        shift: Floats,
        lower: Floats,
        reach: Floats,
    ) -> Floats:
        """Add the entries' products with each other to `lower`, and return the rest.

        That is (p, 1 + q): their products with [1, the dense columns, y] - `shift`.
        """
        row = np.zeros(1 + shift.size + LANES)
        cross = np.zeros((self.width, (shift.size + LANES) // LANES * LANES))
        _add_products(
            self.starts,
            self.columns,
            self.values,
            self.dense,
            y,
            weight,
            order,
            shift,
            row,
            cross,
            lower,
            reach,
        )
        return cross[:, : 1 + shift.size]


def some_rows(x: Any, rows: Ints) -> Any:
    """x[rows], except that a `Mixed` matrix stays mixed."""
    return x.part(rows) if isinstance(x, Mixed) else x[rows]


@helper
def _entry(columns: Narrow, values: In1, at: Any) -> tuple[Any, float]:
    """An entry's column and value."""
    column = columns[np.uint64(at)]
    if values.size:
        return np.uint32(column), values[np.uint64(at)]
    return np.uint32(max(column, 0)), 1.0 * (column >= 0)


@helper
def _scatter(
    columns: Narrow, values: In1, first: Any, last: Any, share: float, out: Out1
) -> None:
    """Add a share of each of those entries to its column's place."""
    for entry in range(np.uint64(first), np.uint64(last)):
        column, value = _entry(columns, values, entry)
        out[column] += value * share


@kernel
def _multiply(
    starts: Index1, columns: Narrow, values: In1, beta: In2, out: Out2
) -> None:
    for k in range(beta.shape[0]):
        slopes = beta[k, 1:]
        for i in range(starts.size - 1):
            score = 0.0
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                column, value = _entry(columns, values, entry)
                score += value * slopes[column]
            out[k, i] = score


@kernel
def _add_transposed(
    starts: Index1, columns: Narrow, values: In1, residual: In2, out: Out2
) -> None:
    for k in range(out.shape[0]):
        slopes = out[k, 1:]
        for i in range(starts.size - 1):
            _scatter(columns, values, starts[i], starts[i + 1], residual[k, i], slopes)


@kernel
def _add_products(
    starts: Index1,
    columns: Narrow,
    values: In1,
    dense: Table,
    y: In1,
    weight: In1,
    order: Index1,
    shift: In1,
    row: Out1,
    cross: Out2,
    lower: Out2,
    reach: Out1,
) -> None:
    row[0] = 1.0
    for position in range(order.size or dense.shape[0]):
        i = row_number(order, position)
        for j in range(dense.shape[1]):
            row[1 + j] = dense[i, j] - shift[j]
        if y.size:
            row[shift.size] = y[i] - shift[shift.size - 1]
        first, w = np.uint64(starts[i]), weight[i] if weight.size else 1.0
        for entry in range(first, np.uint64(starts[i + 1])):
            a, value = _entry(columns, values, entry)
            reach[a] = max(reach[a], abs(value))
            value *= w
            for j in range(0, cross.shape[1], LANES):
                store(
                    cross,
                    (a, j),
                    multiply_add(load(row, (j,)), value, load(cross, (a, j))),
                )
            _scatter(columns, values, first, entry + np.uint64(1), value, lower[a])
