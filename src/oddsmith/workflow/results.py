"""What each kind of fit reports: its table per term, and its statistics."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..compute.jit import Floats
from ..decisions.intervals import p_value, quantile
from ..methods.discriminant import LDAFit, QDAFit
from ..methods.indicator import IndicatorFit
from ..methods.least_squares import LeastSquaresFit
from ..methods.linear import Linear
from ..methods.logistic import LogisticFit
from ..methods.naive_bayes import NaiveBayesFit
from ..methods.neighbours import NeighboursFit
from ..methods.quantile import QuantileFit
from ..methods.scattered import ScatteredFit
from .catalogue import is_flipped
from .predictor import Predictor

INTERCEPT = "Intercept"
_COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def linear_part(predictor: Predictor) -> Linear | None:
    """The coefficients to report: for two classes, the positive one's."""
    fit = predictor.fit
    if isinstance(fit, LDAFit):
        beta = fit.beta[1:] - fit.beta[0]
        kept = np.r_[True, fit.whitener.diagonal() > 0]
        linear = Linear(fit.shift, kept, beta, np.empty((*beta.shape, 0)))
    elif hasattr(fit, "linear"):
        linear = fit.linear
    else:
        return None
    return oriented(predictor, linear)


def oriented(predictor: Predictor, linear: Linear) -> Linear:
    """With two classes, turn a fit's coefficients into the positive class's."""
    question = predictor.question
    if len(question.classes) == 2 and isinstance(predictor.fit, IndicatorFit):
        own = [question.positive or 0]
        return replace(linear, beta=linear.beta[own], root=linear.root[own])
    return replace(linear, beta=-linear.beta) if is_flipped(question) else linear


def term_columns(
    predictor: Predictor, count: int
) -> tuple[dict[str, list[Any]], slice]:
    """Labels for `count` rows of coefficients, and which of [1, x] they are for."""
    question, design = predictor.question, predictor.design
    shown = slice(
        0 if design.intercept or isinstance(predictor.fit, LDAFit) else 1, None
    )
    terms = [INTERCEPT, *design.column_names][shown]
    labels: dict[str, list[Any]] = {"term": terms * count}
    if len(question.classes) > 2:
        labels = {
            "class": [c for c in question.classes[-count:] for _ in terms],
            **labels,
        }
    return labels, shown


def degrees_of_freedom(predictor: Predictor) -> float:
    """For a coefficient's t, or infinity where its statistic is z."""
    return float(getattr(predictor.fit, "df_residual", np.inf))


def wald_columns(
    estimate: Floats, error: Floats, df: float, level: float
) -> dict[str, Floats]:
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / error
    half = quantile(level, df) * error
    values = (
        estimate,
        error,
        statistic,
        p_value(statistic, df),
        estimate - half,
        estimate + half,
    )
    return {name: value.ravel() for name, value in zip(_COLUMNS, values, strict=True)}


def coefficient_table(
    predictor: Predictor, level: float = 0.95, linear: Linear | None = None
) -> dict[str, Any]:
    """Empty for a method that has no coefficients. `linear` overrides the fit's own."""
    linear = linear or linear_part(predictor)
    if linear is None:
        return {"term": np.array([], str), **{name: np.empty(0) for name in _COLUMNS}}
    labels, shown = term_columns(predictor, len(linear.beta))
    estimate, error = linear.estimate[:, shown], linear.std_error[:, shown]
    return {
        **labels,
        **wald_columns(estimate, error, degrees_of_freedom(predictor), level),
    }


