"""From a formula and a table to the question, the design and the training rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from ..compute.blocks import FLOAT32_ROUNDING
from ..compute.jit import Ints
from ..decisions.labels import position, text
from ..decisions.prior import shares
from ..errors import InputError, listed, warn
from ..methods import options
from ..tables import cells
from ..tables.columns import Columns, Labels, Values, missing
from ..tables.design import Design
from ..tables.expressions import (
    categorical_columns,
    check_comparisons,
    evaluate,
    numbers,
    numeric_columns,
)
from ..tables.formula import Formula, Term
from ..tables.layout import Selection
from ..tables.losses import Spec, read_spec, resolve, spec_columns
from ..tables.reading import read
from ..tables.syntax import Node, column, parse_expression
from ..tables.table import ReadOptions, Table
from .cases import Cases
from .question import Demand, Question, Variable
from .usable import check_finite, clean_columns, data_rows, usable_rows

MOST_CLASSES = 1_000
_CODE_LIKE = 12  # a numeric target with no more whole values than this gets a note


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What `fit` and `compare` share, as the user gave it."""

    loss: Any = None
    prior: Mapping[Any, float] | None = None
    positive: Any = None
    weights: str | None = None
    offset: str | None = None
    threshold: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    read: ReadOptions | None = None


class Places(Protocol):
    def __getitem__(self, rows: Any, /) -> Ints: ...


@dataclass(frozen=True, slots=True, eq=False)
class Training:
    question: Question
    design: Design
    cases: Cases
    terms: Sequence[Term]  # from which a fold learns its own design
    table_rows: Places  # each case's row in the table
    index: Any  # the table's pandas index, or None
    notes: tuple[str, ...]


class Outline(NamedTuple):
    """The formula, once the table's columns are known."""

    intercept: bool
    terms: Sequence[Term]
    weights: Node | None
    offset: Node | None
    roles: dict[str, cells.Role]  # of every column that is used


class Recipe(NamedTuple):
    """All that is known before the table is read."""

    formula: Formula
    request: Request
    spec: Spec | None
    weights: Node | None
    offset: Node | None
    classes: bool | None
    also: Sequence[str]

    @classmethod
    def of(
        cls,
        formula: str,
        data: Any,
        request: Request,
        classes: bool | None,
        also: Sequence[str],
    ) -> "Recipe":
        parsed = Formula.parse(formula)
        numeric_loss = isinstance(request.loss, str) and request.loss in (
            "squared",
            "absolute",
        )
        spec = (
            None
            if request.loss is None or numeric_loss
            else read_spec(request.loss, request.read)
        )
        weights, offset = (
            _named(text, data) for text in (request.weights, request.offset)
        )
        if classes is None and (
            numeric_loss
            or spec
            or request.prior is not None
            or request.positive is not None
        ):
            classes = not numeric_loss
        return cls(parsed, request, spec, weights, offset, classes, also)

    @property
    def reserved(self) -> list[str]:
        nodes = filter(None, (self.weights, self.offset))
        return [*(c for node in nodes for c in node.columns), *self.also]

    @property
    def selection(self) -> Selection:
        parsed = self.formula
        wanted = [*parsed.columns, *self.reserved, *spec_columns(self.spec or {})]
        coded = [
            *categorical_columns(parsed.target),
            *categorical_columns(parsed.right),
        ]
        return Selection(list(dict.fromkeys(map(str, wanted))), parsed.has_dot, coded)

    def outline(self, table: Table) -> Outline:
        parsed, _, spec, weights, offset, _, also = self
        reserved, coded = self.reserved, self.selection.verbatim
        intercept, terms, offsets = parsed.expand(
            table.names, [*reserved, *table.unnamed]
        )
        if not terms and not intercept:
            raise InputError(
                "The formula has no predictors and no intercept. Add a column."
            )
        offsets += [offset] if offset else []
        offset = (
            Node("+", "", tuple(offsets), " + ".join(n.source for n in offsets))
            if offsets
            else None
        )

        nodes = [
            parsed.target,
            *(f for term in terms for f in term),
            *(n for n in (weights, offset) if n),
        ]
        names = list(
            dict.fromkeys(
                [
                    *(c for n in nodes for c in n.columns),
                    *spec_columns(spec or {}),
                    *also,
                ]
            )
        )
        computed = [
            *(c for node in nodes for c in numeric_columns(node)),
            *(weights.columns if weights else ()),
            *spec_columns(spec or {}),
        ]
        # Of two roles for one column, the later in this list counts.
        roles: dict[str, cells.Role] = dict.fromkeys(also, "key")
        roles |= dict.fromkeys((c for node in nodes for c in node.columns), "term")
        roles |= dict.fromkeys(coded, "category")
        roles |= dict.fromkeys(computed, "number")
        used = {name: roles[name] for name in names}
        return Outline(intercept, terms, weights, offset, used)

    def warn_of_classes(self, learned: Mapping[str, cells.Learned]) -> None:
        for name in self.formula.target.columns:
            if learned[name].kind == "text":  # a stray NA or spelling changes them
                for note in learned[name].notes:
                    warn(note)

    def question(
        self,
        outline: Outline,
        learned: Mapping[str, cells.Learned],
        columns: Columns,
        count: int,
    ) -> tuple[Question, Cases, list[str]]:
        """From the usable rows, which also come back as cases, with any notes."""
        parsed, request, spec, weights, _, classes, _ = self
        columns = {
            name: v.used() if isinstance(v, Labels) else v
            for name, v in columns.items()
        }
        target, notes = _target(parsed.target, columns, count, classes)
        variables = {
            name: Variable(
                learned[name].kind,
                v.levels
                if isinstance(v, Labels) and learned[name].kind == "text"
                else (),
                learned[name].decimal,
            )
            for name, v in columns.items()
        }
        question = _question(
            parsed, variables, target, request, spec, weights, outline.offset
        )
        y = target.codes if isinstance(target, Labels) else np.array(target)
        return question, Cases.of(question, columns, count, y), notes


