"""`explain`: a term's effect alone beside its effect among the others, and why.

The gap between the two is shared out as in Gelbach (2016): each other column
accounts for its own coefficient times its slope on the term. That is exact for
least squares, and for log odds a guide to which term matters most.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compute.jit import Floats
from ..errors import InputError, suggestion
from ..methods.linear import Linear
from ..methods.moments import rough_centre, summarise
from ..present.document import Block, Grid, Printable, say
from ..present.numbers import number
from . import results
from .frames import Frame, as_frame, plain, records
from .inference import Study
from .predictor import Predictor


@dataclass(frozen=True, slots=True)
class Effect:
    """One coefficient of a term."""

    name: str
    on: str  # what it is an effect on
    crude: float
    crude_std_error: float
    adjusted: float
    adjusted_std_error: float


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Explanation(Printable):
    """A term's crude and adjusted effects. The headline is the one that moves most."""

    term: str
    effects: tuple[Effect, ...]
    headline: int
    moved_by: str | None  # the other term that accounts for most of the change
    interacts: bool

    @property
    def crude(self) -> float:
        return self.effects[self.headline].crude

    @property
    def adjusted(self) -> float:
        return self.effects[self.headline].adjusted

    @property
    def changes_sign(self) -> bool:
        return self.crude * self.adjusted < 0

    @property
    def table(self) -> Frame:
        return as_frame(self._columns(), False)

    @property
    def sentence(self) -> str:
        effect = self.effects[self.headline]
        alone, among = (
            ("+" if value > 0 else "") + number(value, 3)
            for value in (self.crude, self.adjusted)
        )
        ratio = abs(self.adjusted / self.crude) if self.crude else np.inf
        verb = (
            "changes sign"
            if self.changes_sign
            else "shrinks"
            if ratio < 0.9
            else "grows"
            if ratio > 1.1
            else "barely changes"
        )
        parts = [
            f'The effect of "{effect.name}" on {effect.on} {verb}: it is {alone} '
            f"alone, and {among} with the other terms held equal."
        ]
        if self.moved_by:
            parts.append(
                f'The main reason is "{self.moved_by}", which goes with "{self.term}" '
                "and has an effect of its own."
                if verb != "barely changes"
                else f'"{self.moved_by}" moves it most.'
            )
        elif verb != "barely changes":
            parts.append("No one term goes with it enough to be the reason.")
            if verb == "grows" and effect.on.startswith("the log odds"):
                parts.append(
                    "Log odds grow as a model explains more, even without confounding."
                )
        if abs(self.adjusted) < 2 * effect.adjusted_std_error:
            parts.append("The adjusted effect is within two standard errors of zero.")
        if self.interacts:
            parts.append(
                "It is also in an interaction, so the adjusted effect holds only "
                "where the other factors are zero or at their baseline."
            )
        return " ".join(parts)

    def blocks(self) -> list[Block]:
        several = len({effect.on for effect in self.effects}) > 1
        rows = [
            [
                f"{e.name}, {e.on}" if several else e.name,
                *map(
                    number,
                    (e.crude, e.crude_std_error, e.adjusted, e.adjusted_std_error),
                ),
            ]
            for e in self.effects
        ]
        return [
            Grid(["", "Alone", "Std. error", "Adjusted", "Std. error"], rows),
            say(self.sentence),
        ]

    def to_dict(self) -> dict[str, Any]:
        names = ("term", "crude", "adjusted", "changes_sign", "moved_by", "sentence")
        return dict(
            plain(
                {
                    **{name: getattr(self, name) for name in names},
                    "effects": records(self._columns()),
                }
            )
        )

    def _columns(self) -> dict[str, Any]:
        return {
            name: np.array([getattr(e, name) for e in self.effects])
            for name in Effect.__slots__
        }


