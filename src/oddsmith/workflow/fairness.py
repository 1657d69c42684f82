"""Making cross-validation judge what the final model will really do."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute.jit import Bools, Ints
from ..compute.pieces import Pieces, each, summed
from ..compute.twins import row_hashes
from ..errors import InputError, counted, listed
from ..tables.combinations import cell_codes
from .batched import pieces_of
from .cases import Cases
from .folds import Round, Split
from .training import Training

_MOST_PIECES = 2_000_000


def dealt_out(training: Training) -> Training | None:
    """A table of counts with each row cut into pieces, or None if it is no such table.

    Holding out such a row whole would take every case of one outcome away from its
    cell. But copies of a person who merely carries a weight must not be dealt
    round, or each fold would have seen its own test rows. So the weights must be
    whole, and most of them must lie in cells that several rows share.
    """
    cases, design = training.cases, training.design
    if (
        not training.question.weights
        or cases.count > _MOST_PIECES // 10
        or (cases.weight % 1).any()
    ):
        return None

    def of_piece(own: Cases) -> NDArray[np.uint64]:
        values = design.values(own.columns, own.count)
        return row_hashes(np.column_stack([np.zeros(own.count), *values]))

    hashes = np.concatenate(each(pieces_of(cases), of_piece))
    _, cell, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    if cases.weight[sizes[cell] > 1].sum() <= cases.weight.sum() / 2:
        return None
    pieces = np.minimum(cases.weight, min(_MOST_PIECES // cases.count, 1000)).astype(
        np.int64
    )
    rows = np.repeat(np.arange(cases.count), pieces)
    dealt = replace(cases.take(rows), weight=(cases.weight / pieces)[rows])
    return replace(training, cases=dealt, table_rows=training.table_rows[rows])


def scorable(
    training: Training, rounds: Sequence[Round] | None
) -> tuple[Pieces[Bools], list[str]]:
    """The rows whose levels are known wherever they are tested, and a note on the rest.

    `predict` would refuse the rest. Without `rounds`, each row is left out alone.
    """
    design, alone = training.design, rounds is None
    pieces = pieces_of(training.cases).beside(*rounds or ())

    def splits_of(piece: tuple[Any, ...]) -> list[Split]:
        return (
            [Split(every := np.arange(piece[0].count), every)]
            if alone
            else [split for splits in piece[1:] for split in splits]
        )

    def counts(piece: tuple[Any, ...]) -> list[Ints]:
        """For each term, the training rows that each split has in each cell."""
        rows = piece[0].count
        return [
            np.array(
                [
                    np.bincount(codes[split.training_rows(rows)], minlength=cells)
                    for split in splits_of(piece)
                ]
            )
            for _, codes, cells in cell_codes(design, piece[0].columns, rows)
        ]

    totals = pieces.reduce(counts, lambda a, b: [*map(np.add, a, b)])
    lacking = [own <= alone for own in totals]  # a row alone counts itself

    def flags(piece: tuple[Any, ...]) -> Bools:
        """Whether each row is tested, and then for each term whether it is unseen."""
        found = np.zeros((1 + len(lacking), piece[0].count), bool)
        splits = splits_of(piece)
        for split in splits:
            found[0, split.test] = True
        cells = cell_codes(design, piece[0].columns, piece[0].count)
        for unseen, (_, codes, _), by_split in zip(
            found[1:], cells, lacking, strict=True
        ):
            for split, absent in zip(splits, by_split, strict=True):
                unseen[split.test] |= absent[codes[split.test]]
        return found

    flagged = pieces.map(flags).kept()
    known = flagged.map(lambda own: np.asarray(~own[1:].any(axis=0)))
    lost, tested, *by_term = summed(
        flagged, lambda own: np.r_[own[1:].any(axis=0).sum(), own.sum(axis=1)]
    ).tolist()
    if not lost:
        return known, []
    categorical = (
        name
        for name, term in zip(design.term_names, design.terms, strict=True)
        if any(design.factors[f].levels for f in term.factors)
    )
    culprits = itertools.compress(categorical, by_term)
    cause = f"a level of {listed(culprits, word='or')} that their training rows lack"
    if lost > tested / 2:
        raise InputError(
            f"Cannot compare: {lost:,} of the {tested:,} test rows have {cause}, so "
            "no model could score them. Take that term out of the formula."
        )
    return known, [f"The losses leave out {counted(lost, 'row')} with {cause}."]
