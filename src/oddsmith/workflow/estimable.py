"""Training the model that is handed out, which must know the limits of its rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .aliases import Aliases
from .catalogue import Method
from .predictor import Predictor, train
from .results import linear_part
from .training import Training


def train_for_use(
    method: Method, training: Training, options: Mapping[str, Any]
) -> Predictor:
    """`train` on all the rows, noting which new rows they will say nothing about."""
    cases = training.cases
    design = cases.with_absent_cells(training.design)
    predictor = train(method, training.question, design, cases, options, training.terms)
    if (linear := linear_part(predictor)) is None or linear.kept[1:].all():
        return predictor
    aliases = Aliases.of(cases.source(predictor.design), linear.kept)
    return replace(predictor, aliases=aliases)
