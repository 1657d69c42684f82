"""Validation at the boundary, and what all classifiers do with their scores."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ..compute import cluster, device, threads
from ..compute.blocks import DECIMAL_ROUNDING, FLOAT32_ROUNDING, Matrix, Rows, Source
from ..compute.device import on_card, to_host
from ..compute.jit import NO_FLOATS, Floats, Ints
from ..compute.mixed import Mixed, some_rows
from ..compute.softmax import likeliest, softmax
from ..decisions.labels import as_labels, encode, text
from ..decisions.prior import shares
from ..errors import InputError, listed, warn
from ..methods.base import Names, by_blocks, log_probabilities, refuse_non_finite
from . import card, partitioned


class Estimator(BaseEstimator):  # type: ignore[misc]
    """Finiteness is not checked in a pass of its own: a bad cell spoils the result."""

    n_jobs: int | None
    device: str | None = None
    _searches = False  # whether the fit is an index of the rows
    _fit: Any
    _unsolved: str  # why `partial_fit` has no estimate yet

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _threads(self, X: Any) -> contextlib.AbstractContextManager[None]:
        # A tiny array is one block, and too small for BLAS to start its threads.
        plain = type(X) is np.ndarray and X.ndim == 2 and self.n_jobs is None
        if plain and X.shape[1] <= 12 and len(X) <= 2000 and X.size <= 10_000:
            return contextlib.nullcontext()
        return threads.threads(self.n_jobs)

    def _matrix(self, X: Any, *, reset: bool) -> Matrix:
        if not reset:
            self._require_fit()
        return self._validated(X, reset=reset)

    def _require_fit(self) -> None:
        if not hasattr(self, "_fit"):
            if hasattr(self, "_summary"):
                raise InputError(self._unsolved)
            check_is_fitted(self, "_fit")

    def _validated(self, X: Any, *, reset: bool) -> Matrix:
        thin = type(X) in (sparse.csr_array, sparse.csr_matrix)
        plain = (
            (thin or type(X) is np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"
        )
        # scikit-learn's validation takes longer than a small fit, and has nothing
        # to say about a plain array of the right width.
        if plain and X.size and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if self.n_features_in_ == X.shape[1]:
                return _from_sparse(X) if thin else cast(Matrix, X)
        if resident := on_card(X):
            card.check(self, X, reset=reset)
        with as_input_errors():
            X = validate_data(
                self,
                X,
                reset=reset,
                skip_check_array=resident,
                accept_sparse="csr",
                ensure_all_finite=False,
            )
        return _from_sparse(X) if sparse.issparse(X) else X

    def _source(self, X: Any, *targets: Any) -> tuple[Source, Names]:
        """As `_rows`, for a method that reads them block by block."""
        if cluster.is_dask(X):
            return partitioned.source(self, X, *targets)
        return self._rows(X, *targets)

    def _has_classes(self) -> bool:
        return isinstance(self, ClassifierMixin)

    def _categorical(self, X: Any) -> list[int]:
        """The columns that hold categories."""
        return []

    @card.training
    def _rows(
        self,
        X: Any,
        y: Any,
        weight: ArrayLike | None,
        offset: ArrayLike | None = None,
        *,
        part: bool = False,
        more: bool = False,
    ) -> tuple[Rows, Names]:
        """The training rows, less those of weight zero.

        For a `part` of them the classes are known, and with `more` the columns too.
        """
        if cluster.is_dask(X):
            raise InputError(
                "This needs the rows in memory, and X is a Dask collection. Give "
                "X.compute(), if that fits."
            )
        if not more:  # a failed fit must not leave an old one behind
            self.__dict__.pop("_fit", None)
        x = self._validated(X, reset=not more)
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )
        if getattr(y, "ndim", None) != 1:
            with as_input_errors():
                y = column_or_1d(as_labels(y), warn=True)
        count = x.shape[0]
        if len(y) != count:
            raise InputError(
                f"X has {count:,} rows and y has {len(y):,}. Give one target for each "
                "row."
            )
        weight, offset = (
            column_of(weight, count, "The weight"),
            column_of(offset, count, "offset"),
        )
        if weight.size and (lightest := weight.min()) <= 0:
            if lightest < 0 or not weight.any():
                raise InputError("The weights must not be negative, nor all zero.")
            kept = self._kept_rows = np.flatnonzero(weight)
            x, y, weight = some_rows(x, kept), np.asarray(y)[kept], weight[kept]
            offset = offset[kept] if offset.size else offset
        else:
            self.__dict__.pop("_kept_rows", None)
        y, classes = self._later_target(y) if part else self._target(y)
        single = getattr(X if isinstance(x, Mixed) else x, "dtype", None) == np.float32
        rows = Rows(
            x, y, weight, offset, FLOAT32_ROUNDING if single else DECIMAL_ROUNDING
        )
        return rows, Names(self._column_names(), classes)

    def _target(self, y: Any) -> tuple[NDArray[Any], list[str]]:
        return column_of(y, len(y), "y"), []

    def _later_target(self, y: Any) -> tuple[NDArray[Any], list[str]]:
        if not self._has_classes():
            return self._target(y)
        return known_codes(y, self.classes_), [text(c) for c in self.classes_]

    def _column_names(self) -> Sequence[str]:
        names: Sequence[str] = getattr(
            self, "feature_names_in_", _Numbered(self.n_features_in_)
        )
        return names

    def _keep(self, fit: Any) -> None:
        self._fit, self.notes_ = fit, list(fit.notes)
        for note in fit.notes:
            warn(note)

    def _checked(self, values: Floats, x: Matrix) -> Floats:
        """`values` from x, unless a bad cell of x has spoiled them."""
        if not np.isfinite(values).all():
            self._refuse(x)
        return values

    def _refuse(self, x: Matrix) -> NoReturn:
        refuse_non_finite(Rows(x, NO_FLOATS), Names(self._column_names()))


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    classes_: NDArray[Any]

    @partitioned.lazily
    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class. A tie goes to the commoner class, then the first."""
        with self._threads(X):
            x = self._matrix(X, reset=False)
            order = np.argsort(-self._fit.prior, kind="stable")
            codes: Any = self._from_scores(
                lambda s: likeliest(s, order)[None], x, 1, np.int64
            )[0]
            if codes.size and int(codes.min()) < 0:
                self._refuse(x)
            return card.labelled(self.classes_, codes)

    @partitioned.lazily
    def predict_proba(self, X: Any) -> Floats:
        """(n, K), in the order of `classes_`."""
        with self._threads(X):
            x = self._matrix(X, reset=False)
            found = self._from_scores(softmax, x, len(self.classes_))
            self._checked(found[0], x)
        return found.T

    @partitioned.lazily
    def predict_log_proba(self, X: Any) -> Floats:
        """(n, K), accurate also where the probability itself would underflow."""
        return log_probabilities(self._scores(X)).T

    def _from_scores(
        self,
        finish: Callable[[Floats], Any],
        x: Matrix,
        count: int,
        dtype: type = float,
    ) -> Floats:
        """`finish` the scores a block at a time, while they are still in cache."""
        if self._searches or device.chosen():  # these cut the rows up in their own way
            return cast(Floats, finish(self._fit.log_scores(x)))
        return by_blocks(
            lambda b: finish(self._fit.log_scores(b)),
            x,
            count,
            expand=False,
            dtype=dtype,
        )

    def _scores(self, X: Any) -> Floats:
        with self._threads(X):
            x = self._matrix(X, reset=False)
            scores: Floats = self._fit.log_scores(x)
        self._checked(scores.max(axis=0), x)
        return scores

    def _target(self, y: Any) -> tuple[NDArray[Any], list[str]]:
        self.classes_, codes = class_codes(y)
        return codes, [text(label) for label in self.classes_]

    def _prior(self, priors: Any) -> Floats | None:
        """By name, or as scikit-learn has it, in the order of `classes_`."""
        if priors is None:
            return None
        if not hasattr(priors, "items"):
            if len(priors) != len(self.classes_):
                raise InputError(
                    f"There are {len(self.classes_)} classes and {len(priors)} "
                    "priors. Give one for each, best by name."
                )
            priors = dict(zip(self.classes_.tolist(), priors, strict=True))
        return shares(priors, self.classes_.tolist())


