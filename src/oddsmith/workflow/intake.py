"""Reading new rows for a model, with the reason for each row that cannot be scored.

Nothing is imputed or guessed. Such a row keeps its place, with empty results.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import NO_FLOATS, Bools, Ints
from ..decisions.labels import text
from ..errors import InputError, counted, warn
from ..tables import cells
from ..tables.columns import Columns, Labels, missing
from ..tables.combinations import in_absent_cells
from ..tables.design import Design
from ..tables.expressions import categorical_columns, evaluate, numbers
from ..tables.layout import Selection
from ..tables.reading import read
from ..tables.syntax import Node
from ..tables.table import ReadOptions, Table
from .cases import Cases
from .question import Question, Variable
from .usable import clean_columns


class Problems:
    """The first reason found against each row."""

    def __init__(self, rows: int) -> None:
        self.code = np.zeros(rows, np.int64)  # 0 for a good row
        self.reasons: dict[str | None, int] = {None: 0}

    def add(self, rows: Bools | Ints, reason: str) -> None:
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        if rows.size:
            rows = rows[self.code[rows] == 0]
            self.code[rows] = self.reasons.setdefault(reason, len(self.reasons))

    def add_each(self, reasons: Mapping[int, str]) -> None:
        for row, reason in reasons.items():
            if not self.code[row]:
                self.code[row] = self.reasons.setdefault(reason, len(self.reasons))

    def add_by_level(
        self, rows: Bools, labels: Labels, reason: Callable[[str], str]
    ) -> None:
        rows = rows & (labels.codes >= 0) & (self.code == 0)
        codes, which = np.unique(labels.codes[rows], return_inverse=True)
        reasons = (reason(text(labels.levels[code])) for code in codes)
        numbered = [self.reasons.setdefault(r, len(self.reasons)) for r in reasons]
        self.code[rows] = np.array(numbered, np.int64)[which]

    def column(self) -> pl.Series:
        return pl.Series("problem", list(self.reasons), pl.String).gather(self.code)


class Tally(NamedTuple):
    """What the user must hear about the rows of a table, or of its pieces so far."""

    rows: int = 0
    bad: int = 0
    first: str = ""  # the first bad row's place and reason
    notes: Mapping[str, str] = {}  # by subject, so that pieces do not repeat them
    skipped: Mapping[str, int] = {}  # empty rows, by file

    def merge(self, later: "Tally") -> "Tally":
        return Tally(
            self.rows + later.rows,
            self.bad + later.bad,
            self.first or later.first,
            {**self.notes, **later.notes, **self.notes},
            Counter(self.skipped) + Counter(later.skipped),
        )

    def all_notes(self) -> list[str]:
        return [*self.notes.values()] + [
            f"Skipped {counted(count, 'empty row')} in {origin}."
            for origin, count in self.skipped.items()
        ]

    def report(self, *, strict: bool, outcome: str) -> str | None:
        """Raise if `strict`, else warn once. `outcome` is what befell the rows."""
        if not self.bad:
            return None
        share = f"{self.bad:,} of {counted(self.rows, 'row')}"
        if strict:
            raise InputError(
                f"{share} cannot be scored. The first is {self.first}. Correct or "
                "remove them."
            )
        outcome = outcome.replace("are ", "is ", 1) if self.bad == 1 else outcome
        message = (
            f"{share} could not be scored and {outcome}. The first is {self.first}."
        )
        warn(message)
        return message

    def require_rows(self, origin: str) -> list[str]:
        """For evaluation: warn of the rows left out, and return that as a note."""
        if not self.rows:
            raise InputError(
                f"There are no rows in {origin}, only column names. Check the data."
            )
        note = self.report(strict=self.bad == self.rows, outcome="are left out")
        return [note] if note else []


@dataclass(frozen=True, slots=True, eq=False)
class Intake:
    table: Table
    problems: Problems
    good: Ints  # the rows of the table that became cases
    cases: Cases
    remarks: Tally  # only its notes

    def tally(self) -> Tally:
        code, first = self.problems.code, ""
        if (bad := np.flatnonzero(code)).size:
            reason = list(self.problems.reasons)[code[bad[0]]]
            first = f"{self.table.where(int(bad[0]))}: {reason}"
        return self.remarks._replace(rows=self.table.rows, bad=bad.size, first=first)

    def require_rows(self) -> list[str]:
        return self.tally().require_rows(self.table.origin)


def take_in(
    data: Any,
    question: Question,
    design: Design,
    *,
    labelled: bool = False,
    keep: Sequence[str] = (),
    options: ReadOptions | None = None,
) -> Intake:
    """Match columns by name. `labelled` rows have the target, and any weights, too."""
    chosen = selection_for(question, design, labelled, keep)
    table = read(data, chosen.wanted, verbatim=chosen.verbatim, options=options)
    intake = of_table(table, question, design, labelled=labelled)
    for note in intake.remarks.all_notes():
        warn(note)
    return intake


def _nodes(
    question: Question, design: Design, labelled: bool
) -> tuple[list[Node], list[Node]]:
    """Every expression that is needed, and the offset, weights and costs among them."""
    extras = [
        node
        for node in (question.offset, question.weights if labelled else None)
        if node
    ]
    costs = (
        [c for row in question.loss.cells for c in row if isinstance(c, Node)]
        if question.loss
        else []
    )
    nodes = [
        *(f.node for f in design.factors),
        *extras,
        *costs,
        *[question.target] * labelled,
    ]
    return nodes, extras + costs


def selection_for(
    question: Question, design: Design, labelled: bool, keep: Sequence[str]
) -> Selection:
    nodes = _nodes(question, design, labelled)[0]
    names = list(dict.fromkeys(name for node in nodes for name in node.columns))
    # Left as text, so that 007 keeps its zeros and 1.234 is not read in haste.
    words = [
        name
        for name in names
        if (variable := question.variables[name]).kind != "number"
        or variable.decimal == ","
    ]
    return Selection(list(dict.fromkeys([*names, *keep])), verbatim=[*keep, *words])


def of_table(
    table: Table, question: Question, design: Design, *, labelled: bool
) -> Intake:
    nodes, extras = _nodes(question, design, labelled)
    problems = Problems(table.rows)
    problems.add_each(dict.fromkeys(table.totals, "it is a row of totals"))
    problems.add_each(table.ragged)
    coded = {name for node in nodes for name in categorical_columns(node)}
    guesses: dict[str, list[str]] = {name: [] for n in nodes for name in n.columns}
    parsed = {
        name: _parse(table, name, question.variables[name], name in coded, notes)
        for name, notes in guesses.items()
    }
    columns = {name: own.values for name, own in parsed.items()}
    clean = clean_columns(columns, table.rows)
    for name, (values, unreadable) in parsed.items():
        problems.add_each(unreadable)
        if name not in clean:
            problems.add(missing(values), f'"{name}" is missing')
        if isinstance(values, Labels) and (known := question.variables[name].levels):
            _add_unseen(name, values, known, problems)
    remarks = Tally(
        notes={n: n for n in table.notes} | {c: n[0] for c, n in guesses.items() if n},
        # The output no longer lines up with the file.
        skipped={table.origin: table.skipped} if table.skipped and not labelled else {},
    )

    for factor in design.factors:
        if factor.levels:
            _check_levels(factor.node, factor.levels, columns, problems)
    for term, rows in in_absent_cells(design, columns, table.rows):
        problems.add(
            rows, f'the training data did not have this combination of "{term}"'
        )
    numeric = [f.node for f in design.factors if not f.levels] + extras
    if labelled and question.classes:
        _check_levels(question.target, question.classes, columns, problems)
    numeric += [question.target] * (labelled and not question.classes)
    doubtful = (n for n in numeric if n.kind != "column" or n.value not in clean)
    _check_finite(doubtful, columns, problems)
    if labelled and question.weights:
        weight = numbers(question.weights, columns, table.rows)
        problems.add(
            weight <= 0, f'the weight "{question.weights.source}" is not positive'
        )

    good = np.flatnonzero(problems.code == 0)
    if len(good) < table.rows:
        columns = {name: values[good] for name, values in columns.items()}
    y = _truth(question, columns, len(good)) if labelled else NO_FLOATS
    return Intake(
        table, problems, good, Cases.of(question, columns, len(good), y), remarks
    )


def _parse(
    table: Table, name: str, variable: Variable, coded: bool, notes: list[str]
) -> cells.Parsed:
    return cells.parse(
        table,
        name,
        variable.kind,
        variable.levels,
        decimal=variable.decimal,
        categorical=coded,
        notes=notes,
    )


def _check_levels(
    node: Node, levels: tuple[Any, ...], columns: Columns, problems: Problems
) -> None:
    values = evaluate(node, columns, len(problems.code))
    labels = values if isinstance(values, Labels) else Labels.of_numbers(values)
    problems.add(missing(labels), f'"{node.source}" is undefined')
    _add_unseen(node.source, labels, levels, problems)


def _add_unseen(
    name: str, labels: Labels, levels: tuple[Any, ...], problems: Problems
) -> None:
    if not set(labels.levels) <= set(levels):
        problems.add_by_level(
            labels.among(levels) < 0,
            labels,
            lambda level: (
                f'"{name}" is "{level}", which the training data did not have'
            ),
        )


def _check_finite(nodes: Iterable[Node], columns: Columns, problems: Problems) -> None:
    for node in nodes:
        values = evaluate(node, columns, len(problems.code))
        if not isinstance(values, Labels) and not np.isfinite(values).all():
            bad = np.nonzero(~np.isfinite(values))[0]
            problems.add(bad, f'"{node.source}" is infinite or undefined')


def _truth(question: Question, columns: Columns, count: int) -> Any:
    if not question.classes:
        return np.array(numbers(question.target, columns, count))
    values = evaluate(question.target, columns, count)
    labels = values if isinstance(values, Labels) else Labels.of_numbers(values)
    return labels.among(question.classes)
