"""A method, by name or as an estimator, reduced to: learn from rows, and predict."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.blocks import Rows
from ..compute.jit import Floats, Ints
from ..decisions.labels import text
from ..errors import InputError, listed
from ..methods import options as checks
from ..methods.base import Names, probabilities
from ..methods.discriminant import fit_lda, fit_qda
from ..methods.indicator import IndicatorFit, fit_indicator
from ..methods.least_squares import fit_least_squares
from ..methods.logistic import fit_logistic
from ..methods.naive_bayes import fit_naive_bayes
from ..methods.neighbours import fit_neighbours
from ..methods.outside import fresh_copy
from ..workflow import catalogue
from .populations import Classification, Costs, Population


def _neighbours(rows: Rows, names: Names, weighting: str = "", **given: Any) -> Any:
    return fit_neighbours(rows, names, by_distance=weighting == "distance", **given)


_FITS: dict[str, Callable[..., Any]] = {
    "least-squares": fit_least_squares,
    "logistic": fit_logistic,
    "indicator": fit_indicator,
    "lda": fit_lda,
    "qda": fit_qda,
    "naive-bayes": fit_naive_bayes,
    "knn": _neighbours,
}
WITH_INTERCEPT = ("least-squares", "logistic", "indicator")


@dataclass(frozen=True, slots=True, eq=False)
class Named:
    """One of oddsmith's methods. It predicts numbers, or the codes of actions."""

    name: str
    options: Mapping[str, Any]
    names: Names
    costs: Costs | None  # None for numbers

    @classmethod
    def of(
        cls,
        name: str,
        given: Mapping[str, Any],
        population: Population,
        costs: Costs | None,
    ) -> "Named":
        method, given = catalogue.find(name), dict(given)
        target = "numbers" if costs is None else "classes"
        usable = [n for n in _FITS if catalogue.METHODS[n].target in (target, "either")]
        if name not in usable:
            raise InputError(
                f'The population "{population.name}" has {target}, for which the lab '
                f'has no method "{name}". Use {listed(usable, word="or")}.'
            )
        own: dict[str, Any] = {"k": 1} if name == "knn" else {}
        if name in WITH_INTERCEPT and "intercept" in given:
            own["intercept"] = checks.flag("intercept", given.pop("intercept"))
        classes = population.classes if isinstance(population, Classification) else ()
        names = Names(population.columns, [text(label) for label in classes])
        return cls(name, own | method.checked(given), names, costs)

    @property
    def title(self) -> str:
        return titled(self.name, self.options)

    def predict(
        self, x: Floats, y: NDArray[Any], at: Floats, rng: np.random.Generator
    ) -> NDArray[Any]:
        if self.costs is None:
            fit = _FITS[self.name](Rows(x, y), self.names, **self.options)
            return np.asarray(fit.predict(at))
        return self.costs.decide(self.probabilities(x, y, at))

    def probabilities(self, x: Floats, y: Ints, at: Floats) -> Floats:
        """(K, points). A class that a small sample lacks gets 0."""
        out = np.zeros((len(self.names.classes), len(at)))
        seen = np.bincount(y, minlength=len(out)) > 0
        if seen.sum() == 1:
            out[seen] = 1
            return out
        classes = [c for c, kept in zip(self.names.classes, seen, strict=True) if kept]
        fit = _FITS[self.name](
            Rows(x, (seen.cumsum() - 1)[y]),
            self.names._replace(classes=classes),
            **self.options,
        )
        if isinstance(fit, IndicatorFit):
            out[seen] = fit.fitted(at)
        else:
            out[seen] = probabilities(fit.log_scores(at))
        return out


@dataclass(frozen=True, slots=True, eq=False)
class Outside:
    """Anything with `fit` and `predict`. Each training set gets a fresh copy."""

    estimator: Any
    title: str
    classes: NDArray[Any]
    costs: Costs | None

    @classmethod
    def of(
        cls, estimator: Any, given: Mapping[str, Any], classes: Any, costs: Costs | None
    ) -> "Outside":
        name = type(estimator).__name__
        needs = ["fit", "predict_proba" if costs and costs.given else "predict"]
        if isinstance(estimator, type) or not all(hasattr(estimator, n) for n in needs):
            raise InputError(
                "The method must be a name, or an estimator with "
                f"{listed(needs)}, such as od.LDA(). Got {estimator!r}."
            )
        known = estimator.get_params() if hasattr(estimator, "get_params") else {}
        given = {
            "n_neighbors" if key == "k" and key not in known else key: value
            for key, value in given.items()
        }
        if unknown := [key for key in given if key not in known]:
            raise InputError(f"{name} has no parameter {listed(unknown)}. Remove it.")
        if given:
            estimator = copy.deepcopy(estimator)  # `fresh_copy` would fix its seed
            estimator.set_params(**given)
        return cls(estimator, titled(name, given), np.array(classes), costs)

    def predict(
        self, x: Floats, y: NDArray[Any], at: Floats, rng: np.random.Generator
    ) -> NDArray[Any]:
        # A new seed each time, as a method's own draws are part of its variance.
        model = fresh_copy(self.estimator, seed=int(rng.integers(2**31)))
        try:
            model.fit(x, y if self.costs is None else self.classes[y])
            if self.costs is not None and self.costs.given:
                return self.costs.decide(self._probabilities(model, at))
            found = np.asarray(model.predict(at)).ravel()
        except (ValueError, TypeError, ArithmeticError) as error:
            kind = "regressor" if self.costs is None else "classifier"
            raise InputError(
                f"{self.title} failed. Check that it is a {kind}, and that its "
                f"settings suit this many rows. It said: {error}"
            ) from error
        if len(found) != len(at):
            raise InputError(
                f"{self.title} gave {len(found):,} predictions for {len(at):,} points. "
                "It must give one for each."
            )
        if self.costs is not None:
            return self.costs.codes(found, f"A prediction of {self.title}")
        if found.dtype.kind not in "biuf" or not np.isfinite(found).all():
            raise InputError(
                f"{self.title} predicted what is not a finite number. Use a regressor, "
                "or more rows."
            )
        return found

    def _probabilities(self, model: Any, at: Floats) -> Floats:
        out, row = np.zeros((len(self.classes), len(at))), self.classes.tolist().index
        out[[row(label) for label in model.classes_]] = model.predict_proba(at).T
        return out


def titled(name: str, options: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{key} = {value}" for key, value in options.items())
    return f"{name} ({settings})" if settings else name
