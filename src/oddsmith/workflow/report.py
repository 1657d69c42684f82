"""The report: which results it shows, in which order, and what each plot means."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.axes import Axes

import oddsmith

from ..compute import threads
from ..compute.cluster import Disconnected
from ..errors import InputError, counted
from ..present import page
from ..present.document import Block, Heading, Paragraph, say
from ..present.page import Page, Picture, Section
from ..present.style import shortened
from ..tables.expressions import categorical_columns
from ..tables.writing import replacing
from . import evidence, origin, plane, plot, summary, terms, wording
from .comparison import Comparison
from .evaluation import Evaluation
from .evidence import Evidence
from .explanation import Explanation
from .model import Model
from .recommendation import lead, method_in_words

_MOST_EXPLAINED_CELLS = 2_000_000  # explaining refits the model for every term
_SAMPLE = f"at most {plot.POINTS} rows"


def check_name(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm", ""):
        raise InputError(
            f"A report is an HTML page, so {path} is the wrong name for it. End the "
            "name in .html. For a PDF, print the page from a browser."
        )


@threads.threads()
def write(
    result: Model | Comparison,
    path: str | os.PathLike[str],
    title: str | None,
    command: str | None,
) -> None:
    check_name(path)
    model = result.best if isinstance(result, Comparison) else result
    compared = result if isinstance(result, Comparison) else model._comparison
    with replacing(path) as partial:
        found = (
            evidence.of_comparison(compared) if compared else evidence.of_model(model)
        )
        source = f" from {model._origin.data}" if model._origin.data else ""
        target = model._question.target
        name = next(iter(categorical_columns(target)), target.source)
        content = Page(
            title or f'Predicting "{name}"',
            f"{counted(model._record.rows, 'row')}{source} · "
            f"{shortened(model.formula, 160)}",
            lead(model, found),
            _sections(model, found, compared),
            command or origin.with_report(model._origin, path),
            oddsmith.__version__,
        )
        # A file's name may hold bytes that are no text.
        partial.write_bytes(page.render(content).encode(errors="replace"))


def _sections(
    model: Model, found: Evidence, compared: Comparison | None
) -> list[Section]:
    predictor, question = model._predictor, model._question
    judged = found.comparison or (model if model._kept_study else None)
    rule = summary.decision_rule(predictor)[1:]
    if found.assessment:
        heading, *counts = found.assessment.blocks(question)
        reading = "Each row is what was true, and each column what the rule decided."
        rule += [heading, say(reading), *counts]
    effects = terms.coefficients(predictor, model._kept_study)
    bars = " Bars are 95% intervals, in grey where they cross it."
    notes = model.notes
    if model._kept_study is None:
        notes.append(
            "This model was loaded from a file, without its training rows. The plots "
            "that need them are left out."
        )
    details = [
        *summary.head(model.method, predictor, model._record.rows),
        *summary.body(predictor),
    ]
    return [
        *([_comparison(compared)] if compared else []),
        Section("The decision rule", rule, _threshold(judged)),
        Section("How well it predicts", (), _performance(model, judged)),
        Section(
            "What drives the prediction",
            wording.in_words(predictor, effects, _explanations(model)),
            _picture(
                "Effects",
                "The dashed line is no effect."
                + bars * any(c.clear is not None for c in effects),
                lambda ax: plot.coefficients(model, ax, most=wording.MOST_SENTENCES),
            ),
        ),
        Section("Notes", [Paragraph(notes, bullets=True)] if notes else []),
        Section("Technical details", [*_measures(found), *details]),
    ]


def _comparison(compared: Comparison) -> Section:
    names = [
        f'"{name}" is {method_in_words(name)}'
        for name in ("lda", "qda", "knn")
        if name in compared.ranking.losses
    ]
    reading = say(
        "Lower is better. A method is clearly behind only if its interval for "
        '"Above best" lies wholly above zero. '
        + "; ".join([*names, '"constant" ignores the predictors.'])
    )
    heading, table, *remarks, verdict = compared.ranking_blocks()
    return Section(
        "How the methods compare",
        [heading, table, verdict, reading, *remarks],
        _picture(
            "Loss by method",
            "Bars are 95% intervals, and the dashed line is the constant's loss.",
            lambda ax: plot.losses(compared, ax),
        ),
    )


def _threshold(judged: plot.Fitted | None) -> list[Picture]:
    if judged is None:
        return []
    return _picture(
        "Choosing the threshold",
        "What each other threshold would have cost. Where the curve is flat, the exact "
        "choice matters little.",
        lambda ax: plot.cost(judged, ax),
    )


def _performance(model: Model, judged: plot.Fitted | None) -> list[Picture]:
    neighbours = _picture(
        "How many neighbours",
        "The loss of the nearest-neighbour method, by how many similar rows it "
        "consults. Too few follow noise, and too many blur the pattern.",
        lambda ax: plot.neighbours(judged or model, ax),
    )
    if judged is None:
        return neighbours
    name = model._question.positive_name
    cases = "each class's rows" if name is None else f'the "{name}" rows'
    found = _picture(
        "Finding the cases (ROC)",
        f"How many of {cases} can be found for a given share of false alarms. The top "
        "left corner is perfect, and the diagonal is guessing.",
        lambda ax: plot.roc(judged, ax),
    )
    found += _picture(
        "Trusting an alarm",
        f"As more of {cases} must be found, fewer of the alarms are right. Higher is "
        "better.",
        lambda ax: plot.precision_recall(judged, ax),
    )
    found += _picture(
        "Trusting the probabilities",
        "On the diagonal, what was given a 20% chance happened 20% of the time. Bars "
        "are 95% intervals.",
        lambda ax: plot.calibration(judged, ax),
    )
    found += _picture(
        "Errors",
        f"Each dot is one of {_SAMPLE}. A level band is good; a curve or a funnel "
        "means that the model misses something.",
        lambda ax: plot.residuals(judged, ax),
    )
    # With more, a slice through two of them would disagree with the dots on it.
    if len(plane.numeric_predictors(model._predictor)) == 2:
        found += _picture(
            "Where each decision falls",
            "Shading is the decision, with any other column at its typical value. Dots "
            f"are {_SAMPLE}, drawn evenly from the classes.",
            lambda ax: plot.regions(model, ax),
        )
    found += _picture(
        "How far apart the classes lie",
        "The view of the training rows that separates the classes best. Where they "
        "overlap, mistakes are likely.",
        lambda ax: plot.coordinates(model, ax),
    )
    return found + neighbours


def _picture(title: str, caption: str, draw: Callable[[Axes], Axes]) -> list[Picture]:
    """Empty where the plot does not apply, which each plot knows best itself."""
    try:
        return [page.picture(title, caption, draw)]
    except Disconnected:
        raise
    except InputError:
        return []


def _measures(found: Evidence) -> list[Block]:
    if found.comparison is None:
        return []
    own: Evaluation = found.comparison.evaluations[found.comparison.ranking.recommended]
    shown = [summary.opening(own.question, own._tested.count)]
    shown += [own.confusion.grid()] if own.question.classes else []
    rest = [b for b in own.blocks() if b not in shown and not isinstance(b, Heading)]
    return [Heading(f"Measures, {own.basis}"), *rest]


def _explanations(model: Model) -> Sequence[Explanation]:
    cells = model._record.rows * len(model._predictor.design.terms)
    if cells > _MOST_EXPLAINED_CELLS:
        return model._record.explanations
    return model._complete.explanations
