"""Decision rules, confusion matrices and metrics, in words and grids."""

import math
from collections.abc import Mapping, Sequence

from ..compute.jit import Floats
from ..decisions.intervals import Estimate
from ..decisions.rule import Region
from .document import Block, Grid, say
from .numbers import UNDEFINED, count, interval, number, percent, short

METRIC_TITLES = {
    "loss": "Expected loss",
    "constant_loss": "Loss of the best constant",
    "error_rate": "Error rate",
    "sensitivity": "Sensitivity (recall, power)",
    "specificity": "Specificity",
    "precision": "Precision (positive predictive value)",
    "negative_predictive_value": "Negative predictive value",
    "false_positive_rate": "False positive rate (type I error)",
    "false_negative_rate": "False negative rate (type II error)",
    "false_discovery_proportion": "False discovery proportion",
    "auc": "Area under the ROC curve",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope (ideally 1)",
    "calibration_intercept": "Calibration intercept (ideally 0)",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "r2": "R²",
}


def matrix(
    classes: Sequence[str],
    actions: Sequence[str],
    cells: Sequence[Sequence[str]],
    corner: str = "",
) -> Grid:
    """Truth in rows, decision in columns."""
    rows = [[f"truly {name}", *row] for name, row in zip(classes, cells, strict=True)]
    return Grid([corner, *(f"decide {action}" for action in actions)], rows)


def confusion(classes: Sequence[str], actions: Sequence[str], counts: Floats) -> Grid:
    return matrix(classes, actions, [[count(cell) for cell in row] for row in counts])


def headline_rates(rates: Mapping[str, Estimate], positive: str | None) -> str:
    error = f"Error rate {percent(rates['error_rate'].value)}."
    if (other := 1 - rates["error_rate"].value - rates["accuracy"].value) > 1e-12:
        error += f" Another {percent(other)} get an action that names no class."
    if positive is None:
        return error
    named = (
        f"{name} {percent(rates[name].value)}"
        for name in ("sensitivity", "specificity", "precision")
    )
    return f'{error} For "{positive}": {", ".join(named)}.'


def metrics(values: Mapping[str, Estimate], level: float = 0.95) -> Grid:
    rows = [
        [
            title,
            UNDEFINED if math.isnan(found.value) else number(found.value),
            interval(found),
        ]
        for name, title in METRIC_TITLES.items()
        if (found := values.get(name))
    ]
    return Grid(["", "Value", f"{100 * level:g}% interval"], rows)


def threshold_rule(
    regions: Sequence[Region], actions: Sequence[str], chance: str, why: str
) -> Block:
    """The rule for two classes. `why` finishes the sentence "the threshold ..."."""
    if len(regions) == 1:
        return say(f'Always decide "{actions[regions[0].action]}", at any {chance}.')
    if len(regions) == 2:
        below, above = (actions[region.action] for region in regions)
        edge = short(regions[0].high)
        return say(
            f'Decide "{above}" when {chance} > {edge}, the threshold {why}; otherwise '
            f'"{below}".'
        )
    parts = [f'"{actions[r.action]}" up to {short(r.high)}' for r in regions[:-1]]
    last = actions[regions[-1].action]
    return say(f'By {chance}, decide {", ".join(parts)}, and "{last}" above that.')
