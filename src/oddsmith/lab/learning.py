"""Learning curves: the held-out loss on a table, as the training rows grow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..compute import threads
from ..compute.pieces import Resident
from ..decisions.intervals import Estimate
from ..errors import InputError
from ..methods import options as checks
from ..present.document import Block, Grid, Heading, Paragraph, Printable, say
from ..present.numbers import number
from ..tables.table import ReadOptions
from ..workflow import catalogue
from ..workflow.entrants import entrants_of
from ..workflow.folds import Plan, Split
from ..workflow.frames import Frame, as_frame, plain, records
from ..workflow.training import Request, Training, prepare
from ..workflow.validation import validate
from .resampling import even_order
from .simulated import bounded, generator

MOST_SIZES = 50
MOST_FOLDS = 100
_STEPS = 6


class Step(NamedTuple):
    method: str
    rows: int
    loss: Estimate  # NaN where the method could not be fitted
    problem: str | None


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class LearningCurve(Printable):
    """Each method's cross-validated loss at each size of the training set."""

    steps: tuple[Step, ...]
    folds: int
    notes: tuple[str, ...]
    _pandas: bool = False

    @property
    def table(self) -> Frame:
        """method, rows, loss, conf_low, conf_high and problem.

        The interval counts the variation among the test rows alone.
        """
        return as_frame(self._columns(), self._pandas)

    def blocks(self) -> list[Block]:
        lines: dict[int, list[str]] = {}
        for step in self.steps:
            line = lines.setdefault(step.rows, [f"{step.rows:,}"])
            line.append("" if step.problem else number(step.loss.value))
        methods = list(dict.fromkeys(step.method for step in self.steps))
        last = {step.method: step for step in self.steps if step.problem}.values()
        problems = [f"{s.method} failed at {s.rows:,} rows. {s.problem}" for s in last]
        remarks = [*problems, *self.notes]
        return [
            Heading(f"Mean loss by {self.folds}-fold cross-validation"),
            Grid(["Training rows", *methods], list(lines.values())),
            say(
                "A loss that is still falling at the last line would gain from more "
                "rows."
            ),
            *([Paragraph(remarks, bullets=True)] if remarks else []),
        ]

    def to_dict(self) -> dict[str, Any]:
        found = {"folds": self.folds, "table": records(self._columns())}
        return dict(plain(found | {"notes": self.notes}))

    def _columns(self) -> dict[str, Any]:
        methods, rows, losses, problems = zip(*self.steps, strict=True)
        names = ("loss", "conf_low", "conf_high")
        return {
            "method": list(methods),
            "rows": list(rows),
            **dict(zip(names, np.array(losses).T.copy(), strict=True)),
            "problem": pl.Series(problems, dtype=pl.String),
        }


def learning_curve(
    formula: str,
    data: Any,
    methods: Any = None,
    *,
    sizes: Sequence[int] | None = None,
    loss: Any = None,
    prior: Mapping[Any, float] | None = None,
    weights: str | None = None,
    folds: int = 5,
    seed: int = 0,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> LearningCurve:
    """Cross-validate the methods on ever larger parts of each fold's training rows.

    Every size is tested on the same rows, and a larger part holds the smaller. By
    default the linear method and knn are tried, at six sizes. The other arguments
    are those of `od.compare`. For a population, use `sweep` with `rows=[...]`.
    """
    folds, rng = bounded("folds", folds, 2, MOST_FOLDS), generator(seed)
    entrants = entrants_of(methods, options) if methods is not None else []
    wanted = {entrant.method.wants_classes for entrant in entrants} - {None}
    request = Request(loss=loss, prior=prior, weights=weights, read=read)
    with threads.threads(n_jobs):
        training = prepare(
            formula, data, request, classes=wanted.pop() if len(wanted) == 1 else None
        )
        question, cases = training.question, training.cases
        linear = catalogue.default_for(question).name
        entrants = entrants or entrants_of([linear, "knn"], options)
        cut = Plan(folds, 1, None, None, None, seed).rounds(training)[0].first()
        orders = [even_order(training, s.training_rows(cases.count), rng) for s in cut]
        tested = cases.take(np.concatenate([split.test for split in cut]))
        sampling = tested.sampling(question, repeats=bool(question.classes))
        steps = []
        for size in _sizes(sizes, training, min(map(len, orders))):
            parts = [
                Split(test=s.test, train=order[:size])
                for s, order in zip(cut, orders, strict=True)
            ]
            showings = validate(training, entrants, [Resident([parts])])[0]
            for entrant, showing in zip(entrants, showings, strict=True):
                found = Estimate(np.nan)
                if not showing.failure:
                    made = showing.joined().first()
                    found = sampling.estimate(made.losses(question, tested))
                steps.append(Step(entrant.label, size, found, showing.failure))
    if all(step.problem for step in steps):
        raise InputError(f"No method could be fitted. {steps[-1].problem}")
    return LearningCurve(
        tuple(steps), folds, training.notes, training.index is not None
    )


def _sizes(given: Sequence[int] | None, training: Training, most: int) -> list[int]:
    classes = len(training.question.classes)
    if given is None:
        least = max(20, 3 * sum(training.design.widths), 5 * classes, most // 100)
        spaced = np.geomspace(min(least, most), most, _STEPS)
        return sorted({round(size) for size in spaced.tolist()})
    if not hasattr(given, "__len__") or not 0 < len(given) <= MOST_SIZES:
        raise InputError(f"Give sizes as a list of from 1 to {MOST_SIZES} row counts.")
    sizes = sorted({checks.whole("A size", size, max(classes, 2)) for size in given})
    if sizes[-1] > most:
        raise InputError(
            f"A size is {sizes[-1]:,}, but a fold has only {most:,} rows to train on. "
            "Use smaller sizes, or more folds."
        )
    return sizes
