"""Someone else's scikit-learn-style estimator, behind the methods' own interface."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compute.blocks import Matrix, Rows
from ..compute.jit import NO_FLOATS, Floats
from ..errors import InputError

_SHIFTING_OPTIONS = ("class_weight", "priors", "class_prior")


@dataclass(frozen=True, slots=True, eq=False)
class OutsideFit:
    estimator: Any
    counts: Floats  # each class's weight; for a numeric target, the total
    order: list[int]  # each class's column in the estimator's probabilities
    notes: tuple[str, ...] = ()

    @property
    def prior(self) -> Floats:
        return self.counts / float(self.counts.sum())

    def log_scores(self, x: Matrix) -> Floats:
        if not x.shape[0]:
            return np.empty((len(self.order), 0))
        with np.errstate(divide="ignore"):
            return np.asarray(
                np.log(self.estimator.predict_proba(x[:]).T[self.order], dtype=float)
            )

    def predict(self, x: Matrix) -> Floats:
        return (
            np.asarray(self.estimator.predict(x[:]), float).ravel()
            if x.shape[0]
            else NO_FLOATS
        )


def fresh_copy(estimator: Any, seed: int = 0) -> Any:
    """scikit-learn's `clone`, without importing it, and seeded where it was not."""
    clone = getattr(estimator, "__sklearn_clone__", None)
    fresh = clone() if clone else copy.deepcopy(estimator)
    for name, value in getattr(fresh, "get_params", dict)().items():
        if value is None and name.split("__")[-1] == "random_state":
            fresh.set_params(**{name: seed})
    return fresh


def check_probabilities(estimator: Any, *, corrected: bool) -> None:
    """To be `corrected` by a prior or a loss, they must not be shifted already."""
    name = type(estimator).__name__
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{name} gives no probabilities, which a decision needs. Wrap it in "
            "CalibratedClassifierCV."
        )
    for option, value in getattr(estimator, "get_params", dict)().items():
        if (
            corrected
            and value is not None
            and option.split("__")[-1] in _SHIFTING_OPTIONS
        ):
            raise InputError(
                f"{name} has {option} set, so a prior or a loss would shift its "
                "probabilities twice. Remove one of them."
            )


def fit_outside(
    estimator: Any, rows: Rows, classes: list[Any], *, corrected: bool
) -> OutsideFit:
    """Fit a fresh copy. It sees the classes' own labels, which its options may name."""
    name = type(estimator).__name__
    if classes:
        check_probabilities(estimator, corrected=corrected)
    fresh = fresh_copy(estimator)
    weights = {"sample_weight": rows.weight} if rows.weight.size else {}
    try:
        fresh.fit(
            rows.x[:], np.array(classes)[rows.y] if classes else rows.y, **weights
        )
    except (ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"{name} could not be fitted: {error}") from error
    codes = rows.y if classes else np.zeros(len(rows.y), np.int64)
    counts = np.bincount(codes, weights.get("sample_weight")).astype(float)
    return OutsideFit(
        fresh, counts, [list(fresh.classes_).index(label) for label in classes]
    )
