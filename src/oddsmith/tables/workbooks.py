"""A sheet of a workbook. Cells keep the types that the spreadsheet gave them."""

import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..decisions.labels import text
from ..errors import InputError, listed, suggestion
from . import subtotals
from .layout import HEAD_ROWS, Selection, blank, choose_in_file, find_header, is_total
from .numerals import lean_of
from .objects import series_of
from .sources import Source
from .table import Part, ReadOptions, Table, option


class _Sheet(NamedTuple):
    name: str
    rows: list[list[Any]]
    header: int
    matches: int  # how many wanted columns the header holds


def read(source: Source, selection: Selection, options: ReadOptions) -> Table:
    """The sheet that was asked for, or else the first with the wanted columns."""
    sheets = _sheets(source, selection, options)
    if not sheets:
        raise InputError(f"{source.name} is empty. It needs a header and some rows.")
    sheet = max(sheets, key=lambda found: found.matches)
    rivals = [s.name for s in sheets if s is not sheet and s.matches == sheet.matches]
    origin = f'sheet "{sheet.name}" of {source.name}'
    numbers = [
        at + 1
        for at in range(sheet.header + 1, len(sheet.rows))
        if any(not isinstance(cell, str) or cell.strip() for cell in sheet.rows[at])
    ]
    rows = [sheet.rows[number - 1] for number in numbers]
    first = rows[: subtotals.MOST_ROWS]
    if subtotals.may_hold("\0".join(c for r in first for c in r if isinstance(c, str))):
        subtotals.refuse(map(_words, first), origin)
    sample = [_words(row) for row in rows[:HEAD_ROWS]]
    chosen, unnamed = choose_in_file(
        _words(sheet.rows[sheet.header]), sample, selection, origin
    )
    columns = [
        series_of(name, [_value(row[at]) for row in rows], options.decimal_mark)
        for name, at in chosen.items()
    ]
    notes = [
        f"Read {origin}, and not {listed(rivals, word='or')}. To choose, give "
        f"{option('sheet', rival)}."
        for rival in rivals[:1]
    ]
    total = bool(rows) and is_total(_words(rows[-1]), sample[: len(rows) - 1])
    return Table(
        pl.DataFrame(columns),
        len(rows),
        origin,
        (Part(origin, "row", np.array(numbers, np.int64)),),
        options=options,
        notes=tuple(notes),
        lean=lean_of(c for row in rows[:HEAD_ROWS] for c in row if isinstance(c, str)),
        unnamed=unnamed,
        totals=(len(rows) - 1,) * total,
        skipped=numbers[-1] - sheet.header - 1 - len(rows) if rows else 0,
    )


def _sheets(source: Source, selection: Selection, options: ReadOptions) -> list[_Sheet]:
    import python_calamine as calamine

    found = []
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(source.content))
        visible = calamine.SheetVisibleEnum.Visible
        names = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == visible
        ]
        if options.sheet is not None:
            names = [_named(options.sheet, book.sheet_names, source.name)]
        for name in names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            start = (options.header or 1) - 1
            head = [_words(row) for row in rows[start : start + HEAD_ROWS]]
            if not all(map(blank, head)):
                at, matches = find_header(
                    head[:1] if options.header else head, selection.wanted
                )
                # With no names to go by, a sheet of one column is taken for notes.
                wide = not selection.wanted and sum(map(bool, head[at])) > 1
                found.append(_Sheet(name, rows, start + at, matches + wide))
    except calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {source.name} as a workbook ({error}). Save it again as xlsx "
            "with no password, or unpack it if it is an archive."
        ) from None
    return found


def _named(sheet: str | int, names: Sequence[str], origin: str) -> str:
    if str(sheet) in names:
        return str(sheet)
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise InputError(
        f'There is no sheet "{sheet}" in {origin}. {suggestion(str(sheet), names)}'
    )


def _words(row: Sequence[Any]) -> list[str]:
    return list(map(text, row))


def _value(cell: Any) -> Any:
    """A spreadsheet has only floats, but a kept identifier 17 must not become 17.0."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell
