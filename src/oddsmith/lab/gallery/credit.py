"""Figures on the Default data: who fails to pay a credit card."""

import functools
from typing import Any

import numpy as np
import polars as pl

from ...compute.jit import Floats
from ...present import plots, style
from ...workflow.confusion import confusion
from ...workflow.fitting import fit
from ...workflow.roc import roc
from ...workflow.training import Request, prepare
from . import canvas
from .canvas import Drawing

_DATA = "example:default"
_BALANCE = np.linspace(0, 2700, 200)


@functools.cache
def _rows() -> tuple[Floats, Any, Any]:
    """Each customer's balance, and as 0 or 1 whether a student and a defaulter."""
    training = prepare("default ~ balance + student", _DATA, Request())
    balance, student = training.cases.matrix(training.design)[:].T
    return balance, student, training.cases.y


def _lda_scores() -> Floats:
    model = fit("default ~ balance + student", _DATA, "lda")
    return np.asarray(model.predict(_DATA)["p_Yes"])


def line_against_logistic() -> Drawing:
    balance, _, default = _rows()
    figure, axes = canvas.panels("Least squares", "Logistic regression", sharey=True)
    at = pl.DataFrame({"balance": _BALANCE})
    for ax, method, column, name in zip(
        axes,
        ("indicator", "logistic"),
        ("fitted_Yes", "p_Yes"),
        ("Fitted value", "Probability of default"),
        strict=True,
    ):
        values = fit("default ~ balance", _DATA, method).predict(at)[column].to_numpy()
        (rug,) = ax.plot(balance, default, "|", color=style.colour(1), alpha=0.25)
        plots.curves(ax, {name: (_BALANCE, values)}, "Balance", "")
        style.legend(ax, [(rug, "Customers: 1 if they defaulted")], "center left")
    return Drawing(
        "A line against the logistic curve",
        figure,
        "A line through outcomes of 0 and 1 goes below 0 at small balances, so its "
        "values are not probabilities, and it never reaches 0.5. The logistic curve "
        "makes the log odds linear, and stays between 0 and 1.",
    )


def confounding() -> Drawing:
    balance, student, default = _rows()
    figure, (left, right) = canvas.panels(
        "At equal balance, students default less", "But students owe more"
    )
    model = fit("default ~ balance + student", _DATA)
    groups = {"Others": student == 0, "Students": student == 1}
    lines = {}
    for name, level in zip(groups, ("No", "Yes"), strict=True):
        at = pl.DataFrame({"balance": _BALANCE}).with_columns(student=pl.lit(level))
        lines[name] = (_BALANCE, model.predict(at)["p_Yes"].to_numpy())
    plots.curves(left, lines, "Balance", "Probability of default")
    rates = [default[own].mean() for own in groups.values()]
    for number, (name, rate) in enumerate(zip(groups, rates, strict=True)):
        line = left.axhline(rate, color=style.colour(number), ls="--", linewidth=1)
        style.legend(left, [(line, f"{name} overall: {rate:.1%}")], "upper left")
    left.set(xlim=(800, 2000), ylim=(0, 0.4))
    canvas.in_percent(left)
    edges = np.arange(0.0, 2701, 150)
    shares = {
        name: np.histogram(balance[own], edges)[0] / own.sum()
        for name, own in groups.items()
    }
    plots.histograms(right, edges, shares, "Balance")
    right.set_ylabel("Share of the group")
    canvas.in_percent(right)
    return Drawing(
        "Confounding",
        figure,
        f"Overall {rates[1]:.1%} of students default, against {rates[0]:.1%} of "
        "others. "
        "Yet at any one balance a student is the safer customer. Students carry larger "
        "balances, and balance drives default, so the coefficient of being a student "
        "changes sign once balance is in the model.",
    )


def errors_against_threshold() -> Drawing:
    default, score = _rows()[2], _lda_scores()
    cuts = np.linspace(0, 0.5, 201)
    found = [confusion(default, (score > cut).astype(int)) for cut in cuts]
    rates = {
        "All customers misclassified": "error_rate",
        "Defaulters missed": "false_negative_rate",
        "Payers wrongly flagged": "false_positive_rate",
    }
    lines = {
        label: (cuts, np.array([getattr(one, rate) for one in found]))
        for label, rate in rates.items()
    }
    figure, (ax,) = canvas.panels("LDA on Default: the threshold trades the errors")
    plots.curves(ax, lines, "Threshold on the probability of default", "Error rate")
    line = ax.axvline(0.2, color=style.MUTED, linestyle="--", linewidth=1.2)
    style.legend(ax, [(line, "Threshold for a 4:1 loss")], "upper right")
    canvas.in_percent(ax)
    low, high = (np.interp(cut, *lines["Defaulters missed"]) for cut in (0.2, 0.5))
    return Drawing(
        "Errors against the threshold",
        figure,
        f"A threshold of 0.5 makes few errors in all, and misses {high:.0%} of the "
        "defaulters. If a miss costs four times a false alarm, the threshold is "
        f"1/(1 + 4) = 0.2, which misses {low:.0%}.",
    )


def roc_curve() -> Drawing:
    default, score = _rows()[2], _lda_scores()
    found = roc(default, score)
    false, true = found.curve["false_positive_rate", "true_positive_rate"].to_numpy().T
    figure, (ax,) = canvas.panels("LDA on Default: every threshold at once")
    figure.set_size_inches(4.9, 4.6)
    plots.roc(ax, {f"Area under the curve: {found.auc:.3f}": (false, true)})
    for cut in (0.5, 0.2, 0.05):
        rule = confusion(default, (score > cut).astype(int))
        point = rule.false_positive_rate, rule.sensitivity
        ax.plot(*point, "o", color=style.INK, markersize=5.5, zorder=4)
        ax.annotate(f"At {cut}", point, (8, -7), textcoords="offset points", fontsize=9)
    return Drawing(
        "The ROC curve",
        figure,
        "Each threshold is one point. Lowering it finds more defaulters and raises "
        "more false alarms. The area is the chance that a random defaulter scores "
        "above a random payer; guessing gives the diagonal.",
    )
