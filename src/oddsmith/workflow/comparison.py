"""`od.compare`: the methods side by side, on rows that they have not seen."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute import threads
from ..compute.jit import Floats
from ..compute.pieces import Pieces, summed
from ..decisions.intervals import Estimate
from ..errors import InputError, counted
from ..methods.neighbours import MOST_TUNING_ROWS
from ..present.document import Block, Grid, Heading, Paragraph, Printable, say
from ..present.numbers import interval, number
from ..tables.table import ReadOptions
from . import catalogue, origin
from .assessment import Assessment
from .cases import Cases
from .dimension import remarks
from .entrants import entrants_of
from .evaluation import Evaluation
from .fairness import dealt_out
from .fitting import fitted
from .folds import Plan
from .frames import Frame, as_frame, plain, records
from .model import Model
from .predictor import Judged, Predictions
from .question import Question
from .ranking import CONSTANT, Ranking, rank, verdict
from .streaming import prepare_by_size
from .tested import Tested
from .training import Request, Training
from .trial import try_out
from .validation import Entrant, Showing

MOST_NEIGHBOUR_ROWS = 2_000_000  # beyond this, neighbours join only if asked for


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Comparison(Printable):
    """The ranking, the verdict, and the recommended model, refitted on all rows."""

    best: Model
    verdict: str
    scheme: str  # how the rows were split, in words
    failures: dict[str, str]  # why each method that is not ranked could not be fitted
    notes: list[str]
    evaluations: dict[str, Evaluation]  # by method, of its predictions for unseen rows
    loss_by_k: Floats  # rows of k and its leave-one-out loss, averaged over the folds
    ranking: Ranking
    _constant: str  # what the constant does, in words
    _pandas: bool

    @property
    def table(self) -> Frame:
        """A row for each method and for the constant, from the least expected loss.

        `difference` is from the leading method, on the same rows. A method that
        could not be fitted comes last, with the reason in `problem`.
        """
        return as_frame(self._columns(), self._pandas)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        command: str | None = None,
    ) -> None:
        """Write one offline HTML page. `command` replaces the call that it shows."""
        from .report import write

        write(self, path, title, command)

    def blocks(self) -> list[Block]:
        return [*self.ranking_blocks(), *self.best.blocks()]

    def ranking_blocks(self) -> list[Block]:
        ranking, question = self.ranking, self.evaluations[CONSTANT].question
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
        remarks = [
            f"{name} was left out. {why}" for name, why in self.failures.items()
        ] + self.notes
        return [
            Heading(f"{loss_title(question)}, {self.scheme}"),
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
        ranking, names = self.ranking, [*self.ranking.losses, *self.failures]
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
    folds: int | str = 10,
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
        methods: A list, or a dict by label, of names, (name, options) pairs and
            scikit-learn estimators. By default, all that give probabilities, or
            for numbers the linear method and knn.
        folds, repeats, seed: Shuffled folds, each with every class's share.
            `folds="loo"` leaves out one row at a time.
        group: A column whose rows must stay in one fold, such as a patient.
        time: A column to order by. Each period is then predicted from the past.
        test: A table to test on, in place of folds.
        options: Passed to each method that has them, such as `k` for knn.
    """
    made = origin.of_call(compare, locals())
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
    plan = Plan(folds, repeats, group, time, test, seed)
    entrants = None if methods is None else entrants_of(methods, options)
    wanted = {entrant.method.wants_classes for entrant in entrants or ()} - {None}
    classes = wanted.pop() if len(wanted) == 1 else None
    with threads.threads(n_jobs):
        training = prepare_by_size(
            formula,
            data,
            request,
            classes=classes,
            also=[c for c in (group, time) if c],
        )
        if group:
            cases = training.cases.grouped(plan.groups(training))
            training = replace(training, cases=cases)
        skipped: dict[str, str] = {}
        if entrants is None:
            names, skipped = _default_methods(training)
            entrants = entrants_of(names, options)
        finish, chosen, assessment = _conclude(training, entrants, plan, read, skipped)
        made = made._replace(comparison=finish)
        return finish(
            best=fitted(chosen.method, training, chosen.options, assessment, made=made)
        )


def cross_validated(model: Model, training: Training) -> Comparison:
    """A fitted model's method alone, beside the constant, on shuffled folds."""
    study, plan = (
        model._study,
        Plan(min(10, training.cases.count), 1, None, None, None, 0),
    )
    entrants = [Entrant(model.method, study.method, study.options)]
    return _conclude(training, entrants, plan, None, {})[0](best=model)


def loss_title(question: Question) -> str:
    if question.quantile != 0.5:
        return f"Mean check loss of the {question.quantile:g} quantile"
    if not question.classes:
        return "Mean absolute error" if question.absolute else "Mean squared error"
    return "Expected cost" if question.loss and question.loss.given else "Error rate"


