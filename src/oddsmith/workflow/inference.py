"""Inference that needs the training rows again: tables per term and per row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ..compute.blocks import Rows, Source
from ..compute.jit import Floats
from ..decisions.intervals import quantile
from ..errors import InputError, suggestion
from ..methods import influence, options
from ..methods.least_squares import LeastSquaresFit
from ..methods.linear import Linear
from ..methods.logistic import LogisticFit
from ..methods.profile import Profile
from ..tables.design import Design
from . import results
from .catalogue import Fit, Job, Method, is_flipped
from .predictor import Predictor
from .training import Training

Columns = dict[str, Any]


@dataclass(frozen=True, slots=True, eq=False)
class Study:
    """A fit together with the rows and the recipe that made it."""

    predictor: Predictor
    training: Training
    method: Method
    options: Mapping[str, Any]

    @property
    def rows(self) -> Rows:
        return self.job(self.predictor.design).rows

    @property
    def source(self) -> Source:
        return self.job(self.predictor.design).source

    def job(self, design: Design) -> Job:
        # A fresh cache, so that the matrices of other designs do not pile up.
        cases = (
            self.training.cases
            if design is self.predictor.design
            else self.training.cases.uncached()
        )
        return Job(self.predictor.question, design, cases)

    def refit(self, design: Design) -> Fit:
        return self.method.fit(self.job(design), **self.options)


def regression(predictor: Predictor, what: str) -> LeastSquaresFit | LogisticFit:
    """The fit, if it is one that has standard errors and a likelihood."""
    fit = predictor.fit
    if not isinstance(fit, LeastSquaresFit | LogisticFit):
        raise InputError(f"Only least squares and logistic regression have {what}.")
    if not fit.linear.root.size:
        raise InputError(
            f"This fit has no standard errors, so it has no {what}. Fit without a "
            "ridge penalty, on more rows than coefficients."
        )
    return fit


def robust_linear(study: Study, errors: str) -> Linear:
    """The reported coefficients, with a sandwich covariance."""
    kind = options.choice("errors", errors, *influence.SANDWICHES)
    linear = influence.robust(
        regression(study.predictor, "robust errors"), study.source, kind
    )
    return results.oriented(study.predictor, linear)


def profile_bounds(study: Study, level: float) -> Columns:
    fit = regression(study.predictor, "profile intervals")
    if isinstance(fit, LeastSquaresFit):
        return {}  # its Wald intervals are its profile intervals
    low, high = Profile(fit, study.rows).intervals(quantile(level))
    if is_flipped(study.predictor.question):
        low, high = -high, -low
    shown = results.term_columns(study.predictor, 1)[1]
    return {"conf_low": low[:, shown].ravel(), "conf_high": high[:, shown].ravel()}


def odds_ratios(table: Columns, per: Mapping[str, float]) -> Columns:
    """From a table of log odds. The intercept is no ratio, and is left out."""
    if not isinstance(per, Mapping):
        raise InputError('Give the units by term, as in per={"balance": 100}.')
    for name, size in per.items():
        if name not in table["term"]:
            raise InputError(
                f'There is no coefficient "{name}". {suggestion(name, table["term"])}'
            )
        options.positive(f'per["{name}"]', size)
    unit = np.array([float(per.get(term, 1)) for term in table["term"]])
    with np.errstate(over="ignore"):
        ratio, low, high = (
            np.exp(table[name] * unit) for name in ("estimate", "conf_low", "conf_high")
        )
    found: Columns = {
        name: np.array(table[name]) for name in ("class", "term") if name in table
    }
    found |= {
        "per": unit,
        "odds_ratio": ratio,
        "conf_low": low,
        "conf_high": high,
        "p_value": table["p_value"],
    }
    return {
        name: values[found["term"] != results.INTERCEPT]
        for name, values in found.items()
    }


def anova(predictor: Predictor) -> Columns:
    """Sequential sums of squares, as R's `anova`. Wholly aliased terms are left out."""
    fit, design = regression(predictor, "an analysis of variance"), predictor.design
    if not isinstance(fit, LeastSquaresFit):
        raise InputError(
            "An analysis of variance is for least squares. Use term_tests()."
        )
    df = np.array([fit.linear.kept[1:][span].sum() for span in design.spans], int)
    squares = np.array([fit.effects[span].sum() for span in design.spans])[df > 0]
    tests = _f_tests(fit, squares, df[df > 0])
    last = {
        "df": fit.df_residual,
        "sum_of_squares": fit.rss,
        "statistic": np.nan,
        "p_value": np.nan,
    }
    names = [name for name, own in zip(design.term_names, df, strict=True) if own]
    return {
        "term": [*names, "Residuals"],
        **{name: np.append(tests[name], last[name]) for name in last},
    }


def term_tests(study: Study) -> Columns:
    """Drop each term that no interaction contains, as R's `drop1`."""
    fit, design = regression(study.predictor, "tests by term"), study.predictor.design
    sets = [set(term.factors) for term in design.terms]
    dropped = [
        t for t, own in enumerate(sets) if not any(own < other for other in sets)
    ]
    df, rise = np.zeros(len(dropped), int), np.zeros(len(dropped))
    for at, t in enumerate(dropped):
        if isinstance(fit, LogisticFit) and fit.firth:
            # Penalised likelihoods compare only under one and the same penalty.
            columns = np.zeros(fit.linear.kept.size, bool)
            columns[1:][design.spans[t]] = True
            lost = int(np.sum(columns & fit.linear.kept))
            rise[at] = Profile(fit, study.rows).rise_without(columns) if lost else 0
        else:
            smaller: Any = study.refit(
                design.only([u for u in range(len(sets)) if u != t])
            )
            lost = int(fit.linear.kept.sum() - smaller.linear.kept.sum())
            rise[at] = _deviance(smaller) - _deviance(fit)
        df[at] = lost * len(fit.linear.beta)
    rise = np.maximum(rise, 0)
    names = {"term": [design.term_names[t] for t in dropped]}
    if isinstance(fit, LeastSquaresFit):
        return names | _f_tests(fit, rise, df)
    p = np.where(df > 0, special.chdtrc(df, rise), np.nan)
    return names | {
        "df": df,
        "deviance": _deviance(fit) + rise,
        "statistic": rise,
        "p_value": p,
    }


def variance_inflation(predictor: Predictor) -> Columns:
    fit = regression(predictor, "variance inflation factors")
    if len(fit.linear.beta) > 1:
        raise InputError(
            "Variance inflation factors are for a numeric target or two classes."
        )
    factors, df = influence.inflation(fit.linear, predictor.design.spans)
    return {"term": predictor.design.term_names, "vif": factors, "df": df.astype(int)}


def diagnostics(study: Study) -> Columns:
    table = influence.row_table(
        regression(study.predictor, "leverage and residuals"), study.rows
    )
    if is_flipped(study.predictor.question):
        table = {
            name: -v if name.endswith("residual") else v for name, v in table.items()
        }
        table["fitted"] = 1 - table["fitted"]
    return table


def _deviance(fit: LeastSquaresFit | LogisticFit) -> float:
    return fit.rss if isinstance(fit, LeastSquaresFit) else -2 * fit.log_likelihood


def _f_tests(fit: LeastSquaresFit, squares: Floats, df: Any) -> Columns:
    with np.errstate(divide="ignore", invalid="ignore"):
        f = np.where(df > 0, squares / df / fit.sigma**2, np.nan)
    return {
        "df": df,
        "sum_of_squares": squares,
        "statistic": f,
        "p_value": special.fdtrc(df, fit.df_residual, f),
    }
