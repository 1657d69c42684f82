"""Nearest neighbours as estimators."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ..compute import cluster, threads
from ..compute.blocks import Rows, Source
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.mixed import Mixed
from ..compute.pieces import Pieced
from ..errors import InputError, counted
from ..methods import options
from ..methods.base import Names, refuse_non_finite
from ..methods.neighbours import Criterion, NeighboursFit, fit_neighbours, usable_rows
from ..methods.scattered import ScatteredFit, fit_scattered, outcomes_of
from . import card, partitioned
from .base import Classifier, Estimator


class _Neighbours(Estimator):
    _fit: NeighboursFit
    n_neighbors: int | str
    weights: str
    standardize: bool
    _searches = True

    @card.aware
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Like scikit-learn, this may keep X itself, so do not change X afterwards."""
        chosen = isinstance(self.n_neighbors, str) and self.n_neighbors == "auto"
        given: dict[str, Any] = {
            "k": None if chosen else options.whole("n_neighbors", self.n_neighbors),
            "standardize": options.flag("standardize", self.standardize),
            "by_distance": options.choice(
                "weights", self.weights, "uniform", "distance"
            )
            == "distance",
            "median": self._wants_median(),
        }
        with self._threads(X):
            rows, names = self._source(X, y, sample_weight)
            given["criterion"] = self._criterion(rows)
            if isinstance(rows, Rows):
                fit = fit_neighbours(
                    rows, names, sparse=isinstance(rows.x, Mixed), **given
                )
            else:
                assert isinstance(rows, Pieced)
                fit = fit_scattered(rows, names, **given)
                if sample_weight is not None:
                    self._kept_rows: Any = partitioned.KeptRows(X, sample_weight)
        self.n_neighbors_, self.n_samples_fit_ = fit.k, rows.shape[0]
        self._fit, self.notes_ = fit, list(fit.notes)
        return self

    @card.aware
    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Ints] | Ints:
        """The distances and row numbers of exactly that many rows, nearest first.

        Of rows at the same distance, the earlier come first. Without X, each
        training row is asked about, and is not its own neighbour.
        """
        self._require_fit()
        fit = self._whole_fit() if X is None else self._fit
        k = fit.k if n_neighbors is None else options.whole("n_neighbors", n_neighbors)
        if k + (X is None) > fit.size:
            raise InputError(
                f"n_neighbors is {k:,}, but there are only "
                f"{counted(fit.size - (X is None), 'row')} to choose from. Ask for "
                "fewer."
            )
        if cluster.is_dask(X):
            ask = functools.partial(copy.copy(self).kneighbors, n_neighbors=k)
            distance, rows = partitioned.arrays(X, ask, (k,), [float, np.int64])
            return (distance, rows) if return_distance else rows
        with self._threads(fit.x if X is None else X):
            queries = fit.x if X is None else fit.queries(self._matrix(X, reset=False))
            if usable_rows(queries, fit.scale) is not None:
                refuse_non_finite(Rows(queries, NO_FLOATS), Names(self._column_names()))
            distance, rows = fit.voters.nearest(queries, k + (X is None))
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = (
                False  # its twins crowded the row itself out
            )
            distance, rows = (
                distance[others].reshape(-1, k),
                rows[others].reshape(-1, k),
            )
        if hasattr(self, "_kept_rows"):
            rows = self._kept_rows[rows]
        return (distance, rows) if return_distance else rows

    def leave_one_out(self) -> Floats:
        """Each training row predicted from the others: probabilities, or numbers.

        A row is left out by its number, so its duplicates still vote.
        """
        fit = self._whole_fit()
        with threads.threads(self.n_jobs):
            found = fit.leave_one_out(np.array([fit.k]), np.arange(len(fit.y)))[:, 0]
        return found if fit.classes else found[:, 0]

    def _whole_fit(self) -> NeighboursFit:
        self._require_fit()
        if isinstance(self._fit, ScatteredFit):
            raise InputError(
                "That needs the training rows in memory, and they are in partitions. "
                "Fit on X.compute(), if that fits."
            )
        return self._fit

    def _criterion(self, rows: Source) -> Criterion:
        def criterion(numbers: Ints) -> Callable[[Floats], float]:
            own = outcomes_of(rows, numbers)
            return lambda votes: float(
                np.average(self._losses(votes, own.y), weights=own.weights())
            )

        return criterion

    def _losses(self, predicted: Floats, y: Any) -> Floats:
        raise NotImplementedError

    def _wants_median(self) -> bool:
        return False


class KNNClassifier(_Neighbours, Classifier):
    """Exact k nearest neighbours for classes.

    Every row tied at the k-th distance votes, so no result depends on the order
    of the rows. A tied vote goes to the class that is commoner in training.
    `sample_weight` means repeated rows.

    Args:
        n_neighbors: k, or "auto" to choose it by leave-one-out.
        weights: "uniform", or "distance" to weight by inverse distance.
        standardize: Divide each column by its standard deviation.
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str = "uniform",
        standardize: bool = False,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.standardize = standardize
        self.n_jobs = n_jobs
        self.device = device

    @partitioned.lazily
    def predict_proba(self, X: Any) -> Floats:
        """Each class's share of the votes: (n, K), in the order of `classes_`."""
        with threads.threads(self.n_jobs):
            x = self._matrix(X, reset=False)
            return self._checked(self._fit.shares(x), x)

    def _losses(self, predicted: Floats, y: Any) -> Floats:
        return np.asarray(predicted.argmax(axis=1) != y, float)


class KNNRegressor(RegressorMixin, _Neighbours):  # type: ignore[misc]
    """Exact k nearest neighbours for numbers. The options are `KNNClassifier`'s, and:

    Args:
        loss: "squared" predicts the neighbours' mean, and "absolute" their median.
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str = "uniform",
        standardize: bool = False,
        loss: str = "squared",
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.standardize = standardize
        self.loss = loss
        self.n_jobs = n_jobs
        self.device = device

    @partitioned.lazily
    def predict(self, X: Any) -> Floats:
        with threads.threads(self.n_jobs):
            x = self._matrix(X, reset=False)
            return self._checked(self._fit.predict(x), x)

    def _losses(self, predicted: Floats, y: Any) -> Floats:
        return np.asarray(
            np.abs(predicted[:, 0] - y) ** (1 if self._wants_median() else 2)
        )

    def _wants_median(self) -> bool:
        return options.choice("loss", self.loss, "squared", "absolute") == "absolute"
