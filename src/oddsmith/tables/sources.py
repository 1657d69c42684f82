"""From a name to bytes: a file, a glob, standard input or an example."""

import glob
import gzip
import math
import mmap
import os
import sys
import zlib
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

import numpy as np

from ..errors import InputError, suggestion
from .table import option

EXAMPLES = ("carseats", "default")

# Not utf_16_le or utf_16_be: with no byte-order mark, almost any bytes pass for them.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "cp932"]
_MAP_FROM = 1 << 20  # bytes; a smaller file is simply read


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    name: str
    encoding: str = field(default="", kw_only=True)  # of the file, unless plain ASCII
    content: bytes | mmap.mmap
    path: Path | None = None  # of a file that holds exactly the `content`
    # Where the content is a file's header and then a piece of the rest:
    lines_before: int = 0  # that were left out in between
    continues: bool = False

    @property
    def for_polars(self) -> Path | bytes:
        return self.path or bytes(self.content)


def as_path(name: str | os.PathLike[str]) -> Path:
    """With ~ for the home folder. `Path.expanduser` would fail on "~draft.csv"."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def expand(name: str) -> list[str]:
    """The files that a name stands for. One that exists is never taken as a glob."""
    if not name or "\n" in name or "\0" in name:
        raise InputError(
            f"{name[:40]!r} is not a path. Give a file's name, or a table."
        )
    path = as_path(name)
    if not any(sign in name for sign in "*?[") or path.exists():
        return [name]
    found = glob.glob(str(path), recursive=True)  # noqa: PTH207 (may be absolute)
    # Excel keeps a lock file, ~$name.xlsx, beside an open workbook.
    files = [f for f in found if Path(f).is_file() and Path(f).name[:2] != "~$"]
    if not files:
        raise InputError(f"No file matches {name}. Check the path.")
    return sorted(files)


def load(name: str) -> Source:
    """The content, unpacked if it is gzipped."""
    try:
        source = _open(name)
        if source.content[:2] == b"\x1f\x8b":
            source = Source(source.name, gzip.decompress(source.content))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {name} ({error}). Copy it again.") from None
    except IsADirectoryError:
        raise InputError(
            f"{name} is a folder. Give a file, or a glob such as "
            f'"{Path(name) / "*.csv"}".'
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot read {name}: {error.strerror}. Check the path."
        ) from None
    return source


def as_utf8(source: Source, encoding: str | None) -> tuple[Source, tuple[str, ...]]:
    """The source as Polars needs it, with a note if its encoding was a guess."""
    if encoding is None:
        octets = np.frombuffer(source.content, np.uint8)
        if octets.max(initial=0) < 128 and octets[:2].all():
            return source, ()
        import charset_normalizer

        # Its measure of mess is made for prose, so no table is rejected for that.
        matches = charset_normalizer.from_bytes(
            bytes(source.content), cp_isolation=_ENCODINGS, threshold=math.inf
        )
        if (best := matches.best()) is None:
            raise InputError(
                f"{source.name} is not a workbook, Parquet, Arrow, or text in a usual "
                "encoding. If it is text, name its encoding, as in "
                f"{option('encoding', 'cp1251')}."
            )
        fitting = {name for match in matches for name in match.could_be_from_charset}
        if fitting & {"ascii", "utf_8"} and not best.encoding.startswith("utf_16"):
            return replace(source, encoding="utf_8"), ()
        note = (
            f"{source.name} was read as {best.encoding}. If its text looks wrong, name "
            "the encoding with --read encoding=NAME."
        )
        notes = () if best.encoding.startswith("utf") else (note,)
        return Source(source.name, str(best).encode(), encoding=best.encoding), notes
    try:
        content = str(source.content, encoding).encode()
        return Source(source.name, content, encoding=encoding), ()
    except UnicodeError as error:
        raise InputError(
            f"{source.name} is not in {encoding} ({error}). Name another encoding."
        ) from None


def _open(name: str) -> Source:
    if name == "-":
        return Source("standard input", sys.stdin.buffer.read())
    if name.startswith("example:"):
        example = name.removeprefix("example:")
        if example not in EXAMPLES:
            raise InputError(
                f'There is no example "{example}". {suggestion(example, EXAMPLES)}'
            )
        folder = resources.files(__package__) / "examples"
        return Source(name, (folder / f"{example}.csv").read_bytes())
    path = as_path(name)
    with path.open("rb") as file:
        if path.stat().st_size < _MAP_FROM:  # as is a pipe's
            return Source(name, file.read())
        return Source(name, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), path)