class ScoringClassifier(Classifier):
    @partitioned.lazily
    def decision_function(self, X: Any) -> Floats:
        """For two classes the log odds of the second, (n,); else scores, (n, K)."""
        scores = self._scores(X)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T


def class_codes(y: Any) -> tuple[NDArray[Any], Ints]:
    classes, codes = encode(y, "y")
    if classes.dtype.kind in "fcO" and not isinstance(classes[0], str):
        if classes.dtype.kind == "f" and np.isinf(classes).any():
            raise InputError("y holds infinity. Drop such rows first.")
        with as_input_errors():
            check_classification_targets(classes.take([*range(len(classes))] * 3))
    if len(classes) < 2:
        raise InputError(
            f'y has only one class, "{text(classes[0])}", so there is nothing to tell '
            "apart. Include rows of another class."
        )
    return classes, codes


def known_codes(y: Any, classes: NDArray[Any]) -> NDArray[Any]:
    """Each label's position among `classes`."""
    labels, codes = encode(y, "y")
    position = {text(label): at for at, label in enumerate(classes)}
    if new := [text(label) for label in labels if text(label) not in position]:
        raise InputError(
            f"y holds {listed(new)}, and the classes are {listed(position)}. List "
            "every class on the first partial_fit."
        )
    return np.array([position[text(label)] for label in labels], np.int64)[codes]


def column_of(values: Any, count: int, name: str) -> Floats:
    """A finite number for each row, or an empty array for None."""
    if values is None:
        return NO_FLOATS
    with as_input_errors():
        array = np.asarray(to_host(values))
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        array = np.asarray(array, np.float64, order="C")
    if array.ndim == 0:
        array = np.full(count, array)
    if array.shape != (count,):
        raise InputError(
            f"{name} has shape {array.shape}. Give one number for each of the "
            f"{count:,} rows."
        )
    if np.count_nonzero(np.isfinite(array)) < count:
        row = int(np.isfinite(array).argmin())
        what = "a missing value (NaN)" if np.isnan(array[row]) else "infinity"
        raise InputError(
            f"{name} holds {what} at row index {row}. Drop such rows first."
        )
    return array


@contextlib.contextmanager
def as_input_errors() -> Iterator[None]:
    """Give the complaints of scikit-learn and NumPy oddsmith's own type."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        hint = (
            " For columns of text, use od.fit with a formula."
            if "convert string" in str(error)
            else ""
        )
        raise InputError(f"{error}{hint}") from None


def _from_sparse(x: Any) -> Matrix:
    """Dense, unless it is large and few enough cells are filled."""
    cells = x.shape[0] * x.shape[1]
    if x.nnz > 0.08 * cells or cells < 50_000:
        return np.asarray(x.toarray())
    return Mixed.of_sparse(x)


class _Numbered(Sequence[str]):
    """x0, x1, ..., made only if a message needs one."""

    def __init__(self, count: int) -> None:
        self.numbers = range(count)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [f"x{j}" for j in self.numbers[at]]
        return f"x{self.numbers[at]}"
