"""The design: how columns of a table become columns of numbers, learned once.

It is stored with the model, so that new rows are coded exactly as the training
rows were, and without a parser. Categories use treatment contrasts, as in R.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.blocks import row_spans
from ..compute.jit import Floats, Ints
from ..compute.mixed import Mixed
from ..decisions.labels import Label, position, text
from ..errors import InputError, listed
from .columns import Columns, Labels
from .expressions import check_comparisons, evaluate, learn, reference_level
from .formula import Term as FormulaTerm
from .syntax import Node

MOST_COLUMNS = 5_000
_MANY_LEVELS = 8  # from here on, entries are faster than indicator columns
_SMALL_CELLS = 1 << 20
_FEW_LEVELS = 20  # no column with this few is taken for an identifier


@dataclass(frozen=True, slots=True)
class Factor:
    """One expression of the formula: categories, a number, or a basis of several."""

    node: Node
    levels: tuple[Label, ...] = ()  # the baseline first; empty for numbers
    width: int = 0  # of a basis
    coded: bool = False  # categories as one column of codes, not as indicators

    def names(self, full: bool) -> list[str]:
        name = self.node.source
        if self.levels and not self.coded:
            return [
                f"{name}[{text(level)}]" for level in self.levels[0 if full else 1 :]
            ]
        return [f"{name}[{i + 1}]" for i in range(self.width)] or [name]

    def size(self, full: bool) -> int:
        if self.levels and not self.coded:
            return len(self.levels) - (not full)
        return max(self.width, 1)


@dataclass(frozen=True, slots=True)
class Term:
    """A product of factors. A `full` factor has a column for its baseline too."""

    factors: tuple[int, ...]  # positions in the design's factors
    full: tuple[bool, ...]
    absent: tuple[int, ...] = ()  # combinations of its levels that training lacked


@dataclass(frozen=True, slots=True)
class Design:
    intercept: bool
    factors: tuple[Factor, ...]
    terms: tuple[Term, ...]

    @classmethod
    def learn(
        cls, intercept: bool, terms: Sequence[FormulaTerm], columns: Columns, rows: int
    ) -> "Design":
        nodes = list(dict.fromkeys(node for term in terms for node in term))
        factors = tuple(_learn_factor(node, columns, rows) for node in nodes)
        number = {node: at for at, node in enumerate(nodes)}
        coded, present = [], [frozenset[int]()] if intercept else []
        for term in terms:
            own = tuple(number[node] for node in term)
            # A baseline is dropped where earlier terms span the term without it.
            full = tuple(
                bool(factors[f].levels)
                and not _spanned(frozenset(own) - {f}, present, factors)
                for f in own
            )
            coded.append(Term(own, full))
            present.append(frozenset(own))
        design = cls(intercept, factors, tuple(coded))
        if (width := sum(design.widths)) > MOST_COLUMNS:
            widest = design.term_names[int(np.argmax(design.widths))]
            raise InputError(
                f"The formula gives {width:,} columns, and the limit is "
                f"{MOST_COLUMNS:,}. "
                f'The widest term is "{widest}", with {max(design.widths):,}. Drop '
                "it, or group its levels."
            )
        return design

    @property
    def term_names(self) -> list[str]:
        return [
            ":".join(self.factors[f].node.source for f in t.factors) for t in self.terms
        ]

    @property
    def widths(self) -> list[int]:
        widths = [1] * len(self.terms)
        for at, term in enumerate(self.terms):
            for f, full in zip(term.factors, term.full, strict=True):
                widths[at] *= self.factors[f].size(full)
        return widths

    @property
    def spans(self) -> list[slice]:
        """Each term's columns, not counting the intercept."""
        edges = itertools.accumulate(self.widths, initial=0)
        return [slice(a, b) for a, b in itertools.pairwise(edges)]

    @property
    def column_names(self) -> list[str]:
        names = []
        for term in self.terms:
            parts = [
                self.factors[f].names(full)
                for f, full in zip(term.factors, term.full, strict=True)
            ]
            # The first factor varies fastest, as in R.
            own = parts[0]
            for part in parts[1:]:
                own = [f"{a}:{b}" for b in part for a in own]
            names += own
        return names

    def symmetric(self) -> "Design":
        """With a column for every level, so that distances favour no baseline."""
        terms = []
        for term in self.terms:
            # Alone, one column of a two-level factor is already symmetric.
            least = 3 if len(term.factors) == 1 else 2
            full = tuple(len(self.factors[f].levels) >= least for f in term.factors)
            terms.append(replace(term, full=full))
        return replace(self, terms=tuple(terms))

    def with_codes(self) -> "Design":
        """With each categorical term as one column of codes."""
        for name, term in zip(self.term_names, self.terms, strict=True):
            if len(term.factors) > 1 and any(
                self.factors[f].levels for f in term.factors
            ):
                raise InputError(
                    f'Naive Bayes takes each predictor alone, and "{name}" is an '
                    "interaction with categories. Remove it, or use another method."
                )
        factors = tuple(replace(f, coded=bool(f.levels)) for f in self.factors)
        return replace(self, factors=factors)

    @property
    def column_levels(self) -> list[tuple[Label, ...]]:
        """For each column, the levels that it is a code for, if it is one."""
        firsts = (self.factors[term.factors[0]] for term in self.terms)
        return [
            factor.levels if factor.coded else ()
            for factor, width in zip(firsts, self.widths, strict=True)
            for _ in range(width)
        ]

    def only(self, terms: Sequence[int]) -> "Design":
        return replace(self, terms=tuple(self.terms[t] for t in terms))

    def values(self, columns: Columns, rows: int) -> list[NDArray[Any]]:
        """Each factor as numbers, or as codes with -1 for a level that it lacks."""
        found: list[NDArray[Any]] = []
        for factor in self.factors:
            value = evaluate(factor.node, columns, rows)
            found.append(
                value.among(factor.levels) if isinstance(value, Labels) else value
            )
        return found


