"""When two spellings are the same label, or the same column name."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from ..decisions.labels import Label, text

# Missing among numbers. Among text they may be categories, such as a region "NA".
MISSING_WORDS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none"))

# Padding that `str.strip` leaves: NUL, the zero-width space, the byte-order mark.
_INVISIBLE = "\0\u200b\ufeff"
_WHOLE = re.compile(r"0*([0-9]+)(?:\.0+)?")


def cleaned(word: str) -> str:
    """Without padding, and with accents composed. No reader could see a change."""
    return unicodedata.normalize("NFC", word.strip().strip(_INVISIBLE).strip())


def folded(word: str) -> str:
    """Also without letter case, character width and repeated spaces."""
    return " ".join(unicodedata.normalize("NFKC", cleaned(word)).casefold().split())


def usual_spellings(words: Sequence[str], counts: Iterable[int]) -> dict[str, str]:
    """For each word, the commonest of those that fold alike. Ties go by sort order."""
    total: dict[str, int] = {}
    for word, count in zip(words, counts, strict=True):
        total[word] = total.get(word, 0) + count
    first: dict[str, str] = {}
    ranked = sorted(total, key=lambda word: (-total[word], word))
    return {word: first.setdefault(folded(word), word) for word in ranked}


def recognised(
    words: Sequence[str], known: Sequence[Label], *, exact: bool = False
) -> dict[str, Label]:
    """The `known` label that each word stands for, where it can only be one.

    A code also matches without its leading zeros, which spreadsheets remove.
    """
    spelled = {text(label): label for label in known}
    found = {word: spelled[word] for word in words if word in spelled}
    rest = [word for word in words if word not in found]
    if rest and not exact:
        alike: dict[str, list[Label]] = {}
        for word, label in spelled.items():
            alike.setdefault(_loosely(word), []).append(label)
        for word in rest:
            if len(labels := alike.get(_loosely(word), [])) == 1:
                found[word] = labels[0]
    return found


def _loosely(word: str) -> str:
    whole = _WHOLE.fullmatch(word)
    return whole[1] if whole else folded(word)
