"""Checking the columns of labels, scores and weights that the metrics are given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.jit import NO_FLOATS, Floats
from ..decisions.labels import as_labels, encode, narrow_range
from ..errors import InputError
from .frames import is_pandas

_MOST_LABELS = 2_000


def coded(values: Any, role: str) -> tuple[NDArray[Any], NDArray[Any], range]:
    """Labels, and for each row an integer from a range as long as they are."""
    array = _labels(values)
    if (
        isinstance(array, np.ndarray)
        and array.ndim == 1
        and (span := narrow_range(array))
    ):
        return np.array(span).astype(array.dtype), array, span
    labels, codes = encode(array, role)
    if len(labels) > _MOST_LABELS:
        raise InputError(
            f"{role} has {len(labels):,} different values, and the limit is "
            f"{_MOST_LABELS:,}. "
            "Give class labels here, not scores."
        )
    return labels, codes, range(len(labels))


def _labels(values: Any) -> Any:
    """An array, or a pandas column of text, which codes itself faster."""
    if is_pandas(values) and values.ndim == 1 and values.dtype.kind not in "biuf":
        return values
    return as_labels(values)


def common_length(**columns: Any) -> int:
    lengths = {name: len(values) for name, values in columns.items()}
    if len(set(lengths.values())) > 1 or not all(lengths.values()):
        found = " and ".join(
            f"the {name} has {length:,}" for name, length in lengths.items()
        )
        raise InputError(f"Each row needs one value of each, but {found}.")
    indexes = [
        values.index
        for values in columns.values()
        if is_pandas(values) and hasattr(values, "index")
    ]
    for index in indexes[1:]:
        if (
            not index.equals(indexes[0])
            and index.is_unique
            and index.isin(indexes[0]).all()
        ):
            raise InputError(
                "The columns have the same pandas index in different orders. Align "
                "them first."
            )
    return next(iter(lengths.values()))


def checked_weights(weights: Any, rows: int) -> Floats:
    if weights is None:
        return NO_FLOATS
    weight = np.asarray(weights)
    weight = weight.astype(np.float64) if weight.dtype.kind in "biuf" else NO_FLOATS
    if (
        weight.shape != (rows,)
        or not ((weight >= 0) & (weight < np.inf)).all()
        or not weight.any()
    ):
        raise InputError(
            f"The weights must be {rows:,} finite numbers, none negative and not all "
            "zero."
        )
    return weight