def prepare(
    formula: str,
    data: Any,
    request: Request,
    *,
    classes: bool | None = None,
    also: Sequence[str] = (),
) -> Training:
    """`classes` is what the method needs, if it cares. `also` are columns to carry."""
    return of_whole(Recipe.of(formula, data, request, classes, also), data)


def of_whole(recipe: Recipe, data: Any) -> Training:
    """For a table that is read into memory."""
    chosen = recipe.selection
    table = read(
        data,
        chosen.wanted,
        everything=chosen.everything,
        verbatim=chosen.verbatim,
        options=recipe.request.read,
    )
    table = data_rows(table)
    outline = recipe.outline(table)
    learned = {n: cells.learn(table, n, role) for n, role in outline.roles.items()}
    columns = {name: found.values for name, found in learned.items()}
    recipe.warn_of_classes(learned)
    clean = clean_columns(columns, table.rows)
    kept, gaps = usable_rows(table, columns, recipe.weights, clean)
    notes = gaps.notes(recipe.weights)
    if len(kept) < table.rows:
        columns = {name: values[kept] for name, values in columns.items()}
    question, cases, target_notes = recipe.question(
        outline, learned, columns, len(kept)
    )
    cases = replace(cases, rounding=roundings(table, learned))
    design = Design.learn(outline.intercept, outline.terms, cases.columns, len(kept))
    check_finite(table, kept, question, design, cases, clean)
    return Training(
        question,
        design,
        cases,
        outline.terms,
        kept,
        table.index,
        (
            *table.notes,
            *(n for found in learned.values() for n in found.notes),
            *notes,
            *target_notes,
        ),
    )


def roundings(table: Table, names: Iterable[str]) -> dict[str, float]:
    types = dict(zip(table.names, table.frame.dtypes, strict=True))
    return {n: FLOAT32_ROUNDING for n in names if types[n] == pl.Float32}


def _named(source: str | None, data: Any) -> Node | None:
    """Weights or an offset: a column's name, or an expression over columns."""
    if source is None:
        return None
    if not isinstance(source, str):
        raise InputError(
            'Give weights and offsets as the name of a column, as in weights="count".'
        )
    if source in getattr(data, "columns", ()):
        return column(source)
    try:
        return parse_expression(source)
    except InputError:  # a name with spaces or signs in it
        return column(source)