class DesignMatrix:
    """The columns of a design, expanded only for the rows that are asked for."""

    def __init__(
        self, design: Design, values: Sequence[NDArray[Any]], rows: int
    ) -> None:
        self.design, self.values = design, values
        self._spans = design.spans
        self.shape = (rows, self._spans[-1].stop if self._spans else 0)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        count = len(range(self.shape[0])[rows] if isinstance(rows, slice) else rows)
        out = np.empty((self.shape[1], count))
        if count == self.shape[0] and isinstance(rows, slice):
            threads.each(lambda span: self._fill(span, out[:, span]), row_spans(self))
        else:
            self._fill(rows, out)
        return out.T

    def in_place(self) -> "Floats | DesignMatrix":
        """A read-only view, if the columns are plain numbers evenly spaced in memory.

        Those of a kept piece are, which spares each pass over it a copy. Others may
        be by chance, so only the view's own cells may be read.
        """
        terms = [term.factors for term in self.design.terms]
        columns = [self.values[factors[0]] for factors in terms if len(factors) == 1]
        plain = all(c.dtype == np.float64 and c.strides == (8,) for c in columns)
        if not (plain and 1 < len(columns) == len(terms)):
            return self
        gaps = np.diff([column.ctypes.data for column in columns])
        if gaps[0] <= 0 or (gaps != gaps[0]).any():
            return self
        layout = {"shape": self.shape, "strides": (8, int(gaps[0]))}
        layout["data"] = columns[0].ctypes.data, True
        # The view's base holds every column, so that none is freed under it.
        interface = columns[0].__array_interface__ | layout
        return np.asarray(SimpleNamespace(__array_interface__=interface, of=columns))

    def compressed(self) -> Floats | Mixed:
        """All rows, with each term of many indicators held as one entry a row."""
        design, rows = self.design, self.shape[0]
        if rows * self.shape[1] < _SMALL_CELLS:
            return self[:]
        many = [
            t
            for t, term in enumerate(design.terms)
            if self._indicators(term) >= _MANY_LEVELS
        ]
        if not many:
            return self[:]
        few = [t for t in range(len(design.terms)) if t not in many]
        dense = DesignMatrix(design.only(few), self.values, rows)[:]
        dense_columns = np.array(
            [j for t in few for j in range(self.shape[1])[self._spans[t]]], np.int64
        )
        each = sum(design.widths[t] // self._indicators(design.terms[t]) for t in many)
        bare = all(
            design.factors[f].levels for t in many for f in design.terms[t].factors
        )
        columns = np.empty((rows, each), np.int32)
        values = np.empty((0 if bare else rows, each))

        def fill(span: slice) -> None:
            entries = (entry for t in many for entry in self._entries(t, span))
            for at, (column, value) in enumerate(entries):
                if bare:
                    columns[span, at] = (column + 1) * value - 1
                else:
                    columns[span, at], values[span, at] = column, value

        threads.each(fill, threads.spans(rows, 1 << 13))
        return Mixed(
            dense,
            dense_columns,
            np.arange(rows + 1) * each,
            columns.ravel(),
            values.ravel(),
            self.shape[1],
        )

    def _indicators(self, term: Term) -> int:
        factors = zip(
            (self.design.factors[f] for f in term.factors), term.full, strict=True
        )
        return math.prod(f.size(full) for f, full in factors if f.levels)

    def _entries(self, t: int, rows: slice) -> list[tuple[Any, Any]]:
        """A term's (column, value) pairs. A row at a baseline has the value zero."""
        term = self.design.terms[t]
        entries: list[tuple[Any, Any]] = [(self._spans[t].start, True)]
        stride = 1
        for number, full in zip(term.factors, term.full, strict=True):
            factor, values = self.design.factors[number], self.values[number][rows]
            own: list[tuple[Any, Any]] = list(
                enumerate(values.reshape(len(values), -1).T)
            )
            if factor.levels:
                own = (
                    [(values, True)]
                    if full
                    else [(np.maximum(values - 1, 0), values > 0)]
                )
            entries = [
                (c + stride * at, v * part) for at, part in own for c, v in entries
            ]
            stride *= factor.size(full)
        return entries

    def _fill(self, rows: slice | Ints, out: Floats) -> None:
        for term, span in zip(self.design.terms, self._spans, strict=True):
            parts = [
                self._expand(f, full, rows)
                for f, full in zip(term.factors, term.full, strict=True)
            ]
            product = parts[0]
            for part in parts[1:]:
                with np.errstate(
                    over="ignore", invalid="ignore"
                ):  # the methods name these
                    product = (part[:, None] * product).reshape(
                        len(part) * len(product), -1 if out.size else 0
                    )
            out[span] = product

    def _expand(self, number: int, full: bool, rows: slice | Ints) -> NDArray[Any]:
        values, factor = self.values[number][rows], self.design.factors[number]
        if factor.levels and not factor.coded:
            return np.asarray(
                values == np.arange(0 if full else 1, len(factor.levels))[:, None]
            )
        return values.T if values.ndim > 1 else values[None]


def _spanned(
    rest: frozenset[int], present: list[frozenset[int]], factors: Sequence[Factor]
) -> bool:
    return any(
        rest <= term and all(factors[f].levels for f in term - rest) for term in present
    )


def _learn_factor(node: Node, columns: Columns, rows: int) -> Factor:
    if node.kind == "column" and not isinstance(columns[str(node.value)], Labels):
        return Factor(node)
    check_comparisons(node, columns)
    node = learn(node, columns, rows)
    value = evaluate(node, columns, rows)
    if not isinstance(value, Labels):
        return Factor(node, width=value.shape[1] if value.ndim > 1 else 0)
    levels = list(value.used().levels)
    if len(levels) < 2:
        raise InputError(
            f'"{node.source}" has only one level, {listed(map(text, levels))}, so it '
            "cannot predict anything. Remove it from the formula."
        )
    if node.kind == "column" and len(levels) > max(_FEW_LEVELS, 0.5 * rows):
        raise InputError(
            f'"{node.source}" looks like an identifier: it has {len(levels):,} '
            f'different values in {rows:,} rows. Leave it out, as in "y ~ . - '
            f'{_spelled(node.source)}", or write C({_spelled(node.source)}) if each '
            "value is a category."
        )
    if (reference := reference_level(node)) is not None:
        levels.insert(0, levels.pop(position(reference, levels, f'"{node.source}"')))
    return Factor(node, tuple(levels))


def _spelled(name: str) -> str:
    return name if name.replace(".", "_").isidentifier() else f"`{name}`"
