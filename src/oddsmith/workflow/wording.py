"""The coefficients in sentences, for a reader who does not know log odds."""

import itertools
import math
from collections.abc import Sequence

from ..decisions.intervals import Estimate
from ..errors import counted, listed
from ..methods.logistic import LogisticFit
from ..present.document import Block, Paragraph, say
from ..present.numbers import interval, number, short
from ..tables.design import Design
from .explanation import Explanation
from .predictor import Predictor
from .terms import Coefficient, strongest

MOST_SENTENCES = 12


def in_words(
    predictor: Predictor,
    found: list[Coefficient],
    explanations: Sequence[Explanation] = (),
) -> list[Block]:
    if not found:
        return []
    single = [c for c in found if c.stands_alone]
    shown = strongest(single, MOST_SENTENCES)
    lines = [_sentence(predictor, c) for c in shown]
    if len(single) > len(shown):
        lines.append(
            "The technical details have "
            f"{counted(len(single) - len(shown), 'more coefficient')}."
        )
    others = sorted((c for c in found if not c.stands_alone), key=_term)
    together = (
        _joint(predictor, [*own]) for _, own in itertools.groupby(others, _term)
    )
    lines += list(dict.fromkeys(together))[:MOST_SENTENCES]
    # Without an intercept, a term that is fitted alone has to stand in for one.
    if predictor.design.intercept and len(predictor.question.classes) <= 2:
        # Part of a curve has no direction of its own to reverse.
        names = {predictor.design.term_names[c.term] for c in single}
        own = (e for e in explanations if e.term in names)
        lines += filter(None, (_reversal(predictor.design, e) for e in own))
    return [say(_caveats(predictor, found)), Paragraph(lines, bullets=True)]


def _term(c: Coefficient) -> int:
    return c.term


def _caveats(predictor: Predictor, found: list[Coefficient]) -> str:
    fit = predictor.fit
    parts = [
        "Each line compares rows that are alike in the other predictors. It describes "
        "this data, and does not show that one thing causes another."
    ]
    if predictor.gives_probabilities:
        parts.append("Odds are a chance over its opposite: 20% is odds of 1 to 4.")
    if getattr(fit, "ridge", 0):
        parts.append(
            "A ridge penalty has pulled these figures towards no effect, so they have "
            "no intervals, and it cannot be said which are more than chance."
        )
    elif all(c.clear is None for c in found):
        parts.append(
            "This fit gives no intervals, so it cannot be said which figures are more "
            "than chance."
        )
    if any(c.clear is False for c in found):
        parts.append(
            '"No clear effect" means that chance could explain it, and not that there '
            "is none."
        )
    if isinstance(fit, LogisticFit) and fit.firth:
        parts.append(
            "These are Firth's estimates, which stay finite where a predictor splits "
            "the classes perfectly. Trust the direction of a very large one, and not "
            "its size."
        )
        if fit.separation and any(c.clear is not None for c in found):
            parts.append("The intervals here come from the profile likelihood.")
    return " ".join(parts)


def _sentence(predictor: Predictor, c: Coefficient) -> str:
    design = predictor.design
    name = design.factors[design.terms[c.term].factors[0]].node.source
    if c.shape == "contrast":
        change = f'"{name}" being "{c.levels[0]}" rather than "{c.levels[1]}"'
    else:
        amount = counted(c.unit, c.unit_name) if c.unit_name else short(c.unit, 1)
        change = f'Each extra {"unit" if amount == "1" else amount} of "{name}"'
    value, odds = c.effect.value, predictor.gives_probabilities
    if math.isnan(value):
        return (
            f'"{c.name}" repeats what other columns say, so it has no effect of its '
            "own to estimate."
        )
    outcome, bounds = _outcome(predictor, c), interval(c.effect, 3)
    figures = [f"odds ratio {number(value, 3)}"] if odds else []
    if c.clear is False:
        finding = f"has no clear effect on the {outcome}"
        figures = figures or [f"estimate {number(value, 3)}"]
    elif not odds:
        way = "rise" if value > 0 else "fall"
        if value < 0:
            bounds = interval(Estimate(-value, -c.effect.high, -c.effect.low), 3)
        finding = f"goes with a {way} of {short(abs(value), 3)} in the {outcome}"
    elif value >= 2 or value < 0.01:
        finding = f"goes with {short(value, 2)} times the {outcome}"
    else:
        way = "higher" if value > 1 else "lower"
        finding = f"goes with {short(100 * abs(value - 1), 2)}% {way} {outcome}"
    figures += [f"95% interval {bounds}"] if bounds else []
    sentence = f"{change} {finding}" + (f" ({', '.join(figures)})." if figures else ".")
    own = set(design.terms[c.term].factors)
    partners = dict.fromkeys(
        design.factors[f]
        for term in design.terms
        if own < set(term.factors)
        for f in term.factors
        if f not in own
    )
    if partners:
        places = (
            f'"{f.node.source}" is ' + (f'"{f.levels[0]}"' if f.levels else "0")
            for f in partners
        )
        sentence += f" That holds only where {' and '.join(places)}."
    return sentence


def _outcome(predictor: Predictor, c: Coefficient) -> str:
    question = predictor.question
    if not question.classes:
        share = getattr(predictor.fit, "quantile", None)
        centre = {None: "average", 0.5: "median"}.get(share)
        centre = centre or f"{short(100 * (share or 0))}% quantile of"
        return f'{centre} "{question.target.source}"'
    own = question.positive_name if c.of_class is None else c.of_class
    if not predictor.gives_probabilities:
        return f'fitted share of "{own}"'
    versus = "" if c.of_class is None else f' against "{question.class_names[0]}"'
    return f'odds of "{own}"{versus}'


def _joint(predictor: Predictor, own: list[Coefficient]) -> str:
    """A term whose coefficients mean nothing one by one."""
    design = predictor.design
    nodes = [design.factors[f].node for f in design.terms[own[0].term].factors]
    if own[0].shape == "curve":
        return (
            f"{listed(nodes[0].columns)} enters through several coefficients, so its "
            "effect changes along its range and no one figure describes it."
        )
    if own[0].shape == "level":
        return (
            f'Each value of "{nodes[0].source}" has a starting level of its own, given '
            "in the technical details."
        )
    claim = (
        f'the effect of "{nodes[0].source}" depends on '
        f"{listed(node.source for node in nodes[1:])}"
    )
    tested = [c.p_value for c in own if not math.isnan(c.p_value)]
    if not tested:
        return f"In this model {claim}."
    # Bonferroni's bound: among many coefficients, one would look clear by chance.
    if min(tested) * len(tested) < 0.05:
        return f"There is clear evidence that {claim}."
    return f"The model allows that {claim}, but that cannot be told from chance."


def _reversal(design: Design, explanation: Explanation) -> str:
    effect = explanation.effects[explanation.headline]
    if not (
        explanation.changes_sign
        and explanation.moved_by
        and not explanation.interacts
        and abs(effect.crude) > 2 * effect.crude_std_error
        and abs(effect.adjusted) > 2 * effect.adjusted_std_error
    ):
        return ""
    own, other = (
        dict.fromkeys(
            column
            for f in design.terms[design.term_names.index(name)].factors
            for column in design.factors[f].node.columns
        )
        for name in (explanation.term, explanation.moved_by)
    )
    if own.keys() & other.keys():
        return ""
    return (
        f'Taken alone, "{explanation.term}" points the other way. That is mainly '
        f"because it goes with {listed(other)}."
    )