def _target(
    node: Node, columns: Columns, count: int, classes: bool | None
) -> tuple[Values, list[str]]:
    """Text, booleans and two values mean classes. So do whole numbers, if wanted."""
    check_comparisons(node, columns)
    values = evaluate(node, columns, count)
    if isinstance(values, Labels) and missing(values).any():
        return np.where(missing(values), np.nan, 0), []  # refused later, by its row
    if isinstance(values, Labels):
        if classes is False:
            if isinstance(values.levels[0], str):
                raise InputError(
                    f'The target "{node.source}" holds classes, such as '
                    f'"{values.levels[0]}", but the method or loss is for numbers. '
                    "Use logistic, or indicator for least squares on classes."
                )
            return numbers(node, columns, count), []
        return _checked_classes(node, values.used()), []
    # Most numeric targets show at a glance that they are not codes.
    if (not classes and np.unique(values[:200]).size > _CODE_LIKE) or not np.isfinite(
        values
    ).all():
        return values, []
    labels = Labels.of_numbers(values)
    whole = isinstance(labels.levels[0], int)
    if classes and not whole and len(labels.levels) > 2:
        raise InputError(
            f'The target "{node.source}" holds numbers, such as {values[0]:g}, but the '
            "method, loss or prior is for classes. Use least-squares or knn, or make "
            f"classes, as in I({node.source} > {np.median(values):g}) ~ ..."
        )
    if classes or (classes is None and len(labels.levels) <= 2):
        return _checked_classes(node, labels), []
    if whole and 2 < len(labels.levels) <= min(_CODE_LIKE, count / 4):
        return values, [
            f'"{node.source}" has only {len(labels.levels)} whole values and is '
            "fitted as a number. If they are codes for classes, write "
            f"C({node.source}) ~ ..."
        ]
    return values, []


def _checked_classes(node: Node, labels: Labels) -> Labels:
    if len(labels.levels) < 2:
        raise InputError(
            f'The target "{node.source}" has only one class, '
            f"{listed(map(text, labels.levels))}, so there is nothing to tell apart. "
            "Include rows of another class."
        )
    if len(labels.levels) > MOST_CLASSES or (
        len(labels.levels) > 20 and len(labels.levels) > len(labels) / 2
    ):
        raise InputError(
            f'The target "{node.source}" has {len(labels.levels):,} classes in '
            f"{len(labels):,} rows. "
            f"The limit is {MOST_CLASSES:,}, with two rows to a class. Check that it "
            "is the right column."
        )
    return labels


def _question(
    formula: Formula,
    variables: dict[str, Variable],
    target: Values,
    request: Request,
    spec: Spec | None,
    weights: Node | None,
    offset: Node | None,
) -> Question:
    classes = target.levels if isinstance(target, Labels) else ()
    demands = [
        Demand(kind, options.share(kind, value))
        for kind in ("threshold", "sensitivity", "specificity")
        if (value := getattr(request, kind)) is not None
    ]
    if not classes and (
        spec or demands or request.prior is not None or request.positive is not None
    ):
        raise InputError(
            f'The target "{formula.target.source}" is fitted as a number, so costs, '
            "priors, thresholds and a positive class do not apply. Remove them, or "
            "use a method for classes."
        )
    if classes and request.loss is not None and spec is None:
        raise InputError(
            f'loss="{request.loss}" is for a numeric target. For classes, give costs, '
            f'such as {{"{text(classes[-1])}": 4}}.'
        )
    loss = resolve(spec, classes) if classes else None
    if demands and (
        len(demands) > 1
        or len(classes) != 2
        or not loss
        or len(loss.actions) != 2
        or not loss.naming(classes).any(axis=1).all()
    ):
        raise InputError(
            "Give only one of threshold, sensitivity and specificity, and only for two "
            "classes with no other action. Otherwise state the costs as a loss."
        )
    positive = 1 if len(classes) == 2 else None
    if request.positive is not None:
        positive = position(request.positive, classes, "positive")
    return Question(
        formula=" ".join(formula.source.split()),
        variables=variables,
        target=formula.target,
        classes=classes,
        positive=positive,
        loss=loss,
        absolute=spec is None and request.loss == "absolute",
        prior=shares(request.prior, classes) if request.prior is not None else None,
        demand=demands[0] if demands else None,
        weights=weights,
        offset=offset,
    )
