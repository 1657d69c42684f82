"""A model's summary: which results to show, in which order."""

import numpy as np

from ..decisions import rule
from ..errors import counted, listed
from ..methods.discriminant import LDAFit, QDAFit
from ..methods.indicator import IndicatorFit
from ..methods.least_squares import LeastSquaresFit
from ..methods.logistic import LogisticFit
from ..methods.naive_bayes import NaiveBayesFit
from ..methods.neighbours import NeighboursFit
from ..methods.quantile import QuantileFit
from ..present import decisions as shown
from ..present import fits
from ..present.document import Block, Heading, Paragraph, say
from ..present.numbers import percent, short
from ..tables.syntax import Node
from . import results
from .catalogue import METHODS, Fit
from .predictor import Predictor
from .question import Question


def repeats_rows(fit: Fit) -> bool:
    """Whether the fit takes its weights as repeated rows."""
    return bool(getattr(fit, "frequency", True))


def head(method: str, predictor: Predictor, rows: int) -> list[Block]:
    single = "sampling weights" if predictor.question.classes else "relative precisions"
    return [
        Heading(METHODS[method].title if method in METHODS else method),
        opening(
            predictor.question,
            rows,
            "repeated rows" if repeats_rows(predictor.fit) else single,
        ),
    ]


def opening(question: Question, rows: int, weights_are: str = "repeated rows") -> Block:
    """The formula, the rows and the classes."""
    facts = [f"{counted(rows, 'row')}."]
    if question.weights:
        facts.append(f'The weights "{question.weights.source}" are {weights_are}.')
    if question.offset:
        facts.append(f"The offset is {question.offset.source}.")
    if len(question.classes) > 2:
        facts.append(
            f"{len(question.classes)} classes: {listed(question.class_names, most=12)}."
        )
    if question.positive_name is not None:
        facts.append(f'The positive class is "{question.positive_name}".')
    if question.prior is not None:
        shares = zip(question.class_names, question.prior, strict=True)
        facts.append(
            f"Prior: {', '.join(f'{name} {percent(p)}' for name, p in shares)}."
        )
    return say(question.formula, " ".join(facts))


def body(predictor: Predictor) -> list[Block]:
    fit, question = predictor.fit, predictor.question
    statistics, table = (
        results.statistics(predictor),
        results.coefficient_table(predictor),
    )
    columns, classes = predictor.design.column_names, question.class_names
    if getattr(fit, "ridge", 0):
        penalty = [
            say(
                f"Ridge penalty {short(statistics['ridge'])}. It biases the "
                "estimates, so errors and p-values are withheld."
            )
        ]
    else:
        penalty = []
    match fit:
        case LeastSquaresFit():
            return [
                *fits.coefficients(table, "t"),
                fits.least_squares(statistics),
                *penalty,
            ]
        case QuantileFit():
            return [*fits.coefficients(table, "t"), fits.quantile(statistics)]
        case LogisticFit():
            blocks = fits.coefficients(table, "z", f' against "{classes[0]}"')
            return [
                _log_odds(question, fit.firth),
                *blocks,
                fits.logistic(statistics),
                *penalty,
            ]
        case IndicatorFit():
            return [*fits.coefficients(table, "t"), fits.indicator(statistics)]
        case LDAFit() | QDAFit():
            values = np.column_stack([fit.prior, fit.means])
            blocks = [
                fits.by_class("Class means", ["(prior)", *columns], classes, values)
            ]
            if isinstance(fit, LDAFit):
                blocks.append(
                    fits.coordinates(
                        columns, fit.scaling[:, 1:], fit.proportion_of_trace
                    )
                )
            if np.any(fit.shrinkage):
                blocks.append(fits.shrinkage(np.atleast_1d(fit.shrinkage).tolist()))
            return blocks
        case NaiveBayesFit():
            levels = list(zip(columns, predictor.design.column_levels, strict=True))
            numeric = [name for name, own in levels if not own]
            rows = [
                f"{name} {part}" for name in numeric for part in ("mean", "deviation")
            ]
            rows += [
                f"share of {name}[{level}]" for name, own in levels for level in own
            ]
            moments = np.stack([fit.means, fit.deviations], axis=2).reshape(
                len(classes), -1
            )
            values = np.column_stack([fit.prior, moments, fit.shares])
            return [
                fits.by_class("Within each class", ["(prior)", *rows], classes, values)
            ]
        case NeighboursFit():
            centre = (
                [say("The prediction is the neighbours' median.")] if fit.median else []
            )
            return [*fits.neighbours(statistics, fit.tried), *centre]
    return []


def regions(predictor: Predictor) -> list[rule.Region]:
    """The rule as ranges of the positive class's probability, if it is that simple."""
    question = predictor.question
    if len(question.classes) != 2 or not question.loss or question.positive is None:
        return []
    if predictor.threshold is not None:
        if (edge := predictor.threshold) < 0:
            return [rule.Region(0, 1, question.positive)]
        return [
            rule.Region(0, edge, 1 - question.positive),
            rule.Region(edge, 1, question.positive),
        ]
    if question.loss.columns:
        return []
    return rule.regions(question.loss.at({}, 1)[:, :, 0], question.positive)


def decision_rule(predictor: Predictor) -> list[Block]:
    question, loss = predictor.question, predictor.question.loss
    if loss is None:
        return []
    blocks: list[Block] = [Heading("Decision rule")]
    if not (ranges := regions(predictor)):
        best = (
            "action of least expected loss"
            if loss.given
            else "likeliest class"
            if predictor.gives_probabilities
            else "class of largest fitted value"
        )
        blocks.append(
            say(
                f"Decide on the {best}"
                + (", at each row's own costs." if loss.columns else ".")
            )
        )
    else:
        why = "that the costs imply" if loss.given else "for equal costs"
        if demand := question.demand:
            why = (
                "that was given"
                if demand.kind == "threshold"
                else (
                    f"that reaches a {demand.kind} of {percent(demand.value)} in "
                    "training"
                )
            )
        kind = "P" if predictor.gives_probabilities else "fitted"
        score = f"{kind}({question.positive_name})"
        blocks.append(shown.threshold_rule(ranges, question.action_names, score, why))
    if loss.given:
        cells = [
            [c.source if isinstance(c, Node) else short(c, 6) for c in row]
            for row in loss.cells
        ]
        blocks.append(
            shown.matrix(question.class_names, question.action_names, cells, "Costs")
        )
    return blocks


def closing(notes: list[str]) -> list[Block]:
    return [Heading("Notes"), Paragraph(notes, bullets=True)] if notes else []


def _log_odds(question: Question, firth: bool) -> Block:
    of = f'"{question.positive_name}"' if len(question.classes) == 2 else "each class"
    kind = "Firth's estimates" if firth else "Coefficients"
    shifted = (
        " in the sample. Predictions are then shifted to the prior"
        if question.prior is not None
        else ""
    )
    return say(f"{kind}, as log odds of {of}{shifted}:")
