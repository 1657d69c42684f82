"""The saved model: one zip of versioned JSON and .npy arrays. No pickle, no code."""

import io
import json
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..methods.outside import OutsideFit
from ..methods.scattered import ScatteredFit
from ..tables.writing import replacing
from . import codec, integrity, summary
from .assessment import Assessment
from .explanation import Explanation
from .predictor import Predictor

FORMAT = 1
MOST_BYTES = 8 << 30  # unpacked
MOST_JSON_BYTES = 64 << 20
_MANIFEST = "model.json"


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """All that a model is, apart from its training rows."""

    method: str
    options: dict[str, bool | int | float | str]
    predictor: Predictor
    rows: int
    notes: tuple[str, ...]  # about the data; the fit has its own
    assessment: Assessment | None
    explanations: tuple[Explanation, ...] = ()


def save(record: Record, path: str | os.PathLike[str]) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        _write(record, file)


def load(path: str | os.PathLike[str]) -> Record:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path is {path!r:.40}. Give the name of a model file.")
    try:
        with Path(path).expanduser().open("rb") as file:
            return _read(file, str(path))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path."
        ) from None


def to_bytes(record: Record) -> bytes:
    _write(record, file := io.BytesIO())
    return file.getvalue()


def from_bytes(content: bytes) -> Record:
    return _read(io.BytesIO(content), "The pickle")


def _write(record: Record, file: IO[bytes]) -> None:
    if isinstance(record.predictor.fit, OutsideFit):
        raise InputError(
            f"Cannot save {record.method}: a model file holds no code, so it can hold "
            "only oddsmith's own methods. Use od.BayesDecision, and pickle that."
        )
    if isinstance(fit := record.predictor.fit, ScatteredFit):
        record = replace(record, predictor=replace(record.predictor, fit=fit.whole()))
    arrays: list[NDArray[Any]] = []
    manifest = {"oddsmith_format": FORMAT, "model": codec.encode(record, arrays)}
    content = json.dumps(
        manifest, ensure_ascii=False, allow_nan=False, indent=1
    ).encode()
    size = len(content) + sum(array.nbytes + 256 for array in arrays)
    if len(content) > MOST_JSON_BYTES or size > MOST_BYTES:
        raise InputError(
            f"The model takes {size:,} bytes, more than a model file may hold. Fit it "
            "on fewer rows, or with fewer levels and classes."
        )
    # Entries keep zip's default date, so the same model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), content, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(
                zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True
            ) as entry:
                np.save(entry, array, allow_pickle=False)


def _read(file: IO[bytes], name: str) -> Record:
    packed = file.seek(0, os.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(archive, packed)
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := manifest["oddsmith_format"]) != FORMAT:
                raise _Refusal(
                    f"is in model format {version!r:.20}, and this release reads "
                    f"format {FORMAT}. Upgrade oddsmith to open it."
                )

            def array(number: int) -> NDArray[Any]:
                content = io.BytesIO(archive.read(f"{number}.npy"))
                return np.asarray(np.load(content, allow_pickle=False))

            record: Record = codec.decode(manifest["model"], Record, array)
        integrity.check(record)
        summary.body(record.predictor)
    except _Refusal as refusal:
        raise InputError(f"{name} {refusal}") from None
    except Exception as error:  # zip, JSON, NumPy and the checks each have their own
        raise InputError(
            f"{name} is not an oddsmith model, or it is damaged ({str(error)[:100]}). "
            "Give a file that --save or Model.save wrote."
        ) from None
    return record


class _Refusal(Exception):
    """The file may be sound, but this release will not open it."""


def _check_size(archive: zipfile.ZipFile, packed: int) -> None:
    """Before anything is unpacked. Arrays are stored plain, so they expand little."""
    size, limit = (
        sum(entry.file_size for entry in archive.infolist()),
        MOST_JSON_BYTES + 100 * packed,
    )
    if archive.getinfo(_MANIFEST).file_size > MOST_JSON_BYTES:
        size, limit = archive.getinfo(_MANIFEST).file_size, MOST_JSON_BYTES
    if size > (limit := min(limit, MOST_BYTES)):
        raise _Refusal(
            f"unpacks to {size:,} bytes, and the limit for it is {limit:,}. Give a "
            "file that --save or Model.save wrote."
        )
