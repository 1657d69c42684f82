"""Average marginal effects: what a predictor does to the probabilities."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.jit import Floats
from ..errors import warn
from ..methods.linear import Linear
from ..methods.uncertainty import summed_probabilities
from ..tables.columns import Labels
from ..tables.design import DesignMatrix
from . import results
from .inference import Study

_Values = list[NDArray[Any]]  # as `Design.values` gives them
_STEP = 1e-5  # in standard deviations: balances truncation against rounding


def marginal_effects(study: Study, linear: Linear, level: float) -> dict[str, Any]:
    """A number's mean slope, through every term that it enters; a level's mean
    difference from the baseline. Rows count by their weight, under the prior."""
    predictor, cases = study.predictor, study.training.cases
    question, design = predictor.question, predictor.design
    weight = cases.sampling(question).weight
    shift = predictor.prior_shift()

    def total(values: _Values, run: Floats | float) -> Floats:
        rows = study.rows._replace(
            x=DesignMatrix(design, values, cases.count),
            weight=weight / weight.sum() / run,
        )
        return summed_probabilities(linear, rows, shift)

    names, effects = [], []
    for name, before, after, run in _contrasts(study):
        names.append(name)
        effects.append(total(after, run) - total(before, run))
        if not all(np.isfinite(values).all() for values in (*before, *after)):
            warn(
                f'"{name}" has no marginal effect: some rows lie at the edge of where '
                "its terms are defined, as 0 does for sqrt, and the slope there may be "
                "infinite. Shift it, as in sqrt(x + 1), or use log1p."
            )
    classes = (
        [question.positive or 0]
        if len(question.classes) == 2
        else list(range(len(question.classes)))
    )
    found = np.reshape(effects, (len(names), len(shift), 1 + linear.root.shape[2]))[
        :, classes
    ].swapaxes(0, 1)
    labels: dict[str, Any] = {"term": names * len(classes)}
    if len(classes) > 1:
        labels = {
            "class": [label for label in question.classes for _ in names],
            **labels,
        }
    errors = np.linalg.norm(found[:, :, 1:], axis=2)
    return labels | results.wald_columns(found[:, :, 0], errors, np.inf, level)


def _contrasts(study: Study) -> Iterator[tuple[str, _Values, _Values, Floats | float]]:
    """Each effect's name, the factors before and after, and how far each row moved."""
    design, cases = study.predictor.design, study.training.cases
    values, done = design.values(cases.columns, cases.count), set()

    def with_level(f: int, code: int) -> _Values:
        return [*values[:f], np.full(cases.count, code), *values[f + 1 :]]

    def with_column(name: str, x: Floats) -> _Values:
        # Categories, such as I(age > 65), have no slope and keep their level.
        moved = design.values({**cases.columns, name: x}, cases.count)
        return [
            old if f.levels else new
            for f, old, new in zip(design.factors, values, moved, strict=True)
        ]

    for f, factor in enumerate(design.factors):
        if factor.levels:
            for code, name in enumerate(factor.names(full=False), 1):
                yield name, with_level(f, 0), with_level(f, code), 1.0
            continue
        for name in factor.node.columns:
            if name not in done and not isinstance(x := cases.columns[name], Labels):
                done.add(name)
                # A positive column may be under a logarithm, so it must stay positive.
                step = _STEP * (np.minimum(x, x.std()) if x.min() > 0 else x.std())
                step = np.maximum(step, 4 * np.spacing(np.abs(x)))
                yield (
                    name,
                    with_column(name, x - step),
                    with_column(name, x + step),
                    (x + step) - (x - step),
                )
