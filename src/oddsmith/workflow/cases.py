"""Rows that are ready for a method: columns read, target coded, costs worked out."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.blocks import DECIMAL_ROUNDING, Matrix, Rows, Source
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..decisions.intervals import Sampling
from ..decisions.prior import reweighted
from ..tables.columns import Columns
from ..tables.combinations import with_absent_cells
from ..tables.design import Design, DesignMatrix
from ..tables.expressions import numbers
from .question import Question


@dataclass(frozen=True, slots=True, eq=False)
class Cases:
    columns: Columns
    count: int
    y: NDArray[Any]  # class codes or numbers; empty where the truth is not known
    weight: Floats  # empty if there are none, as with the offset
    offset: Floats
    cost: Floats  # (K, A, 1 or count); empty for a numeric target
    rounding: dict[str, float] = field(default_factory=dict)  # of float32 columns
    groups: Ints | None = None  # rows that a split must keep together
    _matrices: dict[Design, Matrix] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        question: Question,
        columns: Columns,
        count: int,
        y: NDArray[Any] = NO_FLOATS,
    ) -> "Cases":
        """The weights are read only along with the truth."""
        weight, offset = (
            np.array(numbers(node, columns, count)) if node else NO_FLOATS
            for node in (question.weights if y.size else None, question.offset)
        )
        cost = (
            question.loss.at(columns, count) if question.loss else np.empty((0, 0, 1))
        )
        return cls(columns, count, y, weight, offset, cost)

    def matrix(self, design: Design) -> Matrix:
        if (matrix := self._matrices.get(design)) is None:
            values = design.values(self.columns, self.count)
            matrix = DesignMatrix(design, values, self.count).compressed()
            self._matrices[design] = matrix
        return matrix

    def rows(self, design: Design) -> Rows:
        rounding: float | Floats = DECIMAL_ROUNDING
        if self.rounding:
            by_term = [
                max(
                    self.rounding.get(c, DECIMAL_ROUNDING)
                    for f in term.factors
                    for c in design.factors[f].node.columns or [""]
                )
                for term in design.terms
            ]
            rounding = np.repeat(by_term, design.widths)
        return Rows(self.matrix(design), self.y, self.weight, self.offset, rounding)

    def source(self, design: Design) -> Source:
        """As `rows`, for a method that needs only a block at a time."""
        return self.rows(design)

    def uncached(self) -> "Cases":
        return replace(self, _matrices={})

    def grouped(self, groups: Ints | None) -> "Cases":
        return replace(self.take(np.arange(self.count)), groups=groups)

    def total_weight(self) -> float:
        return float(self.weight.sum())

    def with_absent_cells(self, design: Design) -> Design:
        return with_absent_cells(design, self.columns, self.count)

    def pooled(self, classes: int) -> "Cases":
        """Cases with the same total weight and cost in each class, perhaps fewer."""
        return self

    def take(self, rows: Ints) -> "Cases":
        y, weight, offset = (
            v[rows] if v.size else v for v in (self.y, self.weight, self.offset)
        )
        columns = {name: values[rows] for name, values in self.columns.items()}
        groups = None if self.groups is None else self.groups[rows]
        return Cases(
            columns,
            len(rows),
            y,
            weight,
            offset,
            self.cost_of(rows),
            self.rounding,
            groups,
        )

    def detach(self, design: Design) -> None:
        """Stop sharing memory with the caller's table, which may yet be changed."""
        matrix, held = self._matrices.get(design), {}
        # A column that the matrix holds as it is has been copied already.
        if isinstance(matrix, np.ndarray):
            for term, span in zip(design.terms, design.spans, strict=True):
                node = design.factors[term.factors[0]].node
                if len(term.factors) == 1 and node.kind == "column":
                    held[node.value] = matrix[:, span.start]
        for name, values in self.columns.items():
            if isinstance(values, np.ndarray):
                self.columns[name] = held[name] if name in held else values.copy()

    def cost_of(self, rows: Ints) -> Floats:
        return self.cost[:, :, rows] if self.cost.shape[2] > 1 else self.cost

    def sampling(
        self, question: Question, groups: Ints | None = None, *, repeats: bool = True
    ) -> Sampling:
        """How to average over these rows. `repeats`: the weights are repeated rows."""
        return Sampling(
            reweighted(self.y, self.weight, question.prior),
            self.weight if self.weight.size and repeats else None,
            None if question.prior is None else self.y,
            groups,
        )
