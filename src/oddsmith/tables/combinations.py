"""Which levels, and which combinations of levels, a term meets in some rows.

A coefficient says nothing about a combination that training never had: the
prediction would depend on which level happens to be the baseline.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..compute.jit import Bools, Ints
from .columns import Columns
from .design import Design


def cell_codes(
    design: Design, columns: Columns, rows: int, least: int = 1
) -> Iterator[tuple[int, Ints, int]]:
    """Each term with `least` categorical factors, each row's cell, and their number."""
    for t, term in enumerate(design.terms):
        factors = tuple(
            f for f in map(design.factors.__getitem__, term.factors) if f.levels
        )
        if len(factors) >= least:
            sizes = [len(factor.levels) for factor in factors]
            codes = Design(False, factors, ()).values(columns, rows)
            yield (
                t,
                np.asarray(np.ravel_multi_index(codes, sizes, mode="clip")),
                math.prod(sizes),
            )


def with_absent_cells(design: Design, columns: Columns, rows: int) -> Design:
    """The design, knowing which combinations these training rows lack."""
    terms = list(design.terms)
    for t, codes, count in cell_codes(design, columns, rows, least=2):
        absent = np.flatnonzero(np.bincount(codes, minlength=count) == 0)
        terms[t] = replace(terms[t], absent=tuple(absent.tolist()))
    return replace(design, terms=tuple(terms))


def in_absent_cells(
    design: Design, columns: Columns, rows: int
) -> Iterator[tuple[str, Bools]]:
    """Each term's name, and the rows whose combination training lacked."""
    if any(term.absent for term in design.terms):
        for t, codes, _ in cell_codes(design, columns, rows, least=2):
            yield design.term_names[t], np.isin(codes, design.terms[t].absent)
