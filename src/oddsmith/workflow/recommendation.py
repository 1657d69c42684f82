"""The opening of a report: what to do, and what it saves."""

import math

import numpy as np

from ..decisions.intervals import Estimate
from ..decisions.labels import text
from ..decisions.prior import reweighted
from ..present.document import Paragraph
from ..present.numbers import interval, percent, short
from ..present.page import Lead, Tile
from . import summary
from .catalogue import METHODS
from .comparison import loss_title
from .confusion import Confusion
from .evidence import Evidence
from .model import Model
from .question import Question
from .ranking import CONSTANT, Ranking

_MOST_ACTIONS = 6  # to list in a sentence
_BATCH = 1_000  # a cost for so many rows is easier to picture than a fraction for one


def lead(model: Model, evidence: Evidence) -> Lead:
    question, ranking = model._question, evidence.ranking
    method, rule = method_in_words(model.method), _rule_in_words(model)
    if ranking is None:
        unknown = (
            "Whether it beats a constant guess has not been tested here, so this "
            "report does not say whether to use it. The report of a comparison does."
        )
        headline = (
            f"A {'decision rule' if question.classes else 'forecast'} by {method}"
        )
        lines = [*rule, _outcome(question, evidence), unknown]
        return Lead(headline, lines, (), evidence.basis)
    if (
        ranking.recommended != model.method
    ):  # the user's label tells two of a kind apart
        method += f' ("{ranking.recommended}")'
    own, base = (ranking.losses[n].value for n in (ranking.recommended, CONSTANT))
    tiles = _tiles(question, ranking, evidence.constant, method)
    if ranking.beats_constant and own < base:
        measure = loss_title(question).lower()
        cut = f" by {short(100 * (1 - own / base), 3)}%" if own >= 0 else ""
        if question.demand:  # its constant is not the cheapest one
            cut += f" against {evidence.constant}"
        headline = f"Use {method}: it cuts the {measure}{cut}"
        simplest = "Other methods did about as well, and this is the simplest of them."
        facts = [_outcome(question, evidence), simplest * (len(ranking.level_with) > 1)]
        facts += ["A negative cost is a gain."] if own < 0 else []
        lines = [*rule, " ".join(filter(None, facts))]
        return Lead(headline, lines, tiles, evidence.basis, favourable=True)
    if question.demand:
        headline = f"At the threshold asked for, {method} saves nothing"
        why = (
            "That threshold was not set by the costs, and by them the rule is not "
            f"clearly better than {evidence.constant}."
        )
        return Lead(
            headline,
            [*rule, _outcome(question, evidence), why],
            tiles[:2],
            evidence.basis,
        )
    alone = len(ranking.losses) == 2
    advice = (
        ("Any gain from the model" if alone else "Any gain from these methods")
        + " could be chance, so do not act on it. "
        + ("Another method, other" if alone else "Other")
        + " predictors or more rows may help. The rest of this report describes "
        f"{method} for the record."
    )
    headline = f"Nothing here clearly beats {evidence.constant}"
    return Lead(headline, [advice], tiles[:2], evidence.basis)


def method_in_words(name: str) -> str:
    if name not in METHODS:
        return name
    title = METHODS[name].title
    return title[0].lower() + title[1:]


def _rule_in_words(model: Model) -> list[str]:
    question, predictor = model._question, model._predictor
    target = question.target.source
    if not question.classes:
        share = getattr(predictor.fit, "quantile", 0.5)
        if share != 0.5:
            return [
                f'It predicts the value that "{target}" stays below in '
                f"{percent(share)} of rows."
            ]
        return []
    blocks = summary.decision_rule(predictor)
    lines = list(next(b for b in blocks if isinstance(b, Paragraph)).lines)
    if len(summary.regions(predictor)) > 1 and predictor.gives_probabilities:
        name = question.positive_name
        lines.append(
            f'P({name}) is the model\'s estimate of the chance that "{target}" is '
            f'"{name}".'
        )
    return [" ".join(lines)]


def _outcome(question: Question, evidence: Evidence) -> str:
    """What using the model is like, without the names of metrics."""
    if evidence.comparison and not question.classes:
        own = evidence.comparison.evaluations[evidence.comparison.ranking.recommended]
        return (
            f'Its predictions of "{question.target.source}" are off by '
            f"{short(own['mae'], 3)} on average."
        )
    if evidence.assessment is None:
        return ""
    if question.actions != question.classes:
        return _workload(evidence.assessment.confusion)
    confusion, name = evidence.assessment.confusion, question.positive_name
    if name is None or math.isnan(confusion.precision):
        return f"It is wrong in {percent(confusion.error_rate)} of rows."
    return (
        f'It finds {percent(confusion.sensitivity)} of the "{name}" rows, and is right '
        f'{percent(confusion.precision)} of the times that it says "{name}".'
    )


def _workload(confusion: Confusion) -> str:
    """How often each action is taken, in the population if there is a prior."""
    if len(confusion.actions) > _MOST_ACTIONS:
        return ""
    truth, action = np.nonzero(confusion.counts)
    weight = reweighted(truth, confusion.counts[truth, action], confusion.prior)
    shares = np.bincount(action, weight, len(confusion.actions)) / weight.sum()
    parts = (
        f'"{text(name)}" {percent(share)}'
        for name, share in zip(confusion.actions, shares, strict=True)
    )
    return f"Its decisions divide as {', '.join(parts)}."


def _tiles(
    question: Question, ranking: Ranking, constant: str, method: str
) -> list[Tile]:
    """The constant's loss, the model's, and the saving."""
    scale, measure, saved = 1, loss_title(question).lower(), "less error"
    if question.loss:
        scale, saved = _BATCH, f"saved per {_BATCH:,} rows"
        measure = f"{'cost' if question.loss.given else 'errors'} per {_BATCH:,} rows"
    base, own = (
        scale * ranking.losses[name].value for name in (CONSTANT, ranking.recommended)
    )
    gap = Estimate(*(scale * end for end in ranking.savings[ranking.recommended]))
    if bounds := interval(gap, 3):
        saved += f" (95% interval {bounds})"
    return [
        Tile(short(base), f"{measure}, {constant}"),
        Tile(short(own), f"{measure}, with {method}"),
        Tile(short(base - own, 3), saved),
    ]
