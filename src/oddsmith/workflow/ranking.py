"""From the losses row by row to a ranking, and a verdict in words.

A mean loss has the interval of a mean of independent rows (Bayle, Bayle, Janson
and Mackey 2020). A difference is paired by row, and its variance is raised for
the training rows that folds share (Nadeau and Bengio 2003), since that is where
similar methods differ by chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..compute.jit import Floats
from ..decisions.intervals import Estimate
from ..errors import listed
from ..present.numbers import number, percent
from .tested import Tested

CONSTANT = "constant"


@dataclass(frozen=True, slots=True)
class Ranking:
    losses: dict[str, Estimate]  # from the least; the constant included
    differences: dict[str, Estimate]  # from the leader
    savings: dict[str, Estimate]  # against the constant
    leader: str  # the method of least loss
    level_with: list[str]  # the leader and those not clearly worse, simplest first

    @property
    def recommended(self) -> str:
        useful = (name for name in self.level_with if self.savings[name].low > 0)
        return next(useful, self.level_with[0])

    @property
    def beats_constant(self) -> bool:
        return self.savings[self.recommended].low > 0


def rank(names: Sequence[str], tested: Tested[list[Floats]], overlap: float) -> Ranking:
    """From each one's loss in each row. The `names` run from the simplest method up,
    and end in the constant. `overlap` multiplies variances."""
    found = tested.means(lambda _, rows: rows)
    losses = {name: mean.estimate() for name, mean in zip(names, found, strict=True)}
    methods = names[:-1]
    leader = min(methods, key=lambda name: losses[name].value)
    best = names.index(leader)
    gaps = []
    for mean in tested.means(
        lambda _, rows: (
            [own - rows[best] for own in rows] + [rows[-1] - own for own in rows[:-1]]
        )
    ):
        half = mean.half_width() * overlap**0.5
        gaps.append(Estimate(mean.value, mean.value - half, mean.value + half))
    differences = dict(zip(names, gaps, strict=False))
    return Ranking(
        dict(sorted(losses.items(), key=lambda item: item[1].value)),
        differences,
        dict(zip(methods, gaps[len(names) :], strict=True)),
        leader,
        [name for name in methods if not differences[name].low > 0],
    )


def verdict(ranking: Ranking, constant: str, demanded: bool = False) -> str:
    """`constant` says what the constant does, as in 'always deciding "No"'."""
    choice, losses = ranking.recommended, ranking.losses
    if not ranking.beats_constant and demanded:
        return (
            "At the threshold that was required, no method clearly costs less than "
            f"{constant}. Check that the costs reflect that requirement. The simplest "
            f'of the methods that did best, "{choice}", is shown.'
        )
    if not ranking.beats_constant:
        return (
            f"No method clearly beats {constant}, so these predictors give no usable "
            f'rule. The simplest of the methods that did best, "{choice}", is shown.'
        )
    base, own = losses[CONSTANT].value, losses[choice].value
    share = f" ({percent(1 - own / base)})" if own >= 0 and base > 0 else ""
    saving = f"It saves {number(base - own, 3)} a row{share} against {constant}."
    if len(losses) == 2:
        return f'"{choice}" is better than a constant. {saving}'
    if len(ranking.level_with) == 1:
        return f'"{choice}" is the clear winner. {saving}'
    which = (
        "of them"
        if choice == ranking.level_with[0]
        else "that clearly beats a constant"
    )
    return (
        f"There is no clear winner among {listed(ranking.level_with)}. "
        f'The simplest {which}, "{choice}", is recommended. {saving}'
    )
