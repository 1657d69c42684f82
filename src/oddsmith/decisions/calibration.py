"""Whether probabilities mean what they say."""

import numpy as np

from ..compute.blocks import Block, Mapped, Source
from ..compute.jit import Bools, Floats
from ..compute.ordered import Band, Ordered, collapsed
from ..compute.pieces import Pieces
from ..errors import InputError
from ..methods.base import Names
from ..methods.logistic import fit_logistic
from .intervals import Estimate, quantile, wilson


def slope_and_intercept(
    source: Source, level: float = 0.95
) -> tuple[Estimate, Estimate]:
    """Cox's recalibration: the outcome, 0 or 1, regressed on the predicted log odds.

    Those are the one column of `source`. The intercept is that of a second fit with
    the slope held at 1.
    """

    def last_coefficient(rows: Source) -> Estimate:
        try:
            fit = fit_logistic(rows, Names(["log odds"][: rows.shape[1]], ["0", "1"]))
        except InputError:
            return Estimate(np.nan)
        value = np.nan if fit.separation else float(fit.linear.estimate[0, -1])
        half = quantile(level) * float(fit.linear.std_error[0, -1])
        return Estimate(value, value - half, value + half)

    def as_offset(block: Block) -> Block:
        log_odds = np.ascontiguousarray(block.x[:, 0])
        return block._replace(x=block.x[:, :0], offset=log_odds)

    return last_coefficient(source), last_coefficient(Mapped(source, as_offset, 0))


def curve(
    pieces: Pieces[tuple[Bools, Floats, Floats]], bins: int, level: float = 0.95
) -> dict[str, Floats]:
    """The observed share against the mean probability, in bins of about equal content.

    Each piece holds whether rows are positive, their probability and their weight.
    A row's content is half its weight and half its probability. With a rare class,
    bins of equal weight would leave nearly all of its rows in the last.
    """

    def amounts(piece: tuple[Bools, Floats, Floats]) -> tuple[Floats, list[Floats]]:
        positive, p, w = piece
        return p, [w, w * p, w * positive, w**2, np.ones(len(w))]

    ordered = Ordered(pieces.map(amounts))
    halves = ordered.totals[:2]
    worth = np.divide(1, halves, out=np.zeros(2), where=halves != 0)

    def binned(band: Band) -> tuple[Floats, Floats]:
        start = worth @ (band.through - band.sums)[:2] / (worth @ halves)
        # A bin's edge must not turn on the order in which the weights were added.
        return collapsed(np.trunc(np.minimum(start * bins + 1e-9, bins - 1)), band.sums)

    parts = zip(*ordered.scan(binned), strict=True)
    sums = collapsed(*(np.concatenate(own, axis=-1) for own in parts))[1]
    total, predicted, positives, squares, rows = sums
    observed = positives / total
    effective = total**2 / squares  # Kish's number of rows
    bounds = np.array(
        [wilson(min(p, 1), n, level) for p, n in zip(observed, effective, strict=True)]
    )
    return {
        "predicted": predicted / total,
        "observed": observed,
        "conf_low": bounds[:, 1].copy(),
        "conf_high": bounds[:, 2].copy(),
        "rows": rows,
    }
