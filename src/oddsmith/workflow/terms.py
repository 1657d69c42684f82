"""Each coefficient per a round unit of its column: what plots and sentences show."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ..compute.jit import Floats
from ..decisions.intervals import Estimate
from ..decisions.labels import Label, text
from ..methods.discriminant import LDAFit
from ..methods.linear import Linear
from ..present.numbers import short
from ..tables.design import Design
from . import inference, results
from .inference import Study
from .predictor import Predictor

# How a coefficient can be read. A "step" is so much more of a number, a "contrast" a
# level against the baseline, and a "level" one with no baseline to differ from.
Shape = Literal["step", "contrast", "level", "curve", "interaction"]

_ROWS_FOR_UNITS = 5_000
_MOST_PROFILE_WORK = 2_000_000  # rows times coefficients squared
_LARGE_LOG_ODDS = 3  # an odds ratio of 20
_UNIT_NAMES = {"date": "day", "time": "hour", "duration": "second"}


class Coefficient(NamedTuple):
    name: str  # the design's column
    term: int
    shape: Shape
    levels: tuple[str, ...]  # of a contrast: the level, then the baseline
    unit: float
    unit_name: str  # for a date or a time
    of_class: str | None  # beyond two classes
    effect: Estimate  # per unit: an odds ratio, or else a difference
    statistic: float
    p_value: float
    clear: bool | None  # whether the interval excludes no effect; None without one

    @property
    def stands_alone(self) -> bool:
        return self.shape in ("step", "contrast")

    @property
    def label(self) -> str:
        per = f" +{short(self.unit, 1)}" if self.shape == "step" else ""
        return (
            f"{'' if self.of_class is None else f'{self.of_class}: '}{self.name}{per}"
        )


def coefficients(predictor: Predictor, study: Study | None) -> list[Coefficient]:
    """In the formula's order, without the intercept. Some methods have none."""
    design, linear = predictor.design, results.linear_part(predictor)
    if linear is None or not design.terms:
        return []
    names, shapes = design.column_names, _shapes(design)
    terms = np.repeat(np.arange(len(shapes)), design.widths).tolist()
    steps = _units(predictor, linear, study)
    units = np.where([shapes[t] == "step" for t in terms], steps, 1)
    whole = _table(predictor, study)
    # Each class has a run of rows, which may start with an intercept.
    rows = np.arange(len(whole["term"])).reshape(len(linear.beta), -1)[:, -len(names) :]
    table = {name: np.array(values)[rows.ravel()] for name, values in whole.items()}
    table["term"] = np.tile(np.arange(len(names)).astype(str), len(rows))
    if predictor.gives_probabilities:
        per = {str(j): unit for j, unit in enumerate(units.tolist())}
        ratios = inference.odds_ratios(table, per)
        effects = np.array([ratios[c] for c in ("odds_ratio", "conf_low", "conf_high")])
    else:
        effects = np.array([table[c] for c in ("estimate", "conf_low", "conf_high")])
        effects *= np.tile(units, len(rows))
    spans, found = design.spans, []
    for at, effect in enumerate(effects.T.tolist()):
        t = terms[j := at % len(names)]
        low, high = table["conf_low"][at], table["conf_high"][at]
        factor = design.factors[design.terms[t].factors[0]]
        levels: tuple[Label, ...] = ()
        if shapes[t] == "contrast":
            levels = factor.levels[1 + j - spans[t].start], factor.levels[0]
        variable = predictor.question.variables.get(str(factor.node.value))
        plain_column = variable and factor.node.kind == "column"
        found.append(
            Coefficient(
                names[j],
                t,
                shapes[t],
                tuple(map(text, levels)),
                float(units[j]),
                _UNIT_NAMES.get(variable.kind, "") if variable and plain_column else "",
                text(whole["class"][rows.flat[at]]) if "class" in whole else None,
                Estimate(*effect),
                float(table["statistic"][at]),
                float(table["p_value"][at]),
                None if np.isnan([low, high]).any() else bool(low > 0 or high < 0),
            )
        )
    return found


def strongest(found: list[Coefficient], most: int) -> list[Coefficient]:
    """Those with the most evidence behind them, or else the first, in their order."""
    strength = np.nan_to_num(np.abs([c.statistic for c in found]))
    return [found[i] for i in np.sort(np.argsort(-strength, kind="stable")[:most])]


def _table(predictor: Predictor, study: Study | None) -> dict[str, Any]:
    """Under separation, Wald's interval calls the strongest predictor unclear."""
    table = results.coefficient_table(predictor)
    if not getattr(predictor.fit, "separation", ""):
        return table
    unknown = np.full(count := len(table["term"]), np.nan)
    table |= dict.fromkeys(("p_value", "conf_low", "conf_high"), unknown)
    if study and study.training.cases.count * count**2 <= _MOST_PROFILE_WORK:
        table |= inference.profile_bounds(study, 0.95)
    return table


def _shapes(design: Design) -> list[Shape]:
    alone = [design.factors[t.factors[0]] for t in design.terms if len(t.factors) == 1]
    uses = [name for f in alone if not f.levels for name in f.node.columns]
    found: list[Shape] = []
    for term in design.terms:
        factor = design.factors[term.factors[0]]
        if len(term.factors) > 1:
            found.append("interaction")
        elif factor.levels:
            found.append("level" if term.full[0] else "contrast")
        else:
            # In x + I(x^2), neither can move while the other is held.
            shared = any(uses.count(name) > 1 for name in factor.node.columns)
            found.append("curve" if factor.width > 1 or shared else "step")
    return found


def _units(predictor: Predictor, linear: Linear, study: Study | None) -> Floats:
    """For each column, the power of ten at or below its standard deviation."""
    least: Floats | None = None
    if study:
        cases, design = study.training.cases, study.predictor.design
        some = cases.take(np.arange(0, cases.count, 1 + cases.count // _ROWS_FOR_UNITS))
        x = np.asarray(some.matrix(design)[:])
        spread, least = x.std(axis=0), (x % 1 == 0).all(axis=0) * 1.0
    elif isinstance(predictor.fit, LDAFit):
        spread = np.sqrt(predictor.fit.covariance.diagonal())
    elif linear.root.size:
        # A slope's error is about that of the level at the centre, over the spread.
        errors = np.linalg.norm(linear.root[0], axis=1)
        spread = errors[0] / np.where(errors[1:] > 0, errors[1:], np.inf)
    else:
        spread = np.abs(linear.shift) / 2
    # The margin keeps a standardised column, whose spread is nearly 1, at 1.
    unit = 10 ** np.floor(np.log10(np.where(spread > 0, spread, 1)) + 0.1)
    if least is None:  # the column may hold whole numbers, for all that is known
        least = (unit >= 1).astype(np.float64)
    if predictor.gives_probabilities:  # a ratio in the thousands tells a reader nothing
        large = np.abs(linear.beta[:, 1:]).max(axis=0) * unit > _LARGE_LOG_ODDS
        unit = np.where(large, unit / 10, unit)
    return np.asarray(np.maximum(unit, least))
