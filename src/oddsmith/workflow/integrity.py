"""Checks that a loaded model hangs together.

The kernels check no bounds, so every array's shape is checked here first. Then the
model scores a made-up row, so that any other fault shows now and not at first use.
"""

import dataclasses
from typing import Any

import numpy as np

from ..compute import threads
from ..methods.naive_bayes import NaiveBayesFit
from ..methods.neighbours import NeighboursFit, usable_rows
from ..tables.columns import Columns, Labels
from ..tables.design import MOST_COLUMNS, DesignMatrix
from ..tables.expressions import evaluate
from .cases import Cases
from .codec import Malformed
from .predictor import Predictor

# p columns, q = 1 + p, K classes, A actions, T scores. Other letters are free, but
# must agree within a model.
_SHAPES = {
    "Linear": {"shift": "p", "kept": "q", "beta": "Tq", "root": "Tqr"},
    "LeastSquaresFit": {"whitener": "qw", "effects": "p"},
    "LDAFit": {
        "covariance": "pp",
        "whitener": "pp",
        "beta": "Kq",
        "scaling": "dq",
        "singular_values": "s",
    },
    "QDAFit": {
        "covariances": "Kpp",
        "whiteners": "KPq",
        "log_determinants": "K",
        "shrinkage": "K",
    },
    "NaiveBayesFit": {
        "levels": "p",
        "shift": "m",
        "centres": "Km",
        "deviations": "Km",
        "shares": "KL",
    },
    "NeighboursFit": {"x": "np", "y": "n", "weight": "W", "scale": "p", "tried": "t2"},
    "Aliases": {"aliased": "p", "relations": "aq", "noise": "a"},
    "Confusion": {"counts": "KA"},
}
_COMMON = {"counts": "K", "prior": "K", "shift": "p", "centres": "Kp"}
_FITS = {
    "least-squares": "LeastSquaresFit",
    "quantile": "QuantileFit",
    "logistic": "LogisticFit",
    "indicator": "IndicatorFit",
    "lda": "LDAFit",
    "qda": "QDAFit",
    "naive-bayes": "NaiveBayesFit",
    "knn": "NeighboursFit",
}


def check(record: Any) -> None:
    """Raise `Malformed`, or whatever error the fault itself causes."""
    predictor: Predictor = record.predictor
    question, design, fit = predictor.question, predictor.design, predictor.fit
    classes, actions, columns = (
        len(question.classes),
        len(question.actions),
        sum(design.widths),
    )
    _require(
        _FITS.get(record.method) == type(fit).__name__, "the method is not the fit's"
    )
    _require(
        columns <= 2 * MOST_COLUMNS and all(f.width >= 0 for f in design.factors),
        "the design is too wide",
    )
    _require(
        classes != 1 and bool(classes) == bool(question.loss),
        "the classes do not fit the loss",
    )
    _require(
        question.positive
        in (range(classes) if classes == 2 else (None, *range(classes))),
        "no such positive class",
    )
    _require(
        sorted(predictor.preference) == list(range(actions)),
        "the actions do not fit the loss",
    )
    _require(
        not question.loss or all(len(row) == actions for row in question.loss.cells),
        "the loss has the wrong shape",
    )
    _require(
        predictor.threshold is None or classes == actions == 2,
        "a threshold needs two classes",
    )
    _require(
        len({type(action) for action in question.actions}) < 2,
        "the actions are of mixed types",
    )
    scores = classes if record.method == "indicator" else max(classes - 1, 1)
    sizes = {"p": columns, "q": 1 + columns, "P": columns + -columns % 4, "2": 2}
    _check_shapes(record, sizes | {"K": classes, "A": actions, "T": scores})
    if isinstance(fit, NeighboursFit):
        _check_neighbours(fit, classes)
    if isinstance(fit, NaiveBayesFit):
        levels = [len(own) for own in design.column_levels]
        _require(
            fit.levels.tolist() == levels and fit.shares.shape[1] == sum(levels),
            "the levels do not fit the design",
        )
    if aliases := predictor.aliases:
        _require(aliases.aliased.sum() == len(aliases.noise), "an alias is missing")
    if record.assessment:
        confusion = record.assessment.confusion
        _require(
            (confusion.classes, confusion.actions)
            == (question.classes, question.actions)
            and bool(np.all(confusion.counts >= 0)),
            "the confusion matrix is not this model's",
        )
    for explanation in record.explanations:
        _require(
            explanation.headline in range(len(explanation.effects)),
            "an explanation lacks its effect",
        )
    _rehearse(predictor)


def _check_shapes(value: Any, sizes: dict[str, int]) -> None:
    shapes = _COMMON | _SHAPES.get(type(value).__name__, {})
    for field in dataclasses.fields(value):
        item = getattr(value, field.name)
        if dataclasses.is_dataclass(item):
            _check_shapes(item, sizes)
        elif isinstance(item, np.ndarray):
            letters = shapes[field.name]
            wanted = tuple(
                sizes.setdefault(*pair)
                for pair in zip(letters, item.shape, strict=True)
            )
            _require(item.shape == wanted, f"{field.name} has the shape {item.shape}")


def _check_neighbours(fit: NeighboursFit, classes: int) -> None:
    weight = fit.weight if fit.weight.size else np.ones(len(fit.y))
    _require(
        weight.shape == fit.y.shape and bool(np.all((weight > 0) & (weight < np.inf))),
        "the weights are wrong",
    )
    _require(
        fit.classes == classes and not (classes and fit.median),
        "the classes do not fit the rows",
    )
    _require(1 <= fit.k <= weight.sum() * (1 + 1e-9), "k does not fit the rows")
    if classes:
        _require(
            fit.y.dtype == np.int64
            and np.array_equal(np.unique(fit.y), range(classes)),
            "a class code is wrong",
        )
    else:
        _require(fit.y.dtype == np.float64, "the target is not numbers")
    finite = np.isfinite(fit.y).all() and np.isfinite(fit.scale).all()
    _require(
        bool(finite) and fit.x.shape[1] > 0 and usable_rows(fit.x, fit.scale) is None,
        "the rows are not finite",
    )


@threads.threads()
@np.errstate(all="ignore")
def _rehearse(predictor: Predictor) -> None:
    question, design = predictor.question, predictor.design
    columns: Columns = {}
    for name, variable in question.variables.items():
        levels = (False, True) if variable.kind == "boolean" else variable.levels
        _require(variable.kind != "text" or bool(levels), f'"{name}" has no levels')
        columns[name] = Labels(np.zeros(1, np.int64), levels) if levels else np.ones(1)
    for node in filter(None, (question.target, question.weights)):
        evaluate(node, columns, 1)
    cases = Cases.of(question, columns, 1)
    _require(
        cases.cost.shape[:2] == (len(question.classes), len(question.actions)),
        "the loss has the wrong shape",
    )
    # The made-up numbers need not be among a factor's levels, so take its first.
    values = [
        np.maximum(v, 0) if f.levels else v
        for f, v in zip(design.factors, design.values(columns, 1), strict=True)
    ]
    for factor, own in zip(design.factors, values, strict=True):
        shape = (1, factor.width) if factor.width else (1,)
        _require(
            own.shape == shape and (own.dtype.kind == "i") == bool(factor.levels),
            "a factor is not as described",
        )
    matrix = DesignMatrix(design, values, 1)[:]
    predictor.predict(dataclasses.replace(cases, _matrices={design: matrix}))


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise Malformed(fault)
