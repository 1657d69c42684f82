"""A model's decisions over a grid of two predictors, with the others held still."""

from typing import NamedTuple

import numpy as np

from ..compute.jit import Floats, Ints
from ..errors import InputError, suggestion
from ..tables.columns import Columns, Labels
from ..tables.expressions import categorical_columns
from .cases import Cases
from .predictor import Predictor

_STEPS = 160


class Plane(NamedTuple):
    x: Floats
    y: Floats
    action: Ints  # (len(y), len(x)); -1 where the formula is undefined


def numeric_predictors(predictor: Predictor) -> list[str]:
    nodes = [factor.node for factor in predictor.design.factors]
    coded = {name for node in nodes for name in categorical_columns(node)}
    return [
        name
        for name in dict.fromkeys(name for node in nodes for name in node.columns)
        if predictor.question.variables[name].kind == "number" and name not in coded
    ]


def choose(predictor: Predictor, x: str | None, y: str | None) -> tuple[str, str]:
    """The columns that were named, and for the rest the first in the formula."""
    known = numeric_predictors(predictor)
    if len(known) < 2 or (x is not None and x == y):
        raise InputError(
            "Decision regions need two different numeric predictors. Name two, or add "
            "one to the formula."
        )
    for name in (x, y):
        if name is not None and name not in known:
            raise InputError(
                f'"{name}" is not a numeric predictor here. {suggestion(name, known)}'
            )
    spare = (name for name in known if name not in (x, y))
    return x or next(spare), y or next(spare)


def decisions(
    predictor: Predictor, training: Cases, shown: Cases, x: str, y: str
) -> Plane:
    """Over the range of `shown`. Other columns are at their median or mode."""
    across, up = (_span(name, shown) for name in (x, y))
    count = across.size * up.size
    columns: Columns = {}
    for name, values in training.columns.items():
        if isinstance(values, Labels):
            commonest = np.bincount(values.codes).argmax()
            columns[name] = Labels(np.full(count, commonest), values.levels)
        else:  # a value that occurs, since it may be a category's code
            columns[name] = np.full(count, np.quantile(values, 0.5, method="lower"))
    columns |= {x: np.tile(across, up.size), y: np.repeat(up, across.size)}
    grid, design = Cases.of(predictor.question, columns, count), predictor.design
    defined = np.ones(count, bool)
    for factor, value in zip(
        design.factors, design.values(columns, count), strict=True
    ):
        usable = value >= 0 if factor.levels else np.isfinite(value)
        defined &= usable.reshape(count, -1).all(axis=1)
    action = np.full(count, -1)
    action[defined] = predictor.predict(grid.take(np.flatnonzero(defined))).action
    return Plane(across, up, action.reshape(up.size, across.size))


def _span(name: str, cases: Cases) -> Floats:
    values = np.asarray(cases.columns[name])
    if not np.ptp(values):
        raise InputError(f'"{name}" hardly varies. Choose another predictor.')
    return np.linspace(values.min(), values.max(), _STEPS)
