"""How numbers are written."""

import math

from ..decisions.intervals import Estimate

UNDEFINED = "undefined"


def number(value: float, digits: int = 4) -> str:
    """To `digits` significant figures, without an exponent where that is readable."""
    if not math.isfinite(value):
        return "NA" if math.isnan(value) else str(value)
    if value == 0:
        return "0"
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    return (
        f"{value:,.{max(digits - 1 - exponent, 0)}f}"
        if -5 < exponent < 9
        else scientific
    )


def short(value: float, digits: int = 4) -> str:
    """Without trailing zeros, for a number in a sentence or one that the user gave."""
    written = number(value, digits)
    return (
        written.rstrip("0").rstrip(".")
        if "." in written and "e" not in written
        else written
    )


def count(value: float) -> str:
    """Rows, which weights can make fractional."""
    return (
        f"{value:,.0f}"
        if math.isfinite(value) and abs(value - round(value)) < 1e-9 * max(value, 1)
        else short(value)
    )


def p_value(value: float) -> str:
    if value < 2e-16:
        return "<2e-16"
    return (
        f"{value:.1e}"
        if value < 1e-4
        else "NA"
        if math.isnan(value)
        else f"{value:.4f}"
    )


def percent(share: float) -> str:
    if math.isnan(share):
        return UNDEFINED
    return (
        f"{100 * share:.1f}%"
        if share == 0 or share >= 0.001
        else f"{short(100 * share, 2)}%"
    )


def interval(estimate: Estimate, digits: int = 4) -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{number(estimate.low, digits)} to {number(estimate.high, digits)}"
