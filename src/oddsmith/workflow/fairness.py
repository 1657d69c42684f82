"""Making cross-validation judge what the final model will really do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..compute.jit import Bools
from ..compute.twins import row_hashes
from ..errors import InputError, counted, listed
from ..tables.combinations import cell_codes
from .folds import Split
from .training import Training

_MOST_PIECES = 2_000_000


def dealt_out(training: Training) -> Training | None:
    """A table of counts with each row cut into pieces, or None if it is no such table.

    Holding out such a row whole would take every case of one outcome away from its
    cell. But copies of a person who merely carries a weight must not be dealt
    round, or each fold would have seen its own test rows. So the weights must be
    whole, and most of them must lie in cells that several rows share.
    """
    cases = training.cases
    if (
        not training.question.weights
        or cases.count > _MOST_PIECES // 10
        or (cases.weight % 1).any()
    ):
        return None
    values = training.design.values(cases.columns, cases.count)
    hashes = row_hashes(np.column_stack([np.zeros(cases.count), *values]))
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
    training: Training, splits: Sequence[Split] | None
) -> tuple[Bools, list[str]]:
    """The rows whose levels are known wherever they are tested, and a note on the rest.

    `predict` would refuse the rest. Without `splits`, each row is left out alone.
    """
    cases, design = training.cases, training.design
    known, culprits = np.ones(cases.count, bool), []
    for t, codes, count in cell_codes(design, cases.columns, cases.count):
        totals, unseen = (
            np.bincount(codes, minlength=count),
            np.zeros(cases.count, bool),
        )
        for test, train in splits or ():
            seen = (
                totals - np.bincount(codes[test], minlength=count)
                if train is None
                else np.bincount(codes[train], minlength=count)
            )
            unseen[test] |= seen[codes[test]] == 0
        if (unseen := unseen | (totals[codes] == 1) * (splits is None)).any():
            known &= ~unseen
            culprits.append(design.term_names[t])
    if not (lost := int(np.sum(~known))):
        return known, []
    tested = (
        np.unique(np.concatenate([s.test for s in splits])).size
        if splits
        else cases.count
    )
    cause = f"a level of {listed(culprits, word='or')} that their training rows lack"
    if lost > tested / 2:
        raise InputError(
            f"Cannot compare: {lost:,} of the {tested:,} test rows have {cause}, so "
            "no model could score them. Take that term out of the formula."
        )
    return known, [f"The losses leave out {counted(lost, 'row')} with {cause}."]
