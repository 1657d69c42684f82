"""What a report may claim for a model: its loss beside the best constant's."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError, counted
from ..methods.neighbours import NeighboursFit
from ..methods.outside import OutsideFit
from .assessment import Assessment
from .comparison import Comparison, cross_validated
from .model import Model
from .ranking import Ranking

MOST_ROWS = 200_000  # that a report cross-validates a lone model on
MOST_SLOW_ROWS = 20_000  # the same, for neighbours and outside estimators

_UNSEEN = "on rows that the model had not seen"
_ON_TRAINING = "on the training rows"  # an assessment's basis, as saved files spell it


class Evidence(NamedTuple):
    ranking: Ranking | None  # None unless it was tested against the constant
    constant: str  # what the constant does, in words
    basis: str  # how the losses were measured, in sentences
    assessment: Assessment | None
    comparison: Comparison | None = None


def of_comparison(comparison: Comparison, caveat: str = "") -> Evidence:
    own = comparison.evaluations[comparison.ranking.recommended]
    return Evidence(
        comparison.ranking,
        comparison._constant,
        f"Measured {_UNSEEN}, {comparison.scheme}.{caveat}",
        own._assessment if own.question.classes else None,
        comparison,
    )


def of_model(model: Model) -> Evidence:
    """A model's loss on its own rows flatters it, so it is cross-validated here."""
    fit, study = model._predictor.fit, model._kept_study
    if study is None:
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
    """The confusion matrix that the model holds, with no verdict drawn from it.

    Its counts say nothing of groups, time order or the folds' overlap, so a test on
    them could find a saving that the comparison itself had called chance.
    """
    if (assessment := model._assessment) is None:
        return Evidence(None, "", "", None)
    basis = f"These figures are from when the model was made: {assessment.basis}."
    if assessment.basis == _ON_TRAINING:
        basis = (
            "Measured on the rows that the model learned from, which flatters it. "
            "Expect it to do worse on new ones."
        )
    return Evidence(None, "", basis, assessment)
