"""`od.compare`: the methods side by side, on rows that they have not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute import threads
from ..compute.jit import Ints
from ..decisions.intervals import Estimate
from ..errors import InputError, counted, listed
from ..methods import options as checks
from ..methods.neighbours import MOST_TUNING_ROWS
from ..present.document import Block, Grid, Heading, Paragraph, Printable, say
from ..present.numbers import interval, number
from ..tables.columns import Labels
from ..tables.table import ReadOptions
from . import catalogue
from . import folds as cutting
from .assessment import Assessment
from .frames import Frame, as_frame, plain, records
from .intake import take_in
from .model import Model, fitted
from .question import Question
from .ranking import CONSTANT, Ranking, rank, verdict
from .training import Request, Training, prepare
from .validation import Entrant, Showing, validate

MOST_NEIGHBOUR_ROWS = 2_000_000  # beyond this, neighbours join only if asked for


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Comparison(Printable):
    """The ranking, the verdict, and the recommended model, refitted on all rows."""

    best: Model
    verdict: str
    scheme: str  # how the rows were split, in words
    failures: dict[str, str]  # why each method that is not ranked could not be fitted
    notes: list[str]
    _ranking: Ranking
    _question: Question
    _pandas: bool

    @property
    def table(self) -> Frame:
        """A row for each method and for the constant, from the least expected loss.

        `difference` is from the leading method, on the same rows. A method that
        could not be fitted comes last, with the reason in `problem`.
        """
        return as_frame(self._columns(), self._pandas)

    def blocks(self) -> list[Block]:
        return [*self.ranking_blocks(), *self.best.blocks()]

    def ranking_blocks(self) -> list[Block]:
        ranking, question = self._ranking, self._question
        rows = []
        for name, loss in ranking.losses.items():
            gap = ranking.differences[name]
            versus = (
                ["", ""]
                if name == ranking.leader
                else [number(gap.value, 2), interval(gap, 2)]
            )
            label = f"{name} *" if name == ranking.recommended else name
            rows.append([label, number(loss.value), interval(loss, 3), *versus])
        title = (
            "Expected cost" if question.loss and question.loss.given else "Error rate"
        )
        if not question.classes:
            title = "Mean absolute error" if question.absolute else "Mean squared error"
        remarks = [
            f"{name} was left out. {why}" for name, why in self.failures.items()
        ] + self.notes
        return [
            Heading(f"{title}, {self.scheme}"),
            Grid(
                ["Method", "Loss", "95% interval", "Above best", "95% interval"], rows
            ),
            *([Paragraph(remarks, bullets=True)] if remarks else []),
            say(f"* {self.verdict}"),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The comparison and the recommended model's summary, ready for JSON."""
        found = {
            "table": records(self._columns()),
            "verdict": self.verdict,
            "scheme": self.scheme,
        }
        return dict(plain({**found, "notes": self.notes, "best": self.best.to_dict()}))

    def _columns(self) -> dict[str, Any]:
        ranking, names = self._ranking, [*self._ranking.losses, *self.failures]
        losses, gaps = (
            np.array([found.get(name, Estimate(np.nan)) for name in names]).T.copy()
            for found in (ranking.losses, ranking.differences)
        )
        return {
            "method": names,
            **dict(zip(("loss", "conf_low", "conf_high"), losses, strict=True)),
            **dict(
                zip(
                    ("difference", "difference_low", "difference_high"),
                    gaps,
                    strict=True,
                )
            ),
            "recommended": [name == ranking.recommended for name in names],
            "problem": np.array(
                [self.failures.get(name) for name in names], object
            ).tolist(),
        }


