"""`od.plot`: each function draws on `ax`, or on a new figure, and returns the axes.

A comparison is drawn from its predictions for unseen rows, and so is the model
that it recommends. A model from `od.fit` is drawn from its training rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..compute import threads
from ..compute.jit import Floats, Ints
from ..decisions.labels import text
from ..errors import InputError
from ..methods import options
from ..methods.discriminant import LDAFit
from ..methods.neighbours import NeighboursFit
from ..present import plots
from ..present.numbers import percent
from . import plane, summary, terms
from .comparison import Comparison, loss_title
from .evaluation import Evaluation
from .model import Model
from .ranking import CONSTANT
from .roc import Roc

__all__ = [
    "calibration",
    "coefficients",
    "coordinates",
    "cost",
    "losses",
    "neighbours",
    "precision_recall",
    "regions",
    "residuals",
    "roc",
]

Judged = Model | Comparison | Evaluation
Fitted = Model | Comparison

POINTS = 500  # the rows in a scatter plot, unless asked otherwise
_MOST_CURVES = 12


def roc(result: Judged | Roc, ax: Axes | None = None, *, positive: Any = None) -> Axes:
    """A curve for each method of a comparison, or for each class against the rest."""
    lines = {}
    for name, found in _rocs(result, positive).items():
        rates = _arrays(found.curve, "false_positive_rate", "true_positive_rate")
        lines[f"{name} (AUC {found.auc:.3f})"] = (rates[0], rates[1])
    rule = None
    if not isinstance(result, Roc):
        evaluation = _evaluation(result)
        question = evaluation.question
        if len(question.classes) == 2 and question.actions == question.classes:
            own = evaluation.confusion.estimates(positive)
            rule = (own["false_positive_rate"].value, own["sensitivity"].value)
    return plots.roc(ax, lines, rule)


def precision_recall(
    result: Judged | Roc, ax: Axes | None = None, *, positive: Any = None
) -> Axes:
    """The same curves as `roc`. Precision follows the prior, if there is one."""
    lines = {}
    for name, found in _rocs(result, positive).items():
        recall, precision = _arrays(found.precision_recall, "recall", "precision")
        lines[f"{name} (average {found.average_precision:.3f})"] = (recall, precision)
    return plots.precision_recall(ax, lines)


def calibration(
    result: Judged, ax: Axes | None = None, *, positive: Any = None, bins: int = 10
) -> Axes:
    """How often a class came true, against the probability that it was given."""
    evaluation = _evaluation(result)
    if evaluation.question.classes and not evaluation._probable:
        raise InputError(
            "This method gives no probabilities to calibrate. Use logistic or lda."
        )
    table = evaluation.calibration(positive, bins=options.whole("bins", bins))
    x, y, low, high = _arrays(table, "predicted", "observed", "conf_low", "conf_high")
    name = evaluation.question.positive_name if positive is None else text(positive)
    return plots.calibration(ax, x, y, (low, high), str(name))


def cost(result: Judged, ax: Axes | None = None) -> Axes:
    """For two classes: the mean loss at each threshold, beside the rule's own."""
    evaluation = _evaluation(result)
    question = evaluation.question
    threshold, loss = _arrays(evaluation.thresholds(), "threshold", "loss")
    score = "chance" if evaluation._probable else "fitted value"
    return plots.cost_by_threshold(
        ax,
        threshold,
        loss,
        (
            f'Threshold on the {score} of "{question.positive_name}"',
            loss_title(question),
        ),
        chosen=None if isinstance(result, Evaluation) else _model(result).threshold,
        constant=evaluation["constant_loss"],
    )


def neighbours(result: Fitted, ax: Axes | None = None) -> Axes:
    """The leave-one-out loss at each k that nearest neighbours tried."""
    model = _model(result)
    fit, question = model._predictor.fit, model._question
    if isinstance(fit, NeighboursFit):
        tried, chosen = fit.tried, fit.k
    else:
        tried = result.loss_by_k if isinstance(result, Comparison) else np.empty(0)
        chosen = None
    if not len(tried):
        raise InputError('No k was chosen here. Use the method "knn", and give no k.')
    name = "Brier score" if question.demand else loss_title(question)
    return plots.loss_by_k(ax, tried[:, 0], tried[:, 1], name, chosen)


def losses(result: Comparison, ax: Axes | None = None) -> Axes:
    """Each method's expected loss and its 95% interval. The recommended one is blue."""
    ranking = _require(result, Comparison).ranking
    return plots.intervals(
        ax,
        list(ranking.losses),
        list(ranking.losses.values()),
        loss_title(result.best._question),
        strong=[name == ranking.recommended for name in ranking.losses],
        reference=ranking.losses[CONSTANT].value,
    )


def coefficients(result: Fitted, ax: Axes | None = None, *, most: int = 15) -> Axes:
    """Effects per a round unit, with 95% intervals; for classes, as odds ratios.

    Grey marks what cannot be told from no effect. Of more than `most` coefficients,
    those with the most evidence are drawn. The parts of a curve or an interaction
    mean little one by one, and are drawn only if there is nothing else.
    """
    model = _model(result)
    predictor = model._predictor
    found = terms.coefficients(predictor, model._kept_study)
    found = [c for c in found if not np.isnan(c.effect.value)]
    found = [c for c in found if c.stands_alone] or found
    if not (found := terms.strongest(found, options.whole("most", most))):
        raise InputError(
            "This model has no coefficients to draw. Fit a linear method, such as "
            "logistic or least-squares, with a predictor."
        )
    odds, question = predictor.gives_probabilities, predictor.question
    outcome = "fitted share" if question.classes else question.target.source
    return (plots.ratios if odds else plots.intervals)(
        ax,
        [c.label for c in found],
        [c.effect for c in found],
        "Odds ratio" if odds else f"Change in {outcome}",
        strong=[c.clear is not False for c in found],
        reference=1 if odds else 0,
    )