def find_term(predictor: Predictor, name: str) -> int:
    """The term called `name`, or else the only one of that column or coefficient."""
    design = predictor.design
    if results.linear_part(predictor) is None:
        raise InputError(
            "This method has no coefficients to explain. Fit least-squares, logistic "
            "or lda."
        )
    if not design.intercept:
        raise InputError(
            "Without an intercept, a term alone has no effect to compare. Fit the "
            "formula with one."
        )
    name = str(name)
    single = [t for t, term in enumerate(design.terms) if len(term.factors) == 1]
    names, columns = design.term_names, design.column_names
    found = [t for t in single if names[t] == name] or [
        t
        for t in single
        if name
        in (
            *design.factors[design.terms[t].factors[0]].node.columns,
            *columns[design.spans[t]],
        )
    ]
    if len(found) == 1:
        return found[0]
    if name in names:
        raise InputError(
            f'"{name}" is an interaction, which has no effect on its own. Explain one '
            "of its factors."
        )
    raise InputError(
        f'There is no single term "{name}". '
        f"{suggestion(name, [names[t] for t in found or single])}"
    )


def explain(study: Study, terms: list[int]) -> list[Explanation]:
    """For each term that has an estimate, with the others and alone."""
    predictor = study.predictor
    adjusted = results.linear_part(predictor)
    if adjusted is None or not terms or not predictor.design.intercept:
        return []
    gram = summarise(study.source, rough_centre(study.source)).products.grams()[0]
    scatter = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:]) / gram[0, 0]
    found = []
    for t in terms:
        design = predictor.design.only([t])
        try:
            crude = results.linear_part(
                replace(predictor, design=design, fit=study.refit(design))
            )
        except InputError:
            continue
        if crude and (explanation := _compare(predictor, t, crude, adjusted, scatter)):
            found.append(explanation)
    return found


def _compare(
    predictor: Predictor, t: int, crude: Linear, adjusted: Linear, scatter: Floats
) -> Explanation | None:
    design = predictor.design
    span = design.spans[t]
    alone, alone_error = crude.estimate[:, 1:], crude.std_error[:, 1:]
    among, among_error = (
        adjusted.estimate[:, 1:][:, span],
        adjusted.std_error[:, 1:][:, span],
    )
    spread = np.sqrt(np.abs(scatter.diagonal()[span]))
    if np.isnan(gap := np.abs(alone - among) * spread).all():
        return None
    score, column = np.unravel_index(np.nanargmax(gap), gap.shape)
    slopes = (np.linalg.pinv(scatter[span, span], hermitian=True) @ scatter[span])[
        column
    ]
    change = alone[score, column] - among[score, column]
    shares = np.array(
        [
            slopes[s] @ adjusted.beta[score, 1:][s] * np.sign(change)
            for s in design.spans
        ]
    )
    shares[t] = 0
    names, scales = design.column_names[span], _scales(predictor, len(alone))
    effects = tuple(
        Effect(
            names[j],
            scales[k],
            *(float(v[k, j]) for v in (alone, alone_error, among, among_error)),
        )
        for k, j in np.ndindex(alone.shape)
    )
    # Only log odds can move without any other column accounting for it.
    least = 0.2 * abs(change) if predictor.question.classes else 0
    mover = design.term_names[shares.argmax()] if shares.max() > least else None
    interacts = any(
        set(design.terms[t].factors) < set(term.factors) for term in design.terms
    )
    return Explanation(
        design.term_names[t],
        effects,
        int(score * len(names) + column),
        mover,
        interacts,
    )


def _scales(predictor: Predictor, count: int) -> list[str]:
    question = predictor.question
    if not question.classes:
        return [f'"{question.target.source}"']
    kind = "log odds" if predictor.gives_probabilities else "fitted value"
    if count == 1:
        return [f'the {kind} of "{question.positive_name}"']
    versus = f' against "{question.class_names[0]}"' * predictor.gives_probabilities
    return [f'the {kind} of "{name}"{versus}' for name in question.class_names[-count:]]
