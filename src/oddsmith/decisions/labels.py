"""Class labels: coding them, writing them, and finding one by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..compute.jit import Ints
from ..errors import InputError, listed, suggestion

Label = str | int | float | bool

_FEW_LEVELS = 12

_NARROW = 1 << 12  # integers within this range are counted, not sorted


def text(label: object) -> str:
    """How a label is printed and matched: 1.0 and 1 are both "1"."""
    if (
        isinstance(label, float | np.floating)
        and label.is_integer()
        and abs(float(label)) < 2**53
    ):
        return str(int(label))
    return str(label)


def position(name: object, labels: Sequence[Any], role: str) -> int:
    """Where the label called `name` stands. `role` says who asks, for the message."""
    texts = [text(label) for label in labels]
    wanted = text(name)
    if wanted in texts:
        return texts.index(wanted)
    if not isinstance(labels[0], str):  # "true" or "1.0", typed on a command line
        spelled = {"true": "1", "false": "0"}.get(wanted.lower(), wanted)
        for at, label in enumerate(labels):
            if _number(spelled) == float(label):
                return at
    raise InputError(
        f'{role} names "{wanted}", which is not one of {listed(texts, most=12)}. '
        + suggestion(wanted, texts)
    )


def encode(values: Any, role: str) -> tuple[NDArray[Any], Ints]:
    """The sorted distinct labels, and each value's position among them."""
    if hasattr(values, "factorize") and values.dtype.kind not in "biuf":
        codes, found = values.factorize()  # pandas hashes its own strings fastest
        if codes.min(initial=0) < 0:
            raise _missing(role, int(codes.argmin()))
        labels, order = encode(np.asarray(found), role)
        return labels, order[codes]
    array = as_labels(values)
    if array.ndim != 1:
        raise InputError(
            f"{role} must be one column of labels, not of shape {array.shape}."
        )
    if array.dtype.kind == "O":
        return _encode_objects(array, role)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise _missing(role, int(np.isnan(array).argmax()))
    if (span := narrow_range(array)) is not None:
        codes = np.subtract(array, span.start, dtype=np.int64, casting="unsafe")
        labels = np.array(span).astype(array.dtype)
        if len(span) <= 2 or (present := np.bincount(codes) > 0).all():
            return labels, codes
        return labels[present], (np.cumsum(present) - 1)[codes]
    # Sorting a sample and looking the rest up beats sorting everything.
    labels = np.unique(array[:: array.size // 1000 | 1])
    codes = places_among(labels, array)
    if (missed := labels.take(codes, mode="clip") != array).any():
        labels = np.union1d(labels, array[missed])
        codes = places_among(labels, array)
    return labels, codes


def places_among(levels: ArrayLike, values: NDArray[Any]) -> Ints:
    """`np.searchsorted`, which on a few levels spends its time on missed branches."""
    levels = np.asarray(levels)
    if levels.size > _FEW_LEVELS or values.size < 2000 or values.dtype.kind != "f":
        return np.searchsorted(levels, values)
    places = np.full(values.shape, levels.size, np.uint8)
    for level in levels:
        places -= values <= level
    return places.astype(np.int64)


def firsts(values: NDArray[Any]) -> Ints:
    """The first row of each distinct value."""
    early = np.unique(values[:200], return_index=True)
    later = np.flatnonzero(~np.isin(values, early[0]))  # mostly none, so no long sort
    return np.append(early[1], later[np.unique(values[later], return_index=True)[1]])


def as_labels(values: Any) -> NDArray[Any]:
    """As an array, without NumPy's turning a NaN among words into the word "nan"."""
    array = np.asarray(values)
    mixed = (
        array.dtype.kind == "U"
        and isinstance(values, list)
        and set(map(type, values)) & {float, int}
    )
    return np.array(values, object) if mixed else array


def narrow_range(array: NDArray[Any]) -> range | None:
    """The range of an array of integers or booleans, if it is a short one."""
    if array.dtype.kind not in "biu" or not array.size:
        return None
    low, high = int(array.min()), int(array.max())
    return range(low, high + 1) if high - low < _NARROW and high < 2**63 else None


def _encode_objects(array: NDArray[Any], role: str) -> tuple[NDArray[Any], Ints]:
    items = array.tolist()
    distinct = set(items)
    for item in distinct:
        if item is None or type(item).__name__ == "NAType" or item != item:
            raise _missing(
                role, next(i for i, other in enumerate(items) if other is item)
            )
    try:
        labels = sorted(distinct)
    except TypeError:
        kinds = listed(sorted({type(item).__name__ for item in distinct}))
        raise InputError(
            f"{role} mixes the types {kinds}. Use one type of label."
        ) from None
    code = {label: at for at, label in enumerate(labels)}
    return np.array(labels, object), np.fromiter(
        map(code.__getitem__, items), np.int64, len(items)
    )


def _missing(role: str, row: int) -> InputError:
    return InputError(
        f"{role} is missing (NaN) at row index {row}. Drop such rows first."
    )


def _number(spelled: str) -> float:
    try:
        return float(spelled)
    except ValueError:
        return np.nan
