"""Cutting delimited text into pieces, each of which ends where a record does."""

import codecs
import csv
import io
from collections.abc import Iterator
from typing import IO

import numpy as np

from ..errors import NeedsWholeTable
from . import records
from .table import option

HEAD_BYTES = 1 << 20


def chunks(
    file: IO[bytes], name: str, encoding: str | None, size: int
) -> Iterator[bytes]:
    """The content as UTF-8. An encoding is not guessed from a part of a file."""
    chunk = file.read(size)
    if encoding is None and chunk[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    decoder = codecs.getincrementaldecoder(encoding or "utf-8")()
    try:
        while chunk:
            if encoding:
                yield decoder.decode(chunk).encode()
            else:
                if not chunk.isascii() or decoder.getstate()[0]:
                    decoder.decode(chunk)
                if b"\0" in chunk[:2]:
                    raise UnicodeError
                yield chunk
            chunk = file.read(size)
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise NeedsWholeTable(
            f"{name} is not in {encoding or 'UTF-8'}. Name its encoding, as in "
            f"{option('encoding', 'cp1252')}."
        ) from None


def head(rest: Iterator[bytes]) -> tuple[bytes, bytes]:
    """Whole lines from which to tell the layout, and what was read beyond them."""
    text = b""
    for chunk in rest:
        if len(text := text + chunk) >= HEAD_BYTES:
            cut = text.rfind(b"\n") + 1 or text.rfind(b"\r") + 1 or len(text)
            return text[:cut], text[cut:]
    return text, b""


def pieces(rest: Iterator[bytes], separator: str, padded: bool) -> Iterator[bytes]:
    """The text after a header, in pieces that each end in a record with content.

    So the file's last record, which may be a row of totals, is in the last piece,
    and empty lines are dropped from the end of the file only.
    """
    text = b""
    for chunk in rest:
        if cut := _cut(text, separator, padded):
            yield text[:cut]
        text = text[cut:] + chunk
    yield text


def line_count(text: bytes) -> int:
    # NumPy counts several times faster than `bytes` does.
    count = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
    return count + text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else count


def _cut(text: bytes, separator: str, padded: bool) -> int:
    """Where to end a piece; 0 if it holds too little."""
    empty = b' \t\r\n"' + separator.encode()
    last = _content_end(text, len(text), empty)
    cut = text.rfind(b"\n", 0, last) + 1
    cut = text.find(b"\n", _content_end(text, cut, empty), cut) + 1
    octets = np.frombuffer(text, np.uint8, cut)
    if cut and (text.find(b'"', 0, cut) < 0 or records.survey(octets, separator, 1)):
        return cut
    # That was within quotes, or there are stray ones, which only `csv` can tell.
    lines = io.StringIO(text.decode(errors="surrogateescape"), newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
    ends = [0, 0]
    try:
        for cells in reader:
            if "".join(cells).strip():
                ends = [ends[1], reader.line_num]
    except csv.Error:  # a quote that never closes, of which the reader will tell
        ends[0] = reader.line_num
    return len("".join(lines[: ends[0]]).encode(errors="surrogateescape"))


def _content_end(text: bytes, stop: int, empty: bytes) -> int:
    while stop and text[stop - 1] in empty:
        stop -= 1
    return stop
