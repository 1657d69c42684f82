"""Leverage, residuals and sandwich errors, for least squares and logistic regression.

A row of weight w stands either for w copies of weight 1 (frequencies), or for one
row of weight w. Everything here is for one copy.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..compute import threads
from ..compute.blocks import Block, Source
from ..compute.jit import Floats
from ..compute.likelihood import log_likelihood
from ..errors import InputError
from .least_squares import LeastSquaresFit
from .linear import Linear
from .logistic import LogisticFit
from .moments import response

SANDWICHES = ("HC0", "HC1", "HC2", "HC3")
_WHOLE = 1 - 1e-10  # a leverage this high means that the row is fitted exactly

Regression = LeastSquaresFit | LogisticFit


class _Parts(NamedTuple):
    copies: Floats  # (n,)
    weight: Floats  # (n,), of one copy
    residual: Floats  # (T, n): observed less fitted
    variance: Floats  # (n,): the variance function; for one score only
    white: Floats  # (T, n, r): each score's derivative, where the information is I

    @property
    def leverage(self) -> Floats:
        leverage = self.weight * self.variance * (self.white[0] ** 2).sum(axis=1)
        return np.where(leverage > _WHOLE, 1.0, leverage)


def robust(fit: Regression, source: Source, kind: str) -> Linear:
    """The fit with a sandwich covariance (MacKinnon and White 1985)."""
    power = {"HC2": 1, "HC3": 2}.get(kind, 0)
    if power and len(fit.linear.beta) > 1:
        raise InputError(
            f"{kind} errors are not defined for more than two classes. Use HC0 or HC1."
        )

    def summarise(block: Block) -> Floats:
        parts = _parts(fit, block)
        factor = parts.copies * parts.weight**2
        if power:
            if (leverage := parts.leverage).max() == 1:
                raise InputError(
                    f"{kind} errors are not defined, because a row has leverage 1: it "
                    "alone decides a coefficient. Use HC1, or merge its level with "
                    "another."
                )
            factor /= (1 - leverage) ** power
        scores = np.einsum("tn,tnr->nr", parts.residual * np.sqrt(factor), parts.white)
        return np.asarray(scores.T @ scores)

    values, vectors = np.linalg.eigh(source.reduce(summarise, threads.add))
    if kind == "HC1":
        values *= fit.n / (fit.n - fit.linear.kept.sum())
    return replace(
        fit.linear, root=_whitener(fit) @ (vectors * np.sqrt(np.maximum(values, 0)))
    )


def row_table(fit: Regression, source: Source) -> dict[str, Floats]:
    """Each row's fitted value, residuals, leverage and Cook's distance, as in R."""
    if len(fit.linear.beta) > 1:
        raise InputError(
            "Leverage and residuals are defined for two classes only. Use predict."
        )
    rank = int(fit.linear.kept.sum())

    @np.errstate(divide="ignore", invalid="ignore")
    def summarise(block: Block) -> list[dict[str, Floats]]:
        parts = _parts(fit, block)
        residual, leverage = parts.residual[0], parts.leverage
        pearson = residual * np.sqrt(parts.weight / parts.variance)
        standard = np.where(leverage < 1, pearson / np.sqrt(1 - leverage), np.nan)
        score = fit.linear.scores(block.x)[0] + (
            block.offset if block.offset.size else 0
        )
        if isinstance(fit, LeastSquaresFit):
            standard /= fit.sigma
            left_out = (fit.df_residual - standard**2) / (fit.df_residual - 1)
            own = {
                "fitted": score,
                "residual": residual,
                "standardized_residual": standard,
            }
            own["studentized_residual"] = standard / np.sqrt(left_out)
        else:
            sign = 2 * block.y - 1
            deviance = sign * np.sqrt(
                -2 * parts.weight * special.log_expit(sign * score)
            )
            own = {"fitted": special.expit(score), "residual": residual}
            own |= {"deviance_residual": deviance, "pearson_residual": pearson}
        cook = standard**2 * leverage / ((1 - leverage) * rank)
        return [{**own, "leverage": leverage, "cooks_distance": cook}]

    tables = source.reduce(summarise, list.__iadd__)
    return {
        name: np.concatenate([table[name] for table in tables]) for name in tables[0]
    }


def inflation(linear: Linear, spans: list[slice]) -> tuple[Floats, Floats]:
    """Each term's generalised variance inflation factor, and its number of columns.

    That is det R₁₁ det R₂₂ / det R for the slopes' correlations (Fox and Monette 1992).
    """
    kept = linear.kept[1:]
    term = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])[
        kept
    ]
    root = linear.root[0, 1:][kept]
    # With R = U'U, det R₂₂ / det R is the determinant of the term's block of R⁻¹.
    upper: Any = np.linalg.qr(
        (root / np.linalg.norm(root, axis=1, keepdims=True)).T, mode="r"
    )
    inverse = np.linalg.inv(upper)
    factors = np.full(len(spans), np.nan)
    for t in np.unique(term):
        blocks = (part @ part.T for part in (upper.T[term == t], inverse[term == t]))
        factors[t] = np.exp(sum(np.linalg.slogdet(block)[1] for block in blocks))
    return factors, np.bincount(term, minlength=len(spans)).astype(float)


def _whitener(fit: Regression) -> Floats:
    return fit.whitener[None] if isinstance(fit, LeastSquaresFit) else fit.linear.root


def _parts(fit: Regression, block: Block) -> _Parts:
    linear, ones = fit.linear, np.ones(len(block.y))
    copies, weight = (
        (block.weights(), ones) if fit.frequency else (ones, block.weights())
    )
    white = linear.design(block.x) @ _whitener(fit)
    if isinstance(fit, LeastSquaresFit):
        return _Parts(
            copies, weight, response(block) - linear.scores(block.x), ones, white
        )
    p = log_likelihood(block, linear.shift, linear.beta, probabilities=True)[2]
    own = block.y == np.arange(len(p))[:, None]
    residual = np.where(own, (p * ~own).sum(axis=0), -p)
    return _Parts(copies, weight, residual[1:], p[0] * p[1], white)
