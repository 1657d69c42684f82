"""A fitted model: the front to its predictions, its inference and its file."""

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compute import cluster, threads
from ..decisions.labels import Label
from ..errors import InputError, warn
from ..methods import options
from ..methods.discriminant import LDAFit
from ..methods.logistic import LogisticFit
from ..methods.neighbours import NeighboursFit
from ..present.document import Block, Printable
from ..tables.table import ReadOptions
from . import (
    applying,
    effects,
    explanation,
    inference,
    origin,
    results,
    saving,
    scoring,
    summary,
)
from .assessment import Assessment
from .cases import Cases
from .evaluation import Evaluation
from .frames import Frame, as_frame, plain, records
from .inference import Study
from .validation import Entrant, left_out

if TYPE_CHECKING:
    from .comparison import Comparison


class Model(Printable):
    """A decision rule, with what is known about it. Print it for the summary.

    Get one from `od.fit`, `od.compare(...).best` or `od.load`. A loaded model has
    no training rows, so it lacks what is marked as needing them.
    """

    def __init__(
        self,
        record: saving.Record,
        study: Study | None = None,
        made: origin.Origin = origin.UNKNOWN,
    ) -> None:
        self._record, self._kept_study, self._origin = record, study, made
        self._predictor, self._question = record.predictor, record.predictor.question
        self._pandas = study is not None and study.training.index is not None

    @property
    def method(self) -> str:
        return self._record.method

    @property
    def formula(self) -> str:
        return self._question.formula

    @property
    def classes(self) -> list[Label]:
        """In sorted order. Empty for a numeric target."""
        return list(self._question.classes)

    @property
    def positive(self) -> Label | None:
        at = self._question.positive
        return None if at is None else self._question.classes[at]

    @property
    def threshold(self) -> float | None:
        """The positive class's probability at which the decision turns, if just one."""
        regions = summary.regions(self._predictor)
        return regions[0].high if len(regions) == 2 else None

    @property
    def notes(self) -> list[str]:
        """Dropped rows, aliased columns, separation: whatever the summary must say."""
        return [*self._record.notes, *self._predictor.fit.notes]

    def statistics(self) -> dict[str, Any]:
        """n, and as they apply, log_likelihood, aic, bic, r2, deviance, k and so on."""
        return results.statistics(self._predictor)

    def parameters(self) -> dict[str, Any]:
        """The arrays behind LDA, QDA, naive Bayes or neighbours, such as the means."""
        return results.parameters(self._predictor)

    @threads.threads()
    def predict(
        self,
        data: Any,
        *,
        interval: str | None = None,
        level: float = 0.95,
        keep: str | Sequence[str] | None = (),
        strict: bool = False,
        read: ReadOptions | None = None,
    ) -> Frame:
        """One row for each row of `data`, in order, after the columns to `keep`.

        A row that cannot be scored has empty results, and the reason in `problem`.
        With `strict` it is an error instead. `interval` is "confidence", for the
        mean or a probability, or "prediction", for a new row's own value.
        """
        return applying.predict(
            *self._scoring(interval, level, keep, read), data, strict
        )

    @threads.threads()
    def write_predictions(
        self,
        data: Any,
        path: str | os.PathLike[str] | None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        keep: str | Sequence[str] | None = (),
        strict: bool = False,
        read: ReadOptions | None = None,
    ) -> None:
        """As `predict`, to a file or standard output, without holding the results."""
        applying.write(*self._scoring(interval, level, keep, read), data, strict, path)

    @threads.threads()
    def transform(
        self, data: Any, *, strict: bool = False, read: ReadOptions | None = None
    ) -> Frame:
        """LDA's discriminant coordinates of each row: LD1, LD2, ..."""
        fit, design = self._predictor.fit, self._predictor.design
        if not isinstance(fit, LDAFit):
            raise InputError(
                'Only LDA has discriminant coordinates. Fit with method="lda".'
            )

        def coordinates(cases: Cases) -> scoring.Columns:
            found = fit.coordinates(cases.matrix(design))
            return {f"LD{i}": values for i, values in enumerate(found, 1)}

        reading = applying.Reading(
            self._question, design, read, aliases=self._predictor.aliases
        )
        return applying.predict(coordinates, reading, data, strict)

    @threads.threads()
    def evaluate(self, data: Any, *, read: ReadOptions | None = None) -> Evaluation:
        """The loss and every metric on labelled rows. Print it, or index it by name."""
        return applying.evaluate(self._predictor, data, read)

    @threads.threads()
    def coefficients(
        self, *, level: float = 0.95, errors: str | None = None, interval: str = "wald"
    ) -> Frame:
        """A row for each coefficient. QDA, naive Bayes and neighbours have none.

        Args:
            errors: "HC0" to "HC3", for errors that hold under unequal variances.
            interval: "profile", for intervals from the likelihood itself.
                Both of these need the training rows.
        """
        return self._frame(self._coefficients(level, errors, interval))

    @threads.threads()
    def odds_ratios(
        self,
        per: Mapping[str, float] | None = None,
        *,
        level: float = 0.95,
        errors: str | None = None,
        interval: str = "wald",
    ) -> Frame:
        """A logistic fit's odds ratios. `per={"balance": 100}` sets a term's unit."""
        self._logistic("odds ratios")
        return self._frame(
            inference.odds_ratios(
                self._coefficients(level, errors, interval), per or {}
            )
        )

    @threads.threads()
    def covariance(self, *, errors: str | None = None) -> Any:
        """Of the estimates, as an array in the order of `coefficients`."""
        linear = inference.regression(self._predictor, "a covariance").linear
        if errors is not None:
            linear = inference.robust_linear(self._study, errors)
        shown = np.ones(linear.beta.shape, bool)
        shown[:, 0] = self._predictor.design.intercept
        return linear.covariance[np.ix_(shown.ravel(), shown.ravel())]

    def anova(self) -> Frame:
        """What each term adds to a least-squares fit, in the formula's order."""
        return self._frame(inference.anova(self._predictor))

    def vif(self) -> Frame:
        """Each term's variance inflation factor; generalised, for several columns."""
        return self._frame(inference.variance_inflation(self._predictor))

    @threads.threads()
    def term_tests(self) -> Frame:
        """An F or likelihood-ratio test for each term. Needs the training rows."""
        return self._frame(inference.term_tests(self._study))

    @threads.threads()
    def marginal_effects(
        self, *, level: float = 0.95, errors: str | None = None
    ) -> Frame:
        """Each predictor's mean effect on the probability. Needs the training rows."""
        linear = self._logistic("marginal effects").linear
        if errors is not None:
            linear = replace(
                linear, root=inference.robust_linear(self._study, errors).root
            )
        return self._frame(effects.marginal_effects(self._study, linear, level))

    @threads.threads()
    def diagnostics(self) -> Frame:
        """Residuals, leverage and Cook's distance. Needs the training rows."""
        return self._by_training_row(inference.diagnostics(self._study))

    @threads.threads()
    def leave_one_out(self) -> Frame:
        """Each training row predicted from all the others. Needs the training rows."""
        study = self._study
        entrant = Entrant(self.method, study.method, study.options)
        predictions = self._predictor.left_out(study.training.cases) or left_out(
            study.training, entrant
        )
        return self._by_training_row(
            scoring.prediction_columns(self._question, predictions)
        )

    @threads.threads()
    def explain(self, term: str) -> explanation.Explanation:
        """A term's effect alone beside its adjusted effect, and what moves it."""
        at = explanation.find_term(self._predictor, term)
        found = (
            explanation.explain(self._study, [at])
            if self._kept_study
            else self._record.explanations
        )
        for each in found:
            if each.term == self._predictor.design.term_names[at]:
                return each
        raise InputError(
            f'"{term}" is aliased, or cannot be fitted alone, so there is no effect '
            "to explain."
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which holds no code. `od.load` reads it."""
        saving.save(self._complete, path)
        if isinstance(self._predictor.fit, NeighboursFit):
            warn(
                f"{path} holds the training rows, as a nearest-neighbour model must. "
                "Share it only as you would the data."
            )

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        command: str | None = None,
    ) -> None:
        """Write one offline HTML page. `command` replaces the call that it shows."""
        from .report import write

        write(self, path, title, command)

    def blocks(self) -> list[Block]:
        try:
            assessment, notes = self._assessment, self.notes
        except cluster.Disconnected:
            lost = "There is no confusion matrix, since the cluster has closed."
            assessment, notes = None, [*self.notes, lost]
        return [
            *summary.head(self.method, self._predictor, self._record.rows),
            *summary.body(self._predictor),
            *summary.decision_rule(self._predictor),
            *(assessment.blocks(self._question) if assessment else []),
            *summary.closing(notes),
        ]

    def to_dict(self) -> dict[str, Any]:
        """The summary, in types that JSON has."""
        found: dict[str, Any] = {"method": self.method, "formula": self.formula}
        found["coefficients"] = records(results.coefficient_table(self._predictor))
        found |= {"statistics": self.statistics(), "parameters": self.parameters()}
        if assessment := self._assessment:
            found |= {
                "classes": self.classes,
                "positive": self.positive,
                "threshold": self.threshold,
            }
            found["confusion"] = {
                "basis": assessment.basis,
                "loss": assessment.loss,
                **assessment.confusion.to_dict(),
            }
        return dict(plain({**found, "notes": self.notes}))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or copy holds what a saved file does, and not the training rows."""
        return _from_bytes, (saving.to_bytes(self._complete),)

    @property
    def _study(self) -> Study:
        if self._kept_study is None:
            raise InputError(
                "That needs the training rows, which a saved model does not hold. "
                "Fit the model again."
            )
        return self._kept_study

    @property
    def _comparison(self) -> "Comparison | None":
        """The comparison that recommended this model, if one did."""
        return self._origin.comparison(best=self) if self._origin.comparison else None

    @functools.cached_property
    @threads.threads()
    def _assessment(self) -> Assessment | None:
        """It takes a further pass over the rows, which a bare fit is spared."""
        if (
            self._record.assessment
            or not self._kept_study
            or not self._question.classes
        ):
            return self._record.assessment
        return Assessment.on_training(self._predictor, self._study.training.cases)

    @functools.cached_property
    @threads.threads()
    def _complete(self) -> saving.Record:
        """The record with all that a loaded model could not work out for itself."""
        if self._kept_study is None:
            return self._record
        terms = [
            t
            for t, term in enumerate(self._predictor.design.terms)
            if len(term.factors) == 1
        ]
        explanations = tuple(explanation.explain(self._study, terms))
        return replace(
            self._record, assessment=self._assessment, explanations=explanations
        )

    def _scoring(
        self,
        interval: str | None,
        level: float,
        keep: str | Sequence[str] | None,
        read: ReadOptions | None,
    ) -> tuple[applying.Scorer, applying.Reading]:
        if not isinstance(keep, Iterable | None):
            raise InputError(
                f"keep is {keep!r}. Give a column's name, or a list of them."
            )
        names = [] if keep is None else [keep] if isinstance(keep, str) else keep
        score = applying.Scorer(self._predictor, interval, level)
        return score, applying.Reading(
            self._question,
            score.design,
            read,
            keep=list(dict.fromkeys(names)),
            aliases=self._predictor.aliases,
        )

    def _coefficients(
        self, level: float, errors: str | None, interval: str
    ) -> dict[str, Any]:
        linear = (
            None if errors is None else inference.robust_linear(self._study, errors)
        )
        table = results.coefficient_table(self._predictor, level, linear)
        if options.choice("interval", interval, "wald", "profile") == "wald":
            return table
        if errors is not None:
            raise InputError(
                "A profile interval rests on the likelihood, and cannot use robust "
                "errors. Choose one."
            )
        return table | inference.profile_bounds(self._study, level)

    def _logistic(self, what: str) -> LogisticFit:
        if not isinstance(fit := self._predictor.fit, LogisticFit):
            raise InputError(
                f'Only logistic regression has {what}. Fit with method="logistic".'
            )
        return fit

    def _frame(self, columns: Mapping[str, Any]) -> Frame:
        return as_frame(columns, self._pandas)

    def _by_training_row(self, columns: Mapping[str, Any]) -> Frame:
        """Rows that the fit dropped are absent, so each row says which one it is."""
        training = self._study.training
        if self._pandas:
            return as_frame(columns, True, training.index[training.table_rows[:]])
        return as_frame({"row": training.table_rows[:], **columns}, False)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model that `Model.save` wrote."""
    return Model(saving.load(path), None, origin.of_file(path))


def _from_bytes(content: bytes) -> Model:
    return Model(saving.from_bytes(content))
