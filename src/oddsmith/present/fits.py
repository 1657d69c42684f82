"""The body of each method's summary."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..compute.jit import Floats
from .document import Block, Grid, say
from .numbers import count, number, p_value, percent, short

Table = Mapping[str, Any]  # equally long columns
Statistics = Mapping[str, Any]


def coefficients(table: Table, statistic: str, versus: str = "") -> list[Block]:
    """One grid, or one for each class. `versus` finishes a class's caption."""
    groups = list(dict.fromkeys(table["class"])) if "class" in table else [None]
    tested = not np.isnan(table["std_error"]).all()
    header = [
        "",
        "Estimate",
        *(["Std. error", statistic, "p", "2.5%", "97.5%"] if tested else []),
    ]
    blocks: list[Block] = []
    for group in groups:
        rows = []
        for i, term in enumerate(table["term"]):
            if group is None or table["class"][i] == group:
                value = table["statistic"][i]
                cells = [
                    term,
                    number(table["estimate"][i]),
                    number(table["std_error"][i]),
                ]
                cells += [
                    f"{value:.2f}" if abs(value) < 1e6 else number(value),
                    p_value(table["p_value"][i]),
                ]
                cells += [
                    number(table["conf_low"][i], 3),
                    number(table["conf_high"][i], 3),
                ]
                rows.append(cells[: len(header)])
        caption = "" if group is None else f'"{group}"{versus}'
        blocks.append(Grid([caption, *header[1:]], rows, optional=2 * tested))
    return blocks


def least_squares(s: Statistics) -> Block:
    if s["ridge"]:
        return say(f"Residual standard error {number(s['sigma'])}. R² {s['r2']:.4f}.")
    test = (
        f"F = {number(s['f'])} on {count(s['df_model'])} and "
        f"{count(s['df_residual'])} degrees of freedom, p {_equals(s['f_p_value'])}."
    )
    return say(
        f"Residual standard error {number(s['sigma'])} on {count(s['df_residual'])} "
        "degrees of freedom.",
        f"R² {s['r2']:.4f}, adjusted {s['adjusted_r2']:.4f}. {_criteria(s)}",
        test if np.isfinite(s["f"]) else "",
    )


def quantile(s: Statistics) -> Block:
    which = "median" if s["quantile"] == 0.5 else f"{short(s['quantile'])} quantile"
    return say(
        f"The fit is of the {which}. Pseudo R² {s['pseudo_r2']:.4f}.",
        "The errors are Powell's kernel sandwich, which lets the spread vary by row.",
    )


def logistic(s: Statistics) -> Block:
    if s["ridge"]:
        return say(
            f"Deviance {number(s['deviance'], 5)}; null deviance "
            f"{number(s['null_deviance'], 5)}."
        )
    return say(
        f"Deviance {number(s['deviance'], 5)} on {count(s['df_residual'])} degrees of "
        f"freedom; null deviance {number(s['null_deviance'], 5)} on "
        f"{count(s['df_null'])}.",
        f"{_criteria(s)} Converged in {s['iterations']} steps.",
    )


def indicator(s: Statistics) -> Block:
    return say(
        f"{percent(s['share_outside'])} of the fitted values lie outside [0, 1]. "
        "They are not probabilities."
    )


def by_class(
    corner: str, rows: Sequence[str], classes: Sequence[str], values: Floats
) -> Grid:
    """`values` is (K, rows)."""
    body = [
        [name, *map(number, column)]
        for name, column in zip(rows, values.T, strict=True)
    ]
    return Grid([corner, *classes], body)


def coordinates(columns: Sequence[str], scaling: Floats, trace: Floats) -> Grid:
    names = [f"LD{i + 1}" for i in range(len(scaling))]
    values = np.column_stack([scaling, trace[: len(scaling)]])
    return by_class(
        "Discriminant coordinates", [*columns, "Proportion of trace"], names, values
    )


def shrinkage(amounts: Sequence[float]) -> Block:
    return say(
        "Covariances are shrunk towards a diagonal by "
        f"{', '.join(map(short, amounts))}."
    )


def neighbours(s: Statistics, tried: Floats) -> list[Block]:
    chosen = ", chosen by its loss on rows left out" if len(tried) else ""
    scaled = "standardised" if s["standardize"] else "unscaled"
    pull = (
        ", each weighted by its inverse distance"
        if s["weighting"] == "distance"
        else ""
    )
    blocks: list[Block] = [
        say(
            f"k = {s['k']}{chosen}. Distances are Euclidean, on {scaled} columns. "
            f"Every row tied at the k-th distance counts{pull}."
        )
    ]
    if len(tried):
        blocks.append(
            Grid(
                ["k", "Loss"],
                [[count(k), number(loss)] for k, loss in tried],
            )
        )
    return blocks


def _criteria(s: Statistics) -> str:
    return f"AIC {number(s['aic'], 5)}, BIC {number(s['bic'], 5)}."


def _equals(p: float) -> str:
    written = p_value(p)
    return f"< {written[1:]}" if written.startswith("<") else f"= {written}"
