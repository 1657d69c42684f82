"""Arrays on a GPU, in and out of the estimators, and `device="cuda"`."""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..compute import cluster, device
from ..compute.blocks import streamed
from ..compute.device import beside, on_card, to_host
from ..compute.jit import NO_FLOATS, Ints
from ..decisions.labels import narrow_range
from ..errors import InputError

F = TypeVar("F", bound=Callable[..., Any])


def aware(method: F) -> F:
    """Work on the GPU if X is there or `device` says so, and answer in X's type."""

    @functools.wraps(method)
    def front(self: Any, X: Any = None, *arguments: Any, **keywords: Any) -> Any:
        if self.device is None and (type(X) is np.ndarray or not on_card(X)):
            return method(self, X, *arguments, **keywords)
        if not on_card(X):
            if self.device == "cuda" and cluster.is_dask(X):
                raise InputError(
                    'device="cuda" takes no Dask collection. Give X.compute(), or a '
                    "memory-mapped array."
                )
            with device.using(self.device):
                return _called(method, self, X, arguments, keywords)
        if self.device == "cpu":
            raise InputError(
                'X is on a GPU, and device is "cpu". Move X to the host, or leave '
                "device unset."
            )
        with device.using(self.device or "cuda", int(X.__dlpack_device__()[1])):
            return _like(X, _called(method, self, X, arguments, keywords))

    return cast(F, front)


def training(method: F) -> F:
    """For `Estimator._rows`: put the rows on the card, or send them through it."""

    @functools.wraps(method)
    def front(self: Any, X: Any, *targets: Any, **keywords: Any) -> Any:
        # Only an estimator with a GPU path has a `device` of its own.
        if not (device.chosen() and "device" in vars(self)):
            if on_card(X):
                raise InputError(
                    f"{type(self).__name__} cannot be fitted on a GPU. Move X to the "
                    "host."
                )
            return method(self, X, *targets, **keywords)
        # Neighbours are found on the card, and vote on the host.
        resident = on_card(X) and not (self._searches or self._categorical(X))
        if resident and (found := _in_place(method, self, X, targets, keywords)):
            return found
        rows, names = method(self, X, *map(to_host, targets), **keywords)
        if resident:
            columns = ("y", "weight", "offset")
            given = (name for name in columns if getattr(rows, name).size)
            rows = rows._replace(**{n: beside(getattr(rows, n), X) for n in given})
        return rows if resident or self._searches else streamed(rows), names

    return cast(F, front)


def check(estimator: Any, X: Any, *, reset: bool) -> None:
    """What scikit-learn's validation would ask of X, if it could read it."""
    if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf":
        raise InputError(
            f"X has shape {X.shape} and type {X.dtype}. Give real numbers, in at least "
            "one row and one column."
        )
    if estimator._searches and not reset:
        search = getattr(getattr(estimator._fit, "_voters", None), "search", None)
        if not getattr(search, "on_card", False):
            raise InputError(
                "X is on a GPU, and the training rows are not. Fit with "
                'device="cuda", or move X to the host.'
            )


def labelled(classes: NDArray[Any], codes: Ints) -> NDArray[Any]:
    """The class of each code. Those that are not numbers can only be on the host."""
    if not on_card(codes):
        return classes.take(codes)
    if classes.dtype.kind in "biuf":
        return beside(classes, codes)[codes]
    return classes.take(to_host(codes))


def imported(values: Any) -> Any:
    """An array on a GPU as CuPy's, without a copy. Anything else as it is."""
    if not on_card(values) or isinstance(values, device.cupy().ndarray):
        return values
    if hasattr(values, "detach"):  # PyTorch exports no tensor that has a gradient
        values = values.detach()
        if str(values.dtype) == "torch.bfloat16":
            raise InputError("bfloat16 is not supported. Convert with .float() first.")
    return device.cupy().from_dlpack(values)


def _called(method: Any, self: Any, X: Any, arguments: Any, keywords: Any) -> Any:
    keywords = {name: imported(value) for name, value in keywords.items()}
    return method(self, *map(imported, (X, *arguments)), **keywords)


def _like(X: Any, result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(_like(X, part) for part in result)
    if isinstance(result, np.ndarray) and result.dtype.kind in "biuf":
        result = device.cupy().asarray(result)
    torch = sys.modules.get("torch")
    if torch and isinstance(X, torch.Tensor) and on_card(result):
        return torch.from_dlpack(result)
    return result


def _in_place(method: Any, self: Any, X: Any, targets: Any, keywords: Any) -> Any:
    """The rows, if y, the weights and the offset need no visit to the host.

    Copying those would take longer than the fit. Anything that is unusual or wrong
    gives None, and is left to the checks on the host.
    """
    given: Any = (*targets, None)[:3]
    if X.ndim != 2 or not X.size or given[0] is None:
        return None
    if not all(values is None or _is_column(values, X) for values in given):
        return None
    # CuPy reduces a strided array with a single block of threads.
    given = [
        None if values is None else device.cupy().ascontiguousarray(values)
        for values in given
    ]
    y, weight, offset = given
    floats = (v for v in given if v is not None and v.dtype.kind == "f")
    if not all(math.isfinite(float(values.sum())) for values in floats):
        return None
    if weight is not None and not float(weight.min()) > 0:
        return None
    # The usual checks learn the columns, and the classes from one row of each.
    if not self._has_classes():
        rows, names = method(self, X[:1], np.zeros(1), None, **keywords)
        y = _floats(y)
    elif found := _distinct(y):
        labels, present, places = found
        rows, names = method(self, X[: len(labels)], labels, None, **keywords)
        codes = np.zeros(present.size, np.int64)
        codes[present] = rows.y
        same = np.array_equal(codes, np.arange(codes.size))
        y = places if same else beside(codes, X)[places]
    else:
        return None
    return rows._replace(
        x=X, y=y, weight=_floats(weight), offset=_floats(offset)
    ), names


def _is_column(values: Any, X: Any) -> bool:
    """Whether they are a number for each row of X, on its card."""
    return bool(
        on_card(values)
        and values.device.id == X.device.id
        and values.shape == X.shape[:1]
        and values.dtype.kind in "biuf"
    )


def _floats(values: Any) -> Any:
    return NO_FLOATS if values is None else values.astype(np.float64, copy=False)


def _distinct(y: Any) -> tuple[NDArray[Any], NDArray[np.bool_], Any] | None:
    """Of whole numbers in a short range: the labels, which occur, each row's place."""
    whole = y.astype(np.int64, copy=False)
    if y.dtype.kind in "fu" and int((whole != y).sum()):
        return None
    if (span := narrow_range(whole)) is None:
        return None
    places = whole - span.start if span.start else whole
    # The two ends of the range occur in any case.
    present = to_host(np.bincount(places)) > 0 if span[2:] else np.ones(len(span), bool)
    return np.array(span)[present].astype(y.dtype), present, places
