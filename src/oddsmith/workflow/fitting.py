"""`od.fit`: one method, on all the rows."""

from collections.abc import Mapping
from typing import Any

from ..compute import threads
from ..compute.device import using
from ..errors import InputError, warn
from ..tables.table import ReadOptions
from . import catalogue, origin, saving
from .assessment import Assessment
from .estimable import train_for_use
from .inference import Study
from .model import Model
from .streaming import prepare_by_size
from .training import Request, Training


def fit(
    formula: str,
    data: Any,
    method: Any = None,
    *,
    loss: Any = None,
    prior: Mapping[Any, float] | None = None,
    positive: Any = None,
    weights: str | None = None,
    offset: str | None = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    read: ReadOptions | None = None,
    n_jobs: int | None = None,
    device: str | None = None,
    **options: Any,
) -> Model:
    """Fit a formula, such as "default ~ balance + student", to a table or a file.

    Args:
        method: least-squares, quantile, logistic, indicator, lda, qda, naive-bayes
            or knn. By default logistic for classes and least-squares for numbers.
            Or a scikit-learn estimator.
        loss: {true class: cost of missing it}, {true class: {action: cost}}, or a
            file. A cost may be an expression over columns. For numbers, "squared"
            or "absolute".
        prior: {class: share} in the population, where the sample's shares differ.
        positive: The class that rates and log odds speak of; by default the last.
        weights, offset: A column's name, or an expression over columns.
        threshold, sensitivity, specificity: For two classes, decide by one of
            these and not by the costs.
        read: Overrides for how a file is read.
        device: "cuda" sends the rows through a GPU for the fit.
        options: The method's own, such as `k` for knn.
    """
    made = origin.of_call(fit, locals())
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
    chosen = None if method is None else catalogue.find(method)
    classes = chosen.wants_classes if chosen else None
    with threads.threads(n_jobs), using(device):
        training = prepare_by_size(formula, data, request, classes=classes)
        chosen = chosen or catalogue.default_for(training.question)
        if device == "cuda" and not chosen.has_kernels:
            raise InputError(
                f'{chosen.title} has no GPU path. Leave out device="cuda".'
            )
        return fitted(chosen, training, chosen.checked(options), made=made)


def fitted(
    method: catalogue.Method,
    training: Training,
    options: Mapping[str, Any],
    assessment: Assessment | None = None,
    *,
    made: origin.Origin = origin.UNKNOWN,
) -> Model:
    """Train on all the rows, and warn of what the fit had to change."""
    predictor = train_for_use(method, training, options)
    training.cases.detach(predictor.design)
    record = saving.Record(
        method.name,
        dict(options),
        predictor,
        training.cases.count,
        training.notes,
        assessment,
    )
    if getattr(predictor.fit, "separation", ""):
        warn(predictor.fit.notes[-1])
    return Model(record, Study(predictor, training, method, options), made)