def statistics(predictor: Predictor) -> dict[str, Any]:
    fit = predictor.fit
    found: dict[str, Any] = {}
    match fit:
        case LeastSquaresFit():
            return _least_squares(fit, predictor.design.intercept)
        case LogisticFit():
            return _logistic(fit, predictor.design.intercept)
        case QuantileFit():
            counts = {"n": _whole(fit.n), "df_residual": _whole(fit.df_residual)}
            return {
                **counts,
                "quantile": fit.quantile,
                "loss": fit.loss,
                "pseudo_r2": fit.pseudo_r2,
            }
        case IndicatorFit():
            found = {"share_outside": fit.share_outside}
        case LDAFit():
            found = {
                "shrinkage": fit.shrinkage,
                "proportion_of_trace": fit.proportion_of_trace.tolist(),
            }
        case QDAFit():
            found = {"shrinkage": fit.shrinkage.tolist()}
        case NeighboursFit():
            weighting = "distance" if fit.by_distance else "uniform"
            found = {
                "k": fit.k,
                "standardize": fit.standardized,
                "weighting": weighting,
            }
            if not fit.classes:
                return {"n": _whole(fit.total), **found}
    return {"n": _whole(fit.counts.sum()), **found}


def parameters(predictor: Predictor) -> dict[str, Any]:
    """Copies of what the methods without coefficients have learned."""
    fit = predictor.fit
    names = {
        LDAFit: "prior counts means covariance singular_values proportion_of_trace",
        QDAFit: "prior counts means covariances log_determinants",
        NaiveBayesFit: "prior counts means deviations shares",
        NeighboursFit: "scale tried",
        ScatteredFit: "scale tried",
    }.get(type(fit), "")
    found = {name: getattr(fit, name).copy() for name in names.split()}
    if isinstance(fit, LDAFit):
        found["scaling"] = fit.scaling[:, 1:].T.copy()
    return {"columns": predictor.design.column_names, **found}


def _least_squares(fit: LeastSquaresFit, intercept: bool) -> dict[str, Any]:
    """As in R: σ counts as a parameter, and with no intercept R² is about zero."""
    n, df = np.float64(fit.n), np.float64(fit.df_residual)
    rank = int(fit.linear.kept.sum())
    model, rss = rank - intercept, np.float64(fit.rss)
    with np.errstate(divide="ignore", invalid="ignore"):
        explained = fit.total - rss if fit.ridge else fit.effects.sum()
        found = {
            "n": _whole(n),
            "df_residual": _whole(df),
            "rss": rss,
            "sigma": fit.sigma,
        }
        found |= {"r2": explained / fit.total, "ridge": fit.ridge}
        if not fit.ridge:
            f = explained / model / (rss / df)
            likelihood = (fit.log_weight - n * (np.log(2 * np.pi * rss / n) + 1)) / 2
            found |= {
                "adjusted_r2": 1 - rss / df / (fit.total / (n - intercept)),
                "rank": rank,
            }
            found |= {
                "f": f,
                "df_model": model,
                "f_p_value": special.fdtrc(model, df, f),
            }
            found |= _criteria(likelihood, rank + 1, n)
    return {
        name: v.item() if isinstance(v, np.generic) else v for name, v in found.items()
    }


def _logistic(fit: LogisticFit, intercept: bool) -> dict[str, Any]:
    n, rows = fit.n, len(fit.linear.beta)
    count = rows * int(fit.linear.kept.sum())
    found = {
        "deviance": -2 * fit.log_likelihood,
        "null_deviance": -2 * fit.null_log_likelihood,
    }
    found |= {"log_likelihood": fit.log_likelihood, "ridge": fit.ridge}
    if fit.firth:
        found["penalized_log_likelihood"] = fit.penalised_log_likelihood
    if not fit.ridge:
        found |= _criteria(fit.log_likelihood, count, n)
        found |= {
            "df_residual": _whole(n * rows - count),
            "df_null": _whole(rows * (n - intercept)),
        }
    return {
        "n": _whole(n),
        **found,
        "iterations": fit.steps,
        "firth": fit.firth,
        "separation": fit.separation or None,
    }


def _criteria(likelihood: float, parameters: int, n: float) -> dict[str, float]:
    return {
        "log_likelihood": likelihood,
        "aic": 2 * parameters - 2 * likelihood,
        "bic": float(np.log(n)) * parameters - 2 * likelihood,
        "parameters": parameters,
    }


def _whole(value: float) -> float:
    return int(value) if float(value).is_integer() else float(value)
