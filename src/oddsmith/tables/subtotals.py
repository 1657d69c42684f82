"""Rows of subtotals among the data, which would be fitted as if they were cases.

The word alone proves nothing: "Total" and "Subtotal" are also kinds of surgery. So
the figures beside it must add up the rows above.
"""

import itertools
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from ..errors import InputError
from . import numerals
from .layout import TOTAL, Row, blank

# A spreadsheet labels them "North Total", in its own language.
_MARK = re.compile(rf"\b({TOTAL.pattern}|ergebnis|集計)\b")
_STEMS = ("tota", "sum", "gesamt", "ergebnis", "計", "计")
MOST_ROWS, MOST_BYTES = 10_000, 1 << 20  # that are searched, in a sheet and in text
_ROUNDING = 2e-3  # of figures that were saved as they are shown


def may_hold(text: str) -> bool:
    """A quick look, which spares most files the search."""
    text = text.lower()
    return any(stem in text for stem in _STEMS) and bool(_MARK.search(text))


def refuse(rows: Iterable[Row], origin: str) -> None:
    """Raise if the first marked row is a subtotal. A last row is left to `is_total`."""
    above: list[Row] = []
    filled = (row for row in rows if not blank(row))
    for row in filled:
        if may_hold("\0".join(row)):
            if len(above) > 1 and next(filled, None) and _adds_up(row, above):
                label = next(cell for cell in row if may_hold(cell))
                raise InputError(
                    f'In {origin}, the row marked "{label.strip()}" adds up the '
                    f"{len(above):,} rows above it, so it is not data. Remove the rows "
                    "of subtotals."
                )
            return
        above.append(row)


def _adds_up(row: Row, above: list[Row]) -> bool:
    """Whether some of its figures are sums of several, and any others are means."""
    columns = itertools.zip_longest(row, *above, fillvalue="")
    cells = pl.Series([cell.strip() for column in columns for cell in column])
    for mark in ".,":
        values = numerals.loosely(cells, mark).reshape(-1, 1 + len(above))
        values = values[np.isfinite(values[:, 0])]
        own, rest = values[:, 0], values[:, 1:]
        total, count = np.nansum(rest, axis=1), np.isfinite(rest).sum(axis=1)
        summed = np.isclose(total, own, _ROUNDING, 0)
        several = np.count_nonzero(np.nan_to_num(rest), axis=1) > 1
        averaged = np.isclose(total, own * count, _ROUNDING, 0)
        if (summed & several & (own != 0)).any() and (summed | averaged).all():
            return True
    return False
