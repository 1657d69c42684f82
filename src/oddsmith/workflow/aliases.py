"""How each aliased column follows from the others in the training rows.

A row in which that no longer holds has no estimable prediction: it would depend
on which of the columns happened to be left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..compute.blocks import Matrix, Source
from ..compute.jit import Bools, Floats
from ..methods.base import by_blocks
from ..methods.moments import factorise, rough_centre, summarise

_SLACK = 10  # times the largest gap in the training rows, which is their rounding
_RELATIVE = 1e-9  # of the terms of a gap, for rows far beyond the training rows


@dataclass(frozen=True, slots=True, eq=False)
class Aliases:
    aliased: Bools  # (p,)
    shift: Floats  # (p,)
    relations: Floats  # (aliased, 1 + p): each times [1, x - shift] was zero
    noise: Floats  # (aliased,)

    @classmethod
    def of(cls, source: Source, kept: Bools) -> "Aliases":
        """`kept` is over [1, x]. It takes two passes."""
        aliased = ~kept[1:]
        shift = rough_centre(source) * kept[0]
        gram = summarise(source, shift).products.grams()[0]
        factor = factorise(source, gram, shift, kept)
        # The factor may be about another shift, and its whitener must be about ours.
        whitener = factor.whitener
        whitener[0] += (shift - factor.shift) @ whitener[1:]
        relations = np.eye(kept.size)[1:][aliased]
        relations -= gram[1:][aliased] @ whitener @ whitener.T
        noise = source.reduce(
            lambda block: _gaps(block.x, shift, relations).max(axis=1), np.maximum
        )
        return cls(aliased, shift, relations, noise)

    def broken(self, x: Matrix) -> Iterator[tuple[int, Bools]]:
        """Each aliased column, and the rows in which it does not follow."""

        def excess(block: Floats) -> Floats:
            size = np.abs(self.relations[:, 1:]) @ np.abs(block - self.shift).T
            return np.asarray(
                _gaps(block, self.shift, self.relations) - _RELATIVE * size
            )

        beyond = by_blocks(excess, x, len(self.noise)) > _SLACK * self.noise[:, None]
        return zip(np.flatnonzero(self.aliased).tolist(), beyond, strict=True)


def _gaps(x: Floats, shift: Floats, relations: Floats) -> Floats:
    return np.asarray(np.abs(relations[:, :1] + relations[:, 1:] @ (x - shift).T))
