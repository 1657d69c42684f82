"""How local nearest neighbours are, and how many parameters a covariance has."""

from dataclasses import dataclass

import numpy as np

from ..compute.blocks import as_floats
from ..compute.jit import Ints
from .neighbours import NeighboursFit

_QUERIES = 200
_STRANGERS = 500  # random rows, against which neighbours are judged
_MOST_CELLS = 1 << 22  # of the neighbours' coordinates, held at once


@dataclass(frozen=True, slots=True)
class Locality:
    """Medians over a sample of rows, each left out of its own neighbourhood.

    `nearest` and `farthest` are the distances of the first and the k-th neighbour
    as a share of the distance to a typical row. `span` is the share of the rows
    that the neighbourhood straddles in a single column, averaged over columns.
    """

    nearest: float
    farthest: float
    span: float


def locality(fit: NeighboursFit, k: int) -> Locality:
    """Under the fit's own distance. It needs more than k rows."""
    rows, columns = fit.x.shape
    rng = np.random.default_rng(0)
    affordable = max(1, _MOST_CELLS // ((k + 1) * columns))
    own = rng.choice(rows, min(rows, _QUERIES, affordable), replace=False)
    others = rng.choice(rows, min(rows, _STRANGERS), replace=False)
    queries, strangers = as_floats(fit.x[own]), as_floats(fit.x[others])
    # The first found is the row itself, or a twin of it.
    distance, found = fit.voters.nearest(queries, k + 1)
    typical = np.array(
        [
            np.median(np.linalg.norm((strangers[others != i] - q) * fit.scale, axis=1))
            for i, q in zip(own, queries, strict=True)
        ]
    )
    shares = distance[:, [1, k]] / np.where(typical > 0, typical, np.inf)[:, None]
    nearest, farthest = np.median(shares, axis=0).tolist()
    return Locality(nearest, farthest, _span(fit, found, others))


def covariance_parameters(dimensions: int, covariances: int = 1) -> int:
    """The free entries of that many symmetric matrices."""
    return covariances * dimensions * (dimensions + 1) // 2


def _span(fit: NeighboursFit, found: Ints, strangers: Ints) -> float:
    """Measured in ranks, so that a long tail does not make all spans look short."""
    near, ordered = fit.x[found], np.sort(fit.x[strangers], axis=0)
    low, high = near.min(axis=1), near.max(axis=1)
    spans = [
        np.searchsorted(column, high[:, j]) - np.searchsorted(column, low[:, j])
        for j, column in enumerate(ordered.T)
        if column[0] < column[-1]
    ]
    return float(np.median(np.mean(spans, axis=0))) / len(ordered) if spans else 0.0
