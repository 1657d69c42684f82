"""Where the table lies in a file's first rows, and which column is which.

The header is the row that holds the wanted columns, so a title may stand above it.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..errors import AbsentColumn, InputError, suggestion, warn
from .spelling import cleaned, folded

HEAD_ROWS = 200  # the header is looked for in this many

Row = Sequence[str]

_SUBTOTAL = re.compile(r"sub[- ]?totals?|zwischensumme|sous-total|小計|小计")
TOTAL = re.compile(
    r"(grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal"
    rf"|合計|総計|合计|总计|{_SUBTOTAL.pattern}"
)


@dataclass(frozen=True, slots=True)
class Selection:
    """What the caller asks of a table."""

    wanted: Sequence[str]
    everything: bool = False
    verbatim: Collection[str] = ()


def blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The header's position in `rows`, and how many of the `wanted` it holds."""
    filled = [{at for at, cell in enumerate(row) if cell.strip()} for row in rows]
    # A title or a line of details does not span the columns that several rows use.
    # The header does, but for the first, which is often left without a name.
    uses = Counter(at for used in filled for at in used)
    span = set(sorted(at for at in uses if uses[at] > 1)[1:])
    keys = set(map(folded, wanted))
    ranks = []
    for row, used in zip(rows, filled, strict=True):
        matches = len(keys.intersection(map(folded, row))) if keys else 0
        ranks.append((matches, bool(used) and span <= used))
        if ranks[-1] == (len(keys), True):
            break
    return ranks.index(best := max(ranks)), best[0]


def choose(
    header: Row, selection: Selection, origin: str, *, loosely: bool = True
) -> dict[str, int]:
    """The position of each column to read, under the name that the caller knows.

    `loosely`, a name also matches in another case or spacing, if only one does.
    """
    names = [cleaned(cell) for cell in header] if loosely else list(header)
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        places.setdefault(name, []).append(at)
    chosen = {name: places[name] for name in selection.wanted if name in places}
    taken = {at for found in chosen.values() for at in found}
    absent = [name for name in selection.wanted if name not in chosen]
    alike: dict[str, list[int]] = {}
    for at, name in enumerate(names if absent and loosely else ()):
        if at not in taken:
            alike.setdefault(folded(name), []).append(at)
    for name in absent:
        if not (found := alike.pop(folded(name), None)):
            others = [other for other in names if other]
            hint = suggestion(name, others) if others else "It has no column names."
            raise AbsentColumn(f'There is no column "{name}" in {origin}. {hint}', name)
        chosen[name] = found
        taken.update(found)
    if selection.everything:
        chosen |= {
            n: found for n, found in places.items() if n and found[0] not in taken
        }
    for name, found in chosen.items():
        if len(found) > 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} of {origin} are both "
                f'called "{name}". Rename one.'
            )
    return {
        name: found[0] for name, found in sorted(chosen.items(), key=lambda c: c[1])
    }


def choose_in_file(
    header: Row, sample: Sequence[Row], selection: Selection, origin: str
) -> tuple[dict[str, int], frozenset[str]]:
    """As `choose`, and the names made up for columns that have cells but no name."""
    chosen = choose(header, selection, origin)
    if _SUBTOTAL.search("\0".join(map("\0".join, sample[:-1])).lower()):
        inner = (cell for row in sample[:-1] for cell in row)
        if word := next((c for c in inner if _SUBTOTAL.fullmatch(_key(c))), None):
            warn(
                f'In {origin}, rows marked "{word}" are read as data. If they sum up '
                "other rows, remove them."
            )
    unnamed = {
        f"column {at + 1}": at
        for at, name in enumerate(header if selection.everything else ())
        if not cleaned(name) and not blank([row[at] for row in sample if at < len(row)])
    }
    unnamed = {name: at for name, at in unnamed.items() if name not in chosen}
    return dict(sorted((chosen | unnamed).items(), key=lambda c: c[1])), frozenset(
        unnamed
    )


def _key(cell: str) -> str:
    return folded(cell).rstrip(":")


def says_total(cell: str) -> bool:
    return bool(TOTAL.fullmatch(_key(cell)))


def is_total(last: Row, sample: Sequence[Row]) -> bool:
    """Whether the last row has figures and the word Total, and no words after that.

    It is not if the word is among the `sample` of other rows too, as a category.
    """
    filled = [(at, cell.strip()) for at, cell in enumerate(last) if cell.strip()]
    words = [(at, cell) for at, cell in filled if re.search(r"[^\W\deE]", cell)]
    if not sample or not 0 < len(words) < len(filled):
        return False
    at, word = words[-1]
    return says_total(word) and not any(
        at < len(row) and row[at].strip() == word for row in sample
    )
