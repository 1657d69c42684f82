"""How each aliased column follows from the others in the training rows.

A row in which that no longer holds has no estimable prediction: it would depend
on which of the columns happened to be left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..compute import threads
from ..compute.blocks import BLOCK_CELLS, Rows, Source
from ..compute.jit import Bools, Floats
from ..compute.scores import linear_scores
from ..methods.base import by_blocks
from ..methods.factor import factorise
from ..methods.moments import rough_centre, summarise

_SLACK = 10  # times the largest gap in the training rows, which is their rounding
_RELATIVE = 1e-9  # of the terms of a gap, for rows far beyond the training rows
# Of a column's spread. A file written to six digits leaves such gaps, and whichever
# column is blamed, they move a prediction by this share of that column's effect.
_HARMLESS = 1e-5


@dataclass(frozen=True, slots=True, eq=False)
class Aliases:
    aliased: Bools  # (p,)
    shift: Floats  # (p,)
    relations: Floats  # (aliased, 1 + p): each times [1, x - shift] was zero
    noise: Floats  # (aliased,): a gap is allowed `_SLACK` times this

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
        noise = source.compact.reduce(
            lambda block: _gaps(block.x, shift, relations).max(axis=1), np.maximum
        )
        # The narrowest column counts, as a duration does beside two timestamps.
        spreads = np.abs(relations[:, 1:]) * np.sqrt(gram.diagonal()[1:] / gram[0, 0])
        widest = spreads.max(axis=1, keepdims=True)
        narrowest = np.where(spreads > _RELATIVE * widest, spreads, widest).min(axis=1)
        harmless = _HARMLESS / _SLACK * narrowest
        return cls(aliased, shift, relations, np.maximum(noise, harmless))

    def broken(self, rows: Rows) -> Iterator[tuple[int, Bools]]:
        """Each aliased column, and the rows in which it does not follow."""

        def beyond_noise(block: Floats) -> Floats:
            gaps = _gaps(block, self.shift, self.relations)
            gaps -= _SLACK * self.noise[:, None]
            suspect = np.flatnonzero(gaps.max(axis=0) > 0)
            for span in threads.spans(suspect.size, 1 + BLOCK_CELLS // block.shape[1]):
                # New rows may be stored with fewer digits than the training rows were.
                x = block[suspect[span]]
                doubt = _RELATIVE * np.abs(x - self.shift)
                doubt += 2 * rows.rounding * np.abs(x)
                gaps[:, suspect[span]] -= np.abs(self.relations[:, 1:]) @ doubt.T
            return gaps

        beyond = by_blocks(beyond_noise, rows.x, len(self.noise), expand=False) > 0
        return zip(np.flatnonzero(self.aliased).tolist(), beyond, strict=True)


def _gaps(x: Floats, shift: Floats, relations: Floats) -> Floats:
    return np.asarray(np.abs(linear_scores(x, shift, relations)))
