"""Numbers from text, with a decimal point or a decimal comma.

Most cells can be read in only one way. Those like 1.234 and 1,234 cannot, and are
settled by the other cells of the column, or else by a count of hints: the other
columns (2), the separator (1) and the training data (1). Where the hints fall
short the cell is refused, and where they only just suffice the user is told.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from ..compute.jit import Bools, Floats, Ints
from . import forking
from .spelling import MISSING_WORDS
from .table import ReadOptions, option

_SIGN = {".": 1, ",": -1, "": 0}
_TYPESET = dict(
    zip(
        "０１２３４５６７８９．，＋－−–\u00a0\u202f\u2009’",
        "0123456789.,+---   '",
        strict=True,
    )
)
_DEBIT = r"^\(([0-9][^()]*)\)$|^([0-9][0-9., ']*)-$"  # as accountants write -1.5
_CURRENCY = "[$€£¥￥₹₩]"


def _pattern(decimal: str, thousands: str) -> str:
    d, t = re.escape(decimal), f"[{thousands} ']"
    # Groups of two before the last three are the Indian way: 12,34,567.
    grouped = rf"[1-9][0-9]{{0,2}}(?:{t}[0-9]{{3}})+"
    grouped += rf"|[1-9][0-9]?(?:{t}[0-9]{{2}})+{t}[0-9]{{3}}"
    plain = rf"(?:[0-9]+(?:{d}[0-9]*)?|{d}[0-9]+)(?:[eE][-+]?[0-9]+)?"
    return rf"^[-+]?(?:{plain}|(?:{grouped})(?:{d}[0-9]*)?|(?i:inf|infinity))$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_OTHER = {".": ",", ",": "."}
TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = rf"^(?:[-+]?[0-9]{{1,3}}|{TWO_WAYS.pattern}|)$"
# A code and not a quantity: it has a leading zero, or more digits than a float.
CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


class Numerals(NamedTuple):
    values: Floats  # NaN where a word could not be read
    alike: Bools  # the words that are meant as numbers, readable or not
    doubts: dict[int, str]  # why a word that is meant as a number was not read
    mark: str  # the decimal mark, or "" if nothing showed it
    guess: str | None = None  # a reading that the user should hear of


def lean_of(cells: Iterable[str], separator: str = "") -> int:
    """How much a sample of cells, and their separator, speak for a decimal point."""
    point, comma = (re.compile(pattern).match for pattern in _PATTERNS.values())
    marked = {cell.strip() for cell in cells if "." in cell or "," in cell}
    shown = {bool(point(cell)) - bool(comma(cell)) for cell in marked}
    return 2 * sum(shown) + {",": 1, ";": -1}.get(separator, 0)


def maybe_grouped(cells: Iterable[str]) -> bool:
    """Whether all could be whole numbers, as 950 and 1.200 could."""
    return all(re.match(_GROUPED, c) or c.lower() in MISSING_WORDS for c in cells)


def _mark_of(lean: int) -> str:
    return "." if lean > 0 else "," if lean < 0 else ""


def read(
    words: Sequence[str],
    counts: Ints,
    options: ReadOptions,
    lean: int,
    habit: str = "",
    *,
    commas: bool = False,
) -> Numerals:
    """Read one column's distinct `words`.

    `habit` is the training data's mark, and `commas` says that commas separate cells.
    """
    forking.require_threads("look for numbers in text")
    cells = _bare(pl.Series(words, dtype=pl.String))
    debits = cells.str.contains(_DEBIT).to_numpy()
    shares = cells.str.ends_with("%").to_numpy()
    if not (debits | shares).any():
        return _by_marks(words, cells, counts, options, lean, habit, commas)
    cells = cells.str.replace(" ?%$", "").str.replace(_DEBIT, "-${1}${2}")
    found = _by_marks(words, cells, counts, options, lean, habit, commas)
    values, doubts = found.values / np.where(shares, 100, 1), found.doubts
    shares = shares & found.alike
    if (values[found.alike & ~shares] != 0).any():  # next to 5%, is 7 seven or 700%?
        values[shares] = np.nan
        why = "but other numbers in its column have no % sign. Write all alike"
        doubts = doubts | dict.fromkeys(np.flatnonzero(shares).tolist(), why)
    guess = found.guess
    for at in np.flatnonzero((debits | shares) & (np.abs(values) > 0))[:1]:
        guess = f'"{words[at]}" was read as {values[at]:.10g}. {guess or ""}'.strip()
    return Numerals(values, found.alike, doubts, found.mark, guess)


def read_plain(
    cells: pl.Series, options: ReadOptions, lean: int, habit: str = ""
) -> tuple[Floats, str] | None:
    """A long column and its mark at one cast, if no cell leaves `read` a decision."""
    mark = options.decimal_mark or ("," if lean < -1 else "." if lean >= 0 else "")
    if not mark or options.missing or habit == _OTHER[mark]:
        return None
    first = cells.item(0) or ""
    if first[:1].isalpha() and first.lower() not in MISSING_WORDS:  # plainly a label
        return None
    for part in (cells.head(100), cells):  # most other columns show it at once
        if part.str.contains(rf"^0[0-9]|^[0-9]{{16}}|[{_OTHER[mark]}]").any():
            return None
        pointed = part.str.replace(",", ".", literal=True) if mark == "," else part
        values = pointed.cast(pl.Float64, strict=False)
        others = part.filter(values.is_null()).drop_nulls().str.to_lowercase()
        if not others.is_in([*MISSING_WORDS, ""]).all():
            return None
    if mark == "." and not options.decimal_mark:
        written = cells.filter(values.is_finite())
        dotted = written.str.contains(".", literal=True)
        if dotted.any() and not dotted.all() and written.str.contains(_GROUPED).all():
            return None
    return values.to_numpy(), options.decimal_mark or _mark_of(lean)


def loosely(cells: pl.Series, mark: str) -> Floats:
    """Each cell as a number with that decimal mark, or NaN. Nothing is checked."""
    return _values(_bare(cells), mark)


def _by_marks(
    words: Sequence[str],
    cells: pl.Series,
    counts: Ints,
    options: ReadOptions,
    lean: int,
    habit: str,
    commas: bool,
) -> Numerals:
    by_mark = {mark: _values(cells, mark) for mark in _PATTERNS}
    fits = {mark: ~np.isnan(values) for mark, values in by_mark.items()}
    only = {mark: fits[mark] & ~fits[_OTHER[mark]] for mark in fits}
    shown = [mark for mark in only if only[mark].any()]
    score = lean + _SIGN[habit]
    own = max(
        shown, key=lambda m: (counts[only[m]].sum(), _SIGN[m] * score), default=""
    )
    two_ways = fits["."] & fits[","] & (by_mark["."] != by_mark[","])
    # One mistyped 2,50 must not turn every 1,500 against the training data's mark.
    if (
        habit
        and own == _OTHER[habit]
        and _SIGN[own] * score < 2
        and counts[only[own]].sum() <= counts[two_ways].sum()
    ):
        own, shown = habit, list(_PATTERNS)
    mark = options.decimal_mark or own or _mark_of(score)
    values = by_mark[mark or "."].copy()
    why = f'but the decimal mark of its column is "{mark}". Correct the cell'
    doubts = dict.fromkeys(np.flatnonzero(only[_OTHER[mark or "."]]).tolist(), why)

    guess = None
    if own == mark == "," != habit and lean > -2 and not options.decimal_mark:
        at = int(only[","].argmax())  # where commas separate, 1,2 may be a list
        guess = f'"{words[at]}" was read as {values[at]:.10g}.'
    for sign in ".," if two_ways.any() and not options.decimal_mark else "":
        signed = cells.str.contains(sign, literal=True).to_numpy()
        if not (which := np.flatnonzero(two_ways & signed)).size:
            continue
        # Whoever writes 950 and not 950.000 may well mean 1200 by 1.200.
        grouped = (
            sign == (mark or ".") == "."
            and not commas
            and score < 3
            and (fits["."] & ~signed).any()
            and maybe_grouped(cells.filter(fits["."] | fits[","]))
        )
        if len(shown) > 1 or grouped or not (own or _settled(sign, lean, habit)):
            values[which] = np.nan
            why = (
                f'in which "{sign}" could mark decimals or thousands. Say which mark '
                f"is the decimal one, as in {option('decimal', sign)}"
            )
            doubts |= dict.fromkeys(which.tolist(), why)
            continue
        usual = mark in ("", habit) or sign == mark == "."
        # A cell like 1.234,5 leaves no doubt, nor does 2,5 in a file of such.
        if not usual and not (
            (only[mark] & signed).any() and (sign != mark or lean < -1)
        ):
            guess = (
                f'"{words[which[0]]}" was read as {values[which[0]]:.10g}. If that '
                f"is wrong, give {option('decimal', _OTHER[mark])}."
            )
    return Numerals(values, fits["."] | fits[","], doubts, mark, guess)


def _settled(sign: str, lean: int, habit: str) -> bool:
    """Whether hints from outside the column suffice for cells with this `sign`."""
    score = lean + _SIGN[habit]
    if score * _SIGN[habit] == -1:  # one mistyped cell elsewhere could have done that
        return False
    if sign == ",":
        return score != 0
    # 1.234 is seldom meant as 1234, so that reading takes more than one hint.
    return score > 0 or score < -1 or not (lean or habit)


def _bare(cells: pl.Series) -> pl.Series:
    """In ASCII, and without the currency sign if the column has just one."""
    if not cells.str.contains(r"[^ -~]|\$").any():
        return cells
    cells = cells.str.replace_many(_TYPESET)
    if cells.str.extract(f"({_CURRENCY})").drop_nulls().n_unique() == 1:
        return cells.str.replace(f"^([-+(]?){_CURRENCY} ?| ?{_CURRENCY}$", "${1}")
    return cells


def _values(cells: pl.Series, mark: str) -> Floats:
    bare = cells.str.replace_many({_OTHER[mark]: "", " ": "", "'": "", mark: "."})
    values = bare.cast(pl.Float64, strict=False).to_numpy()
    return np.where(cells.str.contains(_PATTERNS[mark]).to_numpy(), values, np.nan)
