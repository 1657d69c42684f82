"""Neighbours by formula: where their rows lie, and by what loss k is chosen."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compute.cluster import Partitions
from ..compute.jit import Floats, Ints
from ..compute.pieces import Pieced
from ..decisions import rule
from ..decisions.prior import reweighted
from ..methods.neighbours import NeighboursFit, fit_neighbours
from ..methods.scattered import fit_scattered
from .batched import outcomes_at, pieces_of, preference, totals_of

if TYPE_CHECKING:
    from .catalogue import Job


def neighbours(
    job: "Job",
    *,
    k: int | None = None,
    standardize: bool = True,
    weighting: str = "uniform",
) -> NeighboursFit:
    given: dict[str, Any] = {
        "k": k,
        "criterion": lambda rows: _loss_among(job, rows),
        "standardize": standardize,
        "by_distance": weighting == "distance",
        "median": job.question.absolute,
    }
    # Choosing k by groups searches several subsets of the rows, in memory.
    if isinstance(pieces_of(job.cases), Partitions) and (k or job.cases.groups is None):
        source = job.source
        if isinstance(source, Pieced):  # and not on their way to this machine's GPU
            return fit_scattered(source, job.names, **given)
    return fit_neighbours(job.rows, job.names, groups=job.cases.groups, **given)


def _loss_among(job: "Job", rows: Ints) -> Callable[[Floats], float]:
    question, cases = job.question, outcomes_at(job.cases, rows)
    totals = totals_of(job.cases)[1]
    # A demanded threshold overrides the costs, so then the probabilities are judged.
    prior = None if question.demand else question.prior
    weight = reweighted(cases.y, cases.weight, prior, totals)
    order = preference(question, job.cases) if question.classes else None

    def losses(votes: Floats) -> Floats:
        if order is None:
            return question.losses(votes[:, 0] - cases.y)
        if question.demand:
            return np.asarray((votes[:, 1] - cases.y) ** 2)
        # A decision needs the probabilities only up to a factor.
        shares = votes if prior is None else votes * (prior / totals)
        action = rule.cheapest(rule.expected_losses(shares.T, cases.cost), order)
        return rule.incurred(cases.y, action, cases.cost)

    return lambda votes: float(np.average(losses(votes), weights=weight))