def residuals(result: Judged, ax: Axes | None = None, *, points: int = POINTS) -> Axes:
    """For a numeric target: the error against the prediction, for a sample of rows."""
    evaluation = _evaluation(result)
    if evaluation.question.classes:
        raise InputError(
            "Residuals are for a numeric target. For classes, use od.plot.calibration."
        )
    rows = _sample(np.zeros(len(truth := evaluation.truth), int), points)
    fitted, target = evaluation.predicted[rows], evaluation.question.target.source
    return plots.residuals(ax, fitted, truth[rows] - fitted, target)


@threads.threads()
def regions(
    result: Fitted,
    ax: Axes | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    points: int = POINTS,
) -> Axes:
    """The decision over two numeric predictors, by default the first two.

    Other columns are held at their median or commonest value. The points are a
    sample of each class's training rows.
    """
    model = _model(result)
    predictor, question = model._predictor, model._question
    if not question.classes:
        raise InputError(
            "Decision regions are for classes. For numbers, use od.plot.residuals."
        )
    names, cases = plane.choose(predictor, x, y), model._study.training.cases
    shown = cases.take(_sample(cases.y, points))
    ax = plots.regions(
        ax,
        *plane.decisions(predictor, cases, shown, *names),
        [f"decide {action}" for action in question.action_names],
    )
    across, up = (np.asarray(shown.columns[name]) for name in names)
    truly = [f"truly {name}" for name in question.class_names]
    return plots.classes(ax, across, up, shown.y, truly, names)


@threads.threads()
def coordinates(
    result: Fitted, ax: Axes | None = None, *, points: int = POINTS
) -> Axes:
    """LDA's first two discriminant coordinates, or histograms if it has only one."""
    model = _model(result)
    fit, labels = model._predictor.fit, model._question.class_names
    if not isinstance(fit, LDAFit) or not len(fit.scaling):
        raise InputError(
            'Only LDA has discriminant coordinates. Fit with method="lda".'
        )
    cases = model._study.training.cases
    if len(fit.scaling) > 1:
        cases = cases.take(_sample(cases.y, points))
    first, *rest = fit.coordinates(cases.matrix(model._predictor.design))
    if rest:
        one, two = map(percent, fit.proportion_of_trace[:2])
        names = (f"LD1 ({one} of the separation)", f"LD2 ({two})")
        return plots.classes(ax, first, rest[0], cases.y, labels, names)
    edges, weight = (
        np.histogram_bin_edges(first, 30),
        cases.sampling(model._question)[0],
    )
    shares = {}
    for k, label in enumerate(labels):
        own = np.histogram(first, edges, weights=weight * (cases.y == k))[0]
        shares[label] = own / own.sum()
    return plots.histograms(ax, edges, shares, "LD1")


def _require(result: Any, *kinds: type) -> Any:
    if not isinstance(result, kinds):
        wanted = " or ".join(f"od.{kind.__name__}" for kind in kinds)
        raise InputError(
            f"This plot takes an {wanted}, and got {type(result).__name__}. Give one "
            "of those, such as what od.compare returns."
        )
    return result


def _model(result: Fitted) -> Model:
    _require(result, Model, Comparison)
    return result.best if isinstance(result, Comparison) else result


@threads.threads()
def _evaluation(result: Judged) -> Evaluation:
    _require(result, Model, Comparison, Evaluation)
    if isinstance(result, Evaluation):
        return result._to_draw()
    if compared := result if isinstance(result, Comparison) else result._comparison:
        return compared.evaluations[compared.ranking.recommended]._to_draw()
    model = _model(result)
    predictor, question = model._predictor, model._question
    if model._kept_study is None:
        raise InputError(
            "A saved model holds no rows to draw. Give the plot model.evaluate(data)."
        )
    judged = predictor.on_training(model._study.training.cases).kept()
    repeats = summary.repeats_rows(predictor.fit)
    return Evaluation(question, judged, repeats=repeats, basis="in training")._to_draw()


def _rocs(result: Judged | Roc, positive: Any) -> Mapping[str, Roc]:
    if isinstance(result, Roc):
        if positive is not None and text(positive) != text(result.positive):
            raise InputError(
                f'This curve is for "{text(result.positive)}". Give the positive class '
                "to od.roc."
            )
        return {text(result.positive): result}
    evaluation = _evaluation(result)
    question = evaluation.question
    if positive is None and question.classes and question.positive is None:
        counts = evaluation._tested.rows
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES])
        return {
            question.class_names[k]: evaluation.roc(question.classes[k])
            for k in commonest
            if counts[k]
        }
    if isinstance(result, Comparison):
        names = dict.fromkeys([result.ranking.recommended, *result.ranking.losses])
        return {
            n: _evaluation(result.evaluations[n]).roc(positive)
            for n in names
            if n != CONSTANT
        }
    found = evaluation.roc(positive)
    return {result.method if isinstance(result, Model) else text(found.positive): found}


def _arrays(frame: Any, *names: str) -> list[Floats]:
    return [np.asarray(frame[name], float) for name in names]


def _sample(codes: Ints, points: int) -> Ints:
    """At most `points` rows, shared evenly between classes so that a rare one shows.

    They come in random order, so that a plot does not give away a row's place.
    """
    order = np.random.default_rng(0).permutation(len(codes))
    if len(codes) <= options.whole("points", points):
        return order
    order = order[np.argsort(codes[order], kind="stable")]
    turn = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return order[np.argsort(turn, kind="stable")[:points]]
