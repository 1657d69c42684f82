"""Dask arrays and frames: each partition is validated as a table in memory is."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from ..compute import cluster
from ..compute.blocks import Rows, Source
from ..compute.jit import NO_FLOATS
from ..compute.pieces import Pieces, Resident, each, source_of
from ..decisions.labels import encode, firsts
from ..errors import InputError
from ..methods.base import Names
from . import card

if TYPE_CHECKING:
    from .base import Estimator

F = TypeVar("F", bound=Callable[..., Any])
Part = tuple[Any, ...]  # X, y, the weights and the offset; the last two may be None


def source(estimator: "Estimator", X: Any, *targets: Any) -> tuple[Source, Names]:
    """The columns and classes are learned from a row of each class and level."""
    if targets[0] is None:
        raise InputError("y is None. Give a Dask array or series with X's partitions.")
    estimator.__dict__.pop("_fit", None)
    parts = _aligned(X, *targets).map(_weighty)
    categorical = estimator._categorical(X._meta if hasattr(X, "columns") else X)
    classes = estimator._has_classes()
    found = parts.reduce(lambda p: _witnesses(p, categorical, classes), list.__iadd__)
    if not found:
        raise InputError("X has no rows, or all their weights are zero. Check it.")
    count = sum(rows for rows, _, _ in found)
    names = estimator._rows(
        _stacked([x for _, x, _ in found], X),
        np.concatenate([y for *_, y in found]),
        None,
    )[1]
    blank = copy.copy(estimator)

    def validated(numbered: tuple[int, Part]) -> Rows:
        at, part = numbered
        if not len(part[0]):
            return Rows(np.empty((0, blank.n_features_in_)), NO_FLOATS)
        try:
            return blank._rows(*part, part=True, more=True)[0]
        except InputError as error:
            raise InputError(f"In partition {at}: {error}") from None

    pieces = parts.numbered().map(validated).kept()
    return source_of(pieces, count, len(names.classes)), names


class KeptRows:
    """From a row's place among those that have weight to its place in X."""

    def __init__(self, X: Any, weight: Any) -> None:
        sizes, zeros = zip(
            *each(
                _aligned(X, weight),
                lambda part: (len(part[1]), np.flatnonzero(np.asarray(part[1]) == 0)),
            ),
            strict=True,
        )
        dropped = np.concatenate([*map(np.add, zeros, np.cumsum([0, *sizes[:-1]]))])
        self.kept_before = dropped - np.arange(len(dropped))

    def __getitem__(self, rows: Any) -> Any:
        return rows + self.kept_before.searchsorted(rows, "right")


def lazily(method: F) -> F:
    """Given a Dask X, the method returns a Dask array that is yet to be computed."""

    @functools.wraps(method)
    def front(self: Any, X: Any, *arguments: Any, **keywords: Any) -> Any:
        if type(X) is np.ndarray or not cluster.is_dask(X):
            return method(self, X, *arguments, **keywords)
        if any(value is not None for value in (*arguments, *keywords.values())):
            raise InputError("With a Dask X, predict takes no offset. Use od.fit.")
        return _by_partition(self, method.__name__, X)

    return card.aware(cast(F, front))


def _by_partition(estimator: Any, name: str, X: Any) -> Any:
    estimator._require_fit()
    classes, dtype = len(getattr(estimator, "classes_", ())), np.dtype(float)
    shape: tuple[int, ...] = (classes,)
    if name == "transform":
        shape = (estimator._n_features_out,)
    elif name == "predict" or (name == "decision_function" and classes == 2):
        shape = ()
        dtype = estimator.classes_.dtype if name == "predict" and classes else dtype
    fitted = copy.copy(estimator)  # a later fit must not change what was asked for
    (found,) = arrays(X, lambda x: [getattr(fitted, name)(x)], shape, [dtype])
    return found


def arrays(
    X: Any,
    work: Callable[[Any], Any],
    shape: tuple[int, ...],
    dtypes: Sequence[Any],
) -> list[Any]:
    """Lazily, the arrays that `work` gives for each partition, of `shape` a row."""
    import dask.array as da

    def apply(x: Any) -> Any:
        return work(x) if len(x) else [np.empty((0, *shape), own) for own in dtypes]

    parts = _partitions(X).map(apply).delayed()
    rows = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
    return [
        da.concatenate(
            [
                da.from_delayed(part[at], (count, *shape), dtype)
                for part, count in zip(parts, rows, strict=True)
            ]
        )
        for at, dtype in enumerate(dtypes)
    ]


def _partitions(data: Any) -> cluster.Partitions[Any]:
    if not hasattr(data, "chunks"):
        return cluster.Partitions.of_frame(data)
    whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
    return cluster.Partitions.of(whole_rows.to_delayed().ravel())


def _aligned(X: Any, *targets: Any) -> Pieces[Part]:
    import dask.array as da

    x = _partitions(X)
    count, columns = len(x.inputs), list[Pieces[Any]]()
    for values in targets:
        if values is None:
            columns.append(Resident([None] * count))
            continue
        if not cluster.is_dask(values):
            if hasattr(X, "columns") or np.isnan(X.shape[0]):
                raise InputError(
                    "X is in partitions of unknown length. Give y and any weights as "
                    "Dask columns with the same partitions."
                )
            values = da.from_array(np.asarray(values), chunks=-1)
        chunked = hasattr(values, "chunks") and hasattr(X, "chunks")
        if chunked and values.shape[:1] == X.shape[:1] and not np.isnan(X.shape[0]):
            values = values.rechunk({0: X.chunks[0]})
        columns.append(own := _partitions(values))
        if len(own.inputs) != count:
            raise InputError(
                f"X has {count} partitions, and y or the weights have "
                f"{len(own.inputs)}. Give one value for each row, in the same "
                "partitions."
            )
    return x.beside(*columns)


def _weighty(part: Part) -> Part:
    """Without the rows of weight zero, which may be all of a partition."""
    if len(lengths := {len(values) for values in part if values is not None}) > 1:
        raise InputError(
            f"A partition has {min(lengths):,} rows in one of X, y and the weights, "
            f"and {max(lengths):,} in another. Give them the same partitions."
        )
    if part[2] is None or (kept := np.asarray(part[2]) != 0).all():
        return part
    return tuple(None if values is None else values[kept] for values in part)


def _witnesses(
    part: Part, categorical: list[int], classes: bool
) -> list[tuple[int, Any, Any]]:
    x, y = part[:2]
    if not len(x):
        return []
    cells: Any = getattr(x, "iloc", x)
    columns = [cells[:, j] for j in categorical] + [np.ravel(y)] * classes
    codes = (encode(column, "In a partition, a label")[1] for column in columns)
    rows = np.unique(np.concatenate([[0], *map(firsts, codes)]))
    return [(len(x), cells[rows], np.ravel(y)[rows])]


def _stacked(parts: list[Any], X: Any) -> Any:
    if not hasattr(X, "columns"):
        return np.concatenate(parts)
    import pandas as pd

    # Partitions whose categories differ would join as plain values.
    declared = {name: "category" for name in X.columns if X.dtypes[name] == "category"}
    return pd.concat(parts).astype(declared)
