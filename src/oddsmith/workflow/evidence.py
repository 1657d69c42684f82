"""What a report may claim for a model: its loss beside the best constant's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..decisions import rule
from ..decisions.intervals import Sampling
from ..decisions.prior import reweighted
from ..errors import InputError, counted
from ..methods.neighbours import NeighboursFit
from ..methods.outside import OutsideFit
from .assessment import Assessment
from .comparison import Comparison, constant_in_words, cross_validated
from .model import Model
from .ranking import CONSTANT, Ranking, rank

MOST_ROWS = 200_000  # that a report cross-validates a lone model on
MOST_SLOW_ROWS = 20_000  # the same, for neighbours and outside estimators

_UNSEEN = "on rows that the model had not seen"


class Evidence(NamedTuple):
    ranking: Ranking | None  # None if the constant's loss is not known
    constant: str  # what the constant does, in words
    basis: str  # how the losses were measured, in sentences
    assessment: Assessment | None
    comparison: Comparison | None = None
    flattering: bool = False  # whether the rows are those that the model learned from


def of_comparison(comparison: Comparison, caveat: str = "") -> Evidence:
    own = comparison.evaluations[comparison.ranking.recommended]
    return Evidence(
        comparison.ranking,
        comparison._constant,
        f"Measured {_UNSEEN}, {comparison.scheme}.{caveat}",
        Assessment(own.basis, own["loss"], own.confusion)
        if own.question.classes
        else None,
        comparison,
    )


def of_model(model: Model) -> Evidence:
    """A model's loss on its own rows flatters it, so it is cross-validated here."""
    fit, study = model._predictor.fit, model._kept_study
    # The mean and the median are no yardstick for another quantile.
    if study is None or getattr(fit, "quantile", 0.5) != 0.5:
        return _as_recorded(model)
    training, caveat = study.training, ""
    most = MOST_SLOW_ROWS if isinstance(fit, NeighboursFit | OutsideFit) else MOST_ROWS
    if (count := training.cases.count) > most:
        rows = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
        cases, places = training.cases.take(rows), training.table_rows[rows]
        training = replace(training, cases=cases, table_rows=places)
        caveat = f" That used a random {most:,} of the {counted(count, 'row')}."
    caveat += (
        " The folds were shuffled: if rows come in groups or in time order, these "
        "figures may be too good."
    )
    try:
        return of_comparison(cross_validated(model, training), caveat)
    except InputError as error:
        found = _as_recorded(model)
        why = f"It could not be tested {_UNSEEN}. {error}"
        return found._replace(basis=f"{found.basis} {why}".strip())


def _as_recorded(model: Model) -> Evidence:
    """From the confusion matrix, each cell of which stands for rows of equal loss."""
    question, assessment = model._question, model._assessment
    if assessment is None or question.loss is None:
        return Evidence(None, "", "", None)
    basis = f"These figures are from when the model was made: {assessment.basis}."
    if flattering := "training" in assessment.basis:
        basis = (
            "Measured on the rows that the model learned from, which flatters it. "
            "Expect it to do worse on new ones."
        )
    if question.loss.columns:
        return Evidence(None, "", basis, assessment)
    counts, cost = assessment.confusion.counts, question.loss.at({}, 1)
    truth, action = np.nonzero(counts)
    rows = counts[truth, action]
    weight = reweighted(truth, rows, question.prior)
    constant = np.full(len(truth), rule.preference(truth, weight, cost)[0])
    losses = {
        name: rule.incurred(truth, actions, cost)
        for name, actions in ((model.method, action), (CONSTANT, constant))
    }
    sampling = Sampling(weight, rows, None if question.prior is None else truth)
    words = constant_in_words(question, constant)
    return Evidence(
        rank(losses, sampling, 1), words, basis, assessment, None, flattering
    )