def _conclude(
    training: Training,
    entrants: list[Entrant],
    plan: Plan,
    read: ReadOptions | None,
    failures: dict[str, str],
) -> tuple[Callable[..., Comparison], Entrant, Assessment | None]:
    """The comparison but for its `best`, and what to make that model from."""
    question, pandas = _aimed(training.question, entrants), training.index is not None
    training = replace(training, question=question)
    counts = _as_counts(training, entrants, plan)
    training = counts or training
    trial = try_out(training, entrants, plan, read)
    showings = {e.label: s for e, s in zip(entrants, trial.showings, strict=True)}
    failures |= {name: s.failure for name, s in showings.items() if s.failure}
    showings = {name: s for name, s in showings.items() if not s.failure}
    if not showings:
        raise InputError(
            "No method could be fitted. " + " ".join(dict.fromkeys(failures.values()))
        )
    showings[CONSTANT] = trial.constant

    repeats, times = counts is not None, plan.repeats

    def once(piece: tuple[Any, ...]) -> tuple[Cases, list[Predictions], list[Floats]]:
        """The first repeat, in which a row has its mean loss over all the repeats."""
        (cases, rows), *made = piece
        first = np.arange(len(rows) // times)
        losses = [own.losses(question, cases) for own in made]
        if times == 1:
            return cases, made, losses
        losses = [np.bincount(rows, own)[rows[first]] / times for own in losses]
        return cases.take(first), [own.take(first) for own in made], losses

    pieces = trial.tested.beside(*(s.joined() for s in showings.values()))
    found = pieces.map(once).kept()
    tested = Tested(question, found.map(lambda own: own[::2]), repeats=repeats)
    basis = "cross-validated" if plan.test is None else "on the test rows"

    def judged(at: int) -> Pieces[Judged]:
        return found.map(lambda own: (own[0], own[1][at]))

    evaluations = {
        name: Evaluation(
            question, judged(at), repeats=repeats, basis=basis, pandas=pandas
        )
        for at, name in enumerate(showings)
    }
    ranking = rank(list(showings), tested, trial.overlap)
    chosen = next(e for e in entrants if e.label == ranking.recommended)
    assessment = evaluations[chosen.label]._assessment if question.classes else None
    notes = [
        note
        for e in entrants
        if e.label in showings
        for note in _remarks(e, showings[e.label])
    ]
    constant = _constant_in_words(question, judged(-1))
    finish = functools.partial(
        Comparison,
        verdict=verdict(ranking, constant, question.demand is not None),
        scheme=plan.describe(tested.count),
        failures=failures,
        notes=[
            *trial.notes,
            *_weights_remark(question, counts is not None),
            *notes,
            *_dimension_remarks(training, entrants, showings, ranking),
        ],
        evaluations=evaluations,
        loss_by_k=_loss_by_k(showings.values()),
        ranking=ranking,
        _constant=constant,
        _pandas=pandas,
    )
    return finish, chosen, assessment


def _aimed(question: Question, entrants: list[Entrant]) -> Question:
    """At the quantile that the entrants estimate, which must be the same for all."""
    first, *others = {entrant.options.get("quantile", 0.5) for entrant in entrants}
    if others:
        raise InputError(
            "The methods aim at different quantiles, or some at the mean or median, "
            'so no one loss can rank them. Compare only the method "quantile", at one '
            "quantile."
        )
    return replace(question, quantile=first)


def _as_counts(
    training: Training, entrants: list[Entrant], plan: Plan
) -> Training | None:
    """The rows dealt into pieces, if the weights are counts and the folds random."""
    said = [e.options["frequency"] for e in entrants if "frequency" in e.options]
    counts = all(said) if said else bool(training.question.classes)
    shuffled = not (plan.group or plan.time) and plan.test is None
    return dealt_out(training) if counts and shuffled else None


def _weights_remark(question: Question, dealt: bool) -> list[str]:
    if dealt:
        return [
            "The rows are counts of cases, so each count was dealt among the folds."
        ]
    return [
        "Each weighted row was held out whole, and counts once in the intervals."
    ] * bool(question.weights)


def _dimension_remarks(
    training: Training,
    entrants: list[Entrant],
    showings: dict[str, Showing],
    ranking: Ranking,
) -> list[str]:
    """Why neighbours or QDA did clearly worse, where dimension is a likely reason."""
    behind = [
        e
        for e in entrants
        if e.method.name in ("knn", "qda")
        and e.label in showings
        and e.label not in ranking.level_with
    ]
    if not behind:
        return []
    ks = [k for e in behind for k in showings[e.label].ks]
    # The remark on neighbours takes all the rows in one place.
    knn = (
        any(e.method.name == "knn" for e in behind)
        and training.cases.count <= MOST_NEIGHBOUR_ROWS
    )
    reasons = remarks(training, int(np.median(ks)) if ks else None, knn=knn)
    return [
        reasons[name]
        for name in dict.fromkeys(e.method.name for e in behind)
        if name in reasons
    ]


def _loss_by_k(showings: Iterable[Showing]) -> Floats:
    for showing in showings:
        if showing.tried and (shared := min(map(len, showing.tried))):
            return np.asarray(
                np.mean([tried[:shared] for tried in showing.tried], axis=0)
            )
    return np.empty((0, 2))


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


def _remarks(entrant: Entrant, showing: Showing) -> list[str]:
    name, found = entrant.label, []
    if showing.ks and "k" not in entrant.options:
        low, high = min(showing.ks), max(showing.ks)
        sample = f" on a sample of {MOST_TUNING_ROWS:,} rows" if showing.sampled else ""
        chosen = f"{low}" if low == high else f"from {low} to {high}"
        found.append(f"{name} chose k within each training set{sample}: {chosen}.")
    if showing.separated:
        found.append(
            f"{name} met separated classes in "
            f"{counted(showing.separated, 'training set')}, and used Firth's estimate "
            "there."
        )
    return found


def _constant_in_words(question: Question, judged: Pieces[Judged]) -> str:
    if question.quantile != 0.5:
        return f"always predicting the {question.quantile:g} quantile"
    if not question.classes:
        return f"always predicting the {'median' if question.absolute else 'mean'}"
    actions = question.action_names
    taken = summed(judged, lambda own: np.bincount(own[1].action, None, len(actions)))
    return f'always deciding "{actions[taken.argmax()]}"'
