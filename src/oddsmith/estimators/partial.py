"""`partial_fit`, for the estimators whose summaries merge exactly."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ..compute.blocks import Block, Source
from ..compute.device import to_host
from ..compute.jit import Floats
from ..decisions.labels import text
from ..errors import InputError, listed, warn
from ..methods.base import Names
from . import card
from .base import Classifier, Estimator, class_codes

# Learned from the columns and the labels, and not by solving.
_UNSOLVED = ("n_features_in_", "feature_names_in_", "classes_", "categories_")


@dataclass(frozen=True, slots=True, eq=False)
class _Gone:
    """Rows of which only a summary is left. A method that needs more is refused."""

    columns: int
    rounding: float | Floats

    @property
    def shape(self) -> tuple[int, ...]:
        return 1 << 62, self.columns  # too many for a second reading to be free

    @property
    def compact(self) -> "_Gone":
        return self

    def reduce(self, summarise: Callable[..., Any], merge: Any) -> NoReturn:
        raise InputError(
            "Solving accurately would take the rows again, and partial_fit keeps "
            "none: there are too few, columns are nearly collinear, the fit is nearly "
            "perfect, or shrinkage is set. Add rows, drop redundant columns, or use "
            "fit."
        )

    def peek(self, count: int) -> Block:
        # Columns whose squares vanish were checked as each batch came in.
        return Block(np.zeros((1, self.columns)), np.zeros(1))


class Summarising(Estimator):
    """Fits from one summary of the rows, to which later rows can be added."""

    _summary: Any
    _rounding: float | Floats

    def _summarise(self, rows: Source, shift: Floats | None) -> Any:
        raise NotImplementedError

    def _summarises(self, rows: Source) -> bool:
        """Whether `fit` takes a summary. If not, no rows can be added to its own."""
        return True

    def _solve(self, rows: Source, names: Names, summary: Any) -> None:
        raise NotImplementedError

    @card.aware
    def _fit_all(self, X: Any, *targets: Any) -> Self:
        self.__dict__.pop("_summary", None)
        with self._threads(X):
            rows, names = self._source(X, *targets)
            summary = self._summarise(rows, None) if self._summarises(rows) else None
            self._solve(rows, names, summary)
        self._summary, self._rounding = summary, rows.rounding
        return self

    @card.aware
    def _fit_more(self, X: Any, *targets: Any) -> Self:
        """A bad batch is refused and changes nothing. An unsolvable one is kept."""
        earlier = getattr(self, "_summary", None)
        if earlier is None and hasattr(self, "_summary"):
            raise InputError(
                "With far more columns than rows, fit keeps no summary to add rows to. "
                "Give all the rows to fit, or every batch to partial_fit."
            )
        with self._threads(X):
            rows, names = self._rows(X, *targets, more=earlier is not None, part=True)
            summary = self._summarise(rows, earlier.shift if earlier else None)
            summary.check(rows, names)
            source: Source = rows
            if earlier:
                # A merge works in place, and copies of this estimator may share that.
                summary = copy.deepcopy(earlier).merge(summary)
                rounding = np.maximum(self._rounding, rows.rounding)
                source = _Gone(rows.shape[1], float(rounding))
            self._summary, self._rounding = summary, source.rounding
            for name in [*vars(self)]:
                if name == "_fit" or (name.endswith("_") and name not in _UNSOLVED):
                    delattr(self, name)
            try:
                _require_classes(summary.rows, names)
                self._solve(source, names, summary)
            except InputError as error:
                self._unsolved = f"The rows so far give no estimate. {error}"
                warn(self._unsolved)
        return self


class SummarisingClassifier(Summarising, Classifier):
    def fit(self, X: Any, y: ArrayLike, frequency: ArrayLike | None = None) -> Self:
        return self._fit_all(X, y, frequency)

    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
    ) -> Self:
        """Add rows to those fitted so far. The first call must list all `classes`."""
        if not hasattr(self, "_summary"):
            if classes is None:
                raise InputError("Give classes, all of them, on the first partial_fit.")
            self.classes_ = class_codes(to_host(card.imported(classes)))[0]
        elif classes is not None and not np.array_equal(
            class_codes(to_host(card.imported(classes)))[0], self.classes_
        ):
            raise InputError(
                f"The classes were {listed(map(text, self.classes_))} before. Give "
                "the same, or start again with a new estimator."
            )
        return self._fit_more(X, y, frequency)


def _require_classes(rows: Floats, names: Names) -> None:
    if names.classes and not rows.all():
        absent = listed(names.classes[k] for k in np.flatnonzero(rows == 0).tolist())
        raise InputError(f"There is no row of class {absent} yet. Add some.")