def compare(
    formula: str,
    data: Any,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    loss: Any = None,
    prior: Mapping[Any, float] | None = None,
    positive: Any = None,
    weights: str | None = None,
    offset: str | None = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    folds: int = 10,
    repeats: int = 1,
    group: str | None = None,
    time: str | None = None,
    test: Any = None,
    seed: int = 0,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Comparison:
    """Cross-validate methods on the same folds, and rank them by expected loss.

    Everything that is learned from data, scaling and k included, is learned inside
    each fold. The arguments that `fit` has mean the same here.

    Args:
        methods: Names, or {label: name or (name, options)}. By default, all that
            give probabilities, or for numbers the linear method and knn.
        folds, repeats, seed: Shuffled folds, each with every class's share.
        group: A column whose rows must stay in one fold, such as a patient.
        time: A column to order by. Each period is then predicted from the past.
        test: A table to test on, in place of folds.
        options: Passed to each method that has them, such as `k` for knn.
    """
    request = Request(
        loss=loss,
        prior=prior,
        positive=positive,
        weights=weights,
        offset=offset,
        threshold=threshold,
        sensitivity=sensitivity,
        specificity=specificity,
        read=read,
    )
    plan = _Plan(
        checks.whole("folds", folds, 2),
        checks.whole("repeats", repeats),
        group,
        time,
        test,
        checks.whole("seed", seed, 0),
    )
    entrants = None if methods is None else _entrants(methods, options)
    targets = {entrant.method.target for entrant in entrants or ()} - {"either"}
    classes = None if len(targets) != 1 else targets == {"classes"}
    with threads.threads(n_jobs):
        training = prepare(
            formula,
            data,
            request,
            classes=classes,
            also=[c for c in (group, time) if c],
        )
        skipped: dict[str, str] = {}
        if entrants is None:
            names, skipped = _default_methods(training)
            entrants = _entrants(names, options)
        return _run(training, entrants, plan, skipped, read)


@dataclass(frozen=True, slots=True, eq=False)
class _Plan:
    folds: int
    repeats: int
    group: str | None
    time: str | None
    test: Any
    seed: int

    def __post_init__(self) -> None:
        fixed = (self.time is not None) + (self.test is not None)
        if fixed > 1 or (fixed and (self.group or self.repeats > 1)):
            raise InputError(
                "A time order or a test table fixes the split. Do not combine it "
                "with another way to split."
            )

    def splits(self, training: Training) -> tuple[list[cutting.Split], Ints | None]:
        """The splits, and each row's group if there are groups."""
        cases, rng = training.cases, np.random.default_rng(self.seed)
        if self.time:
            times = cases.columns[self.time]
            if isinstance(times, Labels):
                raise InputError(
                    f'"{self.time}" holds text, such as "{times.levels[0]}", and '
                    "cannot be put in time order. Use dates or numbers."
                )
            return cutting.forward(times, self.folds), None
        classes = cases.y if training.question.classes else None
        if self.group:
            values = cases.columns[self.group]
            groups = (
                values if isinstance(values, Labels) else Labels.of_numbers(values)
            ).codes
            return [
                s
                for _ in range(self.repeats)
                for s in cutting.grouped(groups, classes, self.folds, rng)
            ], groups
        return [
            s
            for _ in range(self.repeats)
            for s in cutting.shuffled(cases.count, classes, self.folds, rng)
        ], None

    def describe(self, tested: int) -> str:
        if self.test is not None:
            return f"on {counted(tested, 'test row')}"
        if self.time:
            return (
                f'on the last {tested:,} rows by "{self.time}", in {self.folds} periods'
            )
        extras = f', grouped by "{self.group}"' * bool(
            self.group
        ) + f", {self.repeats} times over" * (self.repeats > 1)
        return f"by {self.folds}-fold cross-validation{extras}"


def _run(
    training: Training,
    entrants: list[Entrant],
    plan: _Plan,
    failures: dict[str, str],
    read: ReadOptions | None,
) -> Comparison:
    question, notes, held_out, groups = training.question, [], None, None
    if plan.test is None:
        splits, groups = plan.splits(training)
        rows = np.concatenate([split.test for split in splits])
        tested = training.cases.take(rows)
    else:
        intake = take_in(
            plan.test, question, training.design, labelled=True, options=read
        )
        notes += intake.require_rows()
        held_out = tested = intake.cases
        rows = np.arange(tested.count)
        splits = [cutting.Split(np.arange(training.cases.count), rows)]
    showings, constant = validate(training, entrants, splits, held_out)
    ranked = {
        e.label: (e, s)
        for e, s in zip(entrants, showings, strict=True)
        if not s.failure
    }
    failures |= {
        e.label: s.failure for e, s in zip(entrants, showings, strict=True) if s.failure
    }
    if not ranked:
        raise InputError(
            "No method could be fitted. " + " ".join(dict.fromkeys(failures.values()))
        )

    # With repeats, a row is tested several times, and counts once with its mean loss.
    distinct, first, which = np.unique(rows, return_index=True, return_inverse=True)
    predictions = {name: s.joined() for name, (_, s) in ranked.items()} | {
        CONSTANT: constant.joined()
    }
    losses = {
        name: np.bincount(which, p.losses(question, tested)) / plan.repeats
        for name, p in predictions.items()
    }
    precise = not question.classes and not any(
        e.options.get("frequency") for e in entrants
    )
    sampling = tested.take(first).sampling(
        question, None if groups is None else groups[distinct], repeats=not precise
    )
    # Nadeau and Bengio's 1/J + n_test/n_train, over the 1/J of independent folds.
    overlap = 1 + (len(distinct) / len(splits[-1].train) if len(splits) > 1 else 0)
    ranking = rank(losses, sampling, overlap)

    entrant, showing = ranked[ranking.recommended]
    assessment = None
    if question.classes:
        once = Showing(showing.parts[: len(splits) // plan.repeats]).joined()
        basis = "cross-validated" if held_out is None else "on the test rows"
        assessment = Assessment.of(
            question, tested.take(np.arange(len(once.action))), once, basis
        )
    notes += [note for name, (e, s) in ranked.items() for note in _remarks(name, e, s)]
    return Comparison(
        fitted(entrant.method, training, entrant.options, assessment),
        verdict(ranking, _constant_in_words(question, predictions[CONSTANT].action)),
        plan.describe(len(distinct)),
        failures,
        notes,
        ranking,
        question,
        training.index is not None,
    )


def _default_methods(training: Training) -> tuple[list[str], dict[str, str]]:
    names = [catalogue.default_for(training.question).name]
    names += ["lda", "naive-bayes", "qda"] if training.question.classes else []
    if training.cases.count <= MOST_NEIGHBOUR_ROWS:
        return [*names, "knn"], {}
    return names, {
        "knn": (
            f"It is slow beyond {MOST_NEIGHBOUR_ROWS:,} rows. Name it among the "
            "methods to include it."
        )
    }


def _entrants(
    methods: Sequence[Any] | Mapping[str, Any], shared: Mapping[str, Any]
) -> list[Entrant]:
    """From the simplest method up, which is the order in which draws are settled."""
    given = (
        methods.items()
        if isinstance(methods, Mapping)
        else [(None, m) for m in ([methods] if isinstance(methods, str) else methods)]
    )
    entrants = []
    for label, entry in given:
        name, own = entry if isinstance(entry, tuple) else (entry, {})
        method = catalogue.find(name)
        options = {
            **{key: value for key, value in shared.items() if key in method.options},
            **own,
        }
        entrants.append(
            Entrant(str(label or method.name), method, method.checked(options))
        )
    labels = [CONSTANT, *(entrant.label for entrant in entrants)]
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise InputError(
            "Name at least one method, and each once. To tell two apart, label them, "
            'as in {"5-NN": ("knn", {"k": 5})}.'
        )
    if unused := [
        key
        for key, value in shared.items()
        if value is not None and all(key not in e.method.options for e in entrants)
    ]:
        raise InputError(
            f"None of the methods {listed(labels[1:])} has the option "
            f"{listed(unused)}. Remove it."
        )
    order = list(catalogue.METHODS.values())
    return sorted(
        entrants,
        key=lambda e: order.index(e.method) if e.method in order else len(order),
    )


def _remarks(name: str, entrant: Entrant, showing: Showing) -> list[str]:
    remarks = []
    if showing.ks and "k" not in entrant.options:
        low, high = min(showing.ks), max(showing.ks)
        sample = f" on a sample of {MOST_TUNING_ROWS:,} rows" if showing.sampled else ""
        chosen = f"{low}" if low == high else f"from {low} to {high}"
        remarks.append(
            f"{name} chose k in each training set by leave-one-out{sample}: {chosen}."
        )
    if showing.separated:
        remarks.append(
            f"{name} met separated classes in "
            f"{counted(showing.separated, 'training set')}, and used Firth's estimate "
            "there."
        )
    return remarks


def _constant_in_words(question: Question, actions: Ints) -> str:
    if not question.classes:
        return f"always predicting the {'median' if question.absolute else 'mean'}"
    return f'always deciding "{question.action_names[np.bincount(actions).argmax()]}"'
