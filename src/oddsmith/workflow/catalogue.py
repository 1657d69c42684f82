"""The methods that fit a formula, their options, and how each is called."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ..compute.blocks import Mapped, Rows, Source, streamed
from ..errors import InputError, listed, suggestion
from ..methods import options
from ..methods.base import Names
from ..methods.discriminant import LDAFit, QDAFit, fit_lda, fit_qda
from ..methods.indicator import IndicatorFit, fit_indicator
from ..methods.least_squares import LeastSquaresFit, fit_least_squares
from ..methods.logistic import LogisticFit, fit_logistic
from ..methods.naive_bayes import NaiveBayesFit, fit_naive_bayes
from ..methods.neighbours import NeighboursFit
from ..methods.outside import OutsideFit, fit_outside
from ..methods.quantile import QuantileFit, fit_quantile
from ..tables.design import Design
from .batched import Batches
from .cases import Cases
from .neighbours import neighbours
from .question import Question

Fit = (
    LeastSquaresFit
    | QuantileFit
    | LogisticFit
    | IndicatorFit
    | LDAFit
    | QDAFit
    | NaiveBayesFit
    | NeighboursFit
    | OutsideFit
)


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """What a method is handed."""

    question: Question
    design: Design
    cases: Cases

    @property
    def rows(self) -> Rows:
        rows = self.cases.rows(self.design)
        # The offset is on the positive class's log odds; a fit is of the second's.
        return rows._replace(offset=-rows.offset) if is_flipped(self.question) else rows

    @property
    def source(self) -> Source:
        """As `rows`, but they need not fit in memory."""
        return streamed(self._on_host())

    def _on_host(self) -> Source:
        if not isinstance(self.cases, Batches):
            return self.rows
        source = self.cases.source(self.design)
        if not (self.question.offset and is_flipped(self.question)):
            return source
        return Mapped(
            source,
            lambda b: b._replace(offset=-b.offset),
            source.shape[1],
            source.rounding,
        )

    @property
    def names(self) -> Names:
        return Names(self.design.column_names, self.question.class_names)


@dataclass(frozen=True, slots=True, eq=False)
class Method:
    name: str
    title: str
    target: Literal["classes", "numbers", "either"]
    fit: Callable[..., Fit]  # takes a Job and the options
    options: Mapping[str, Callable[[str, Any], Any]] = field(default_factory=dict)
    takes_offset: bool = False
    recode: Callable[[Design], Design] = lambda design: design

    @property
    def wants_classes(self) -> bool | None:
        return None if self.target == "either" else self.target == "classes"

    @property
    def has_kernels(self) -> bool:
        """Whether it can be fitted on a GPU."""
        return METHODS.get(self.name) is self and self.name != "quantile"

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options that were given, validated. None means the default."""
        given = {name: value for name, value in given.items() if value is not None}
        for name in given:
            if name not in self.options:
                own = (
                    f"Its options are {listed(self.options)}."
                    if self.options
                    else "It has none."
                )
                raise InputError(
                    f'The method "{self.name}" has no option "{name}". {own}'
                )
        return {name: self.options[name](name, value) for name, value in given.items()}

    def check_applies(self, question: Question, design: Design) -> None:
        if self.target not in ("either", "classes" if question.classes else "numbers"):
            raise InputError(
                f'{self.title} is for {self.target}, and "{question.target.source}" '
                "holds none."
            )
        if question.absolute and self.name == "least-squares":
            raise InputError(
                "Least squares minimises squared loss. For absolute loss, use the "
                'method "quantile".'
            )
        if question.offset and not (self.takes_offset and len(question.classes) <= 2):
            raise InputError(
                "An offset works only in least squares, quantile regression and "
                "logistic regression for two classes. Remove it, or make it a "
                "predictor."
            )
        if not design.terms and not self.takes_offset:
            raise InputError(f"{self.title} needs a predictor. Add one right of the ~.")


def is_flipped(question: Question) -> bool:
    """Whether the positive class is the first of two, and so a fit's baseline."""
    return len(question.classes) == 2 and question.positive == 0


def _least_squares(job: Job, **given: Any) -> Fit:
    return fit_least_squares(
        job.source, job.names, intercept=job.design.intercept, **given
    )


def _quantile(job: Job, **given: Any) -> Fit:
    return fit_quantile(job.rows, job.names, intercept=job.design.intercept, **given)


def _logistic(job: Job, **given: Any) -> Fit:
    return fit_logistic(job.source, job.names, intercept=job.design.intercept, **given)


def _indicator(job: Job) -> Fit:
    return fit_indicator(
        job.source, job.names, intercept=job.design.intercept, prior=job.question.prior
    )


def _lda(job: Job, **given: Any) -> Fit:
    return fit_lda(job.source, job.names, prior=job.question.prior, **given)


def _qda(job: Job, **given: Any) -> Fit:
    return fit_qda(job.source, job.names, prior=job.question.prior, **given)


def _naive_bayes(job: Job, **given: Any) -> Fit:
    levels = [len(levels) for levels in job.design.column_levels]
    return fit_naive_bayes(
        job.source, job.names, levels=levels, prior=job.question.prior, **given
    )


_COVARIANCE = {"shrinkage": options.shrinkage, "mle": options.flag}

# From the simplest to the most flexible, which is how a draw between them is settled.
METHODS = {
    method.name: method
    for method in (
        Method(
            "least-squares",
            "Least squares",
            "numbers",
            _least_squares,
            {"frequency": options.flag, "ridge": options.non_negative},
            takes_offset=True,
        ),
        Method(
            "quantile",
            "Quantile regression",
            "numbers",
            _quantile,
            {"quantile": options.share},
            takes_offset=True,
        ),
        Method(
            "logistic",
            "Logistic regression",
            "classes",
            _logistic,
            {
                "ridge": options.non_negative,
                "firth": options.flag,
                "frequency": options.flag,
            },
            takes_offset=True,
        ),
        Method(
            "lda",
            "Linear discriminant analysis",
            "classes",
            _lda,
            {**_COVARIANCE, "rank": options.whole},
        ),
        Method("indicator", "Least squares on class indicators", "classes", _indicator),
        Method(
            "naive-bayes",
            "Naive Bayes",
            "classes",
            _naive_bayes,
            {"smoothing": options.non_negative, "mle": options.flag},
            recode=Design.with_codes,
        ),
        Method("qda", "Quadratic discriminant analysis", "classes", _qda, _COVARIANCE),
        Method(
            "knn",
            "Nearest neighbours",
            "either",
            neighbours,
            {
                "k": options.whole,
                "standardize": options.flag,
                "weighting": lambda name, value: options.choice(
                    name, value, "uniform", "distance"
                ),
            },
            recode=Design.symmetric,
        ),
    )
}


def find(name: object) -> Method:
    """A method by its name, or made from a scikit-learn-style estimator."""
    if hasattr(name, "fit") and not isinstance(name, type):
        title = type(name).__name__
        classifies = hasattr(name, "predict_proba") or hasattr(
            name, "decision_function"
        )
        return Method(
            title,
            title,
            "classes" if classifies else "numbers",
            lambda job: fit_outside(
                name,
                job.rows,
                list(job.question.classes),
                corrected=job.question.prior is not None
                or bool(job.question.loss and job.question.loss.given),
            ),
        )
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(
            f'There is no method "{name}". {suggestion(str(name), METHODS)}'
        )
    return METHODS[name]


def default_for(question: Question) -> Method:
    if question.classes:
        return METHODS["logistic"]
    return METHODS["quantile" if question.absolute else "least-squares"]
