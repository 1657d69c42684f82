"""The saved model: one zip of versioned JSON and .npy arrays. No pickle, no code."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..methods.outside import OutsideFit
from ..tables.writing import replacing
from . import codec
from .assessment import Assessment
from .explanation import Explanation
from .predictor import Predictor

FORMAT = 1
MOST_BYTES = 8 << 30  # unpacked
_MOST_JSON_BYTES = 64 << 20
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
    arrays: list[NDArray[Any]] = []
    manifest = {"oddsmith_format": FORMAT, "model": codec.encode(record, arrays)}
    # Entries keep zip's default date, so the same model always gives the same bytes.
    with zipfile.ZipFile(file, "w") as archive:
        content = json.dumps(manifest, ensure_ascii=False, allow_nan=False, indent=1)
        archive.writestr(zipfile.ZipInfo(_MANIFEST), content, zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(
                zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True
            ) as entry:
                np.save(entry, array, allow_pickle=False)


def _read(file: IO[bytes], name: str) -> Record:
    try:
        with zipfile.ZipFile(file) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            if (
                size > MOST_BYTES
                or archive.getinfo(_MANIFEST).file_size > _MOST_JSON_BYTES
            ):
                raise InputError(
                    f"{name} unpacks to {size:,} bytes, which is past the limit for a "
                    "model."
                )
            manifest = json.loads(archive.read(_MANIFEST))
            if (version := manifest["oddsmith_format"]) != FORMAT:
                raise InputError(
                    f"{name} is in model format {version}, and this release reads "
                    "format "
                    f"{FORMAT}. Upgrade oddsmith to open it."
                )

            def array(number: int) -> NDArray[Any]:
                return np.asarray(
                    np.load(
                        io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False
                    )
                )

            record: Record = codec.decode(manifest["model"], Record, array)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        codec.Malformed,
        LookupError,
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{name} is not an oddsmith model, or it is damaged ({error}). "
            "Give a file that --save or Model.save wrote."
        ) from None
    return record
