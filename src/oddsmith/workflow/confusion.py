"""`od.confusion`, for any decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import threads
from ..compute.jit import Floats
from ..decisions.confusion import RATE_NAMES, count_pairs, rates
from ..decisions.intervals import Estimate
from ..decisions.labels import Label, position, text
from ..decisions.prior import shares
from ..errors import InputError, listed
from ..present import decisions as shown
from ..present.document import Block, Printable, say
from .frames import Frame, as_frame, is_pandas
from .labelled import checked_weights, coded, common_length


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Confusion(Printable):
    """Counts with the truth in rows and the decision in columns.

    Every rate is an attribute under each of its names: `sensitivity`, `recall`,
    `type_i_error` and so on. One that is undefined is NaN.
    """

    classes: tuple[Label, ...]
    actions: tuple[Label, ...]
    counts: Floats  # (classes, actions)
    positive: Label | None
    prior: Floats | None = None  # weights the rates, and not the counts
    pandas: bool = field(default=False, metadata={"saved": False})

    @property
    def matrix(self) -> NDArray[Any]:
        """The counts, as integers unless weights made them fractional."""
        return self.counts if (self.counts % 1).any() else self.counts.astype(np.int64)

    @property
    def table(self) -> Frame:
        """A row for each true class, and a column for each decision."""
        columns = {text(a): self.matrix[:, i] for i, a in enumerate(self.actions)}
        label = "true class" if "truth" in columns else "truth"
        return as_frame({label: list(self.classes), **columns}, self.pandas)

    def estimates(
        self, positive: Any = None, *, level: float = 0.95
    ) -> dict[str, Estimate]:
        """Each rate with Wilson's interval, for one class against the rest."""
        positive = self.positive if positive is None else positive
        at = None if positive is None else position(positive, self.classes, "positive")
        correct = np.array(
            [[text(a) == text(c) for a in self.actions] for c in self.classes]
        )
        if not correct.any():  # the actions name no class, so none is right or wrong
            return {}
        return rates(self.counts, correct, at, self.prior, level)

    def rates(self, *, level: float = 0.95) -> Frame:
        """The rates as a table. Beyond two classes, each class against the rest."""
        each = [self.positive] if len(self.classes) == 2 else self.classes
        rows = [
            (c, name, *e)
            for c in each
            for name, e in self.estimates(c, level=level).items()
        ]
        names = ("class", "rate", "value", "conf_low", "conf_high")
        return as_frame(
            {name: np.array([row[i] for row in rows]) for i, name in enumerate(names)},
            self.pandas,
        )

    def __getattr__(self, name: str) -> float:
        if name not in RATE_NAMES:
            raise AttributeError(f"Confusion has no attribute {name!r}")
        if found := self.estimates().get(RATE_NAMES[name]):
            return found.value
        if self.positive is None and name not in ("accuracy", "error_rate"):
            raise InputError(
                f"With {len(self.classes)} classes, {name} needs a positive class. "
                "Give one, or use .rates()."
            )
        return np.nan

    def grid(self) -> Block:
        return shown.confusion(
            [*map(text, self.classes)], [*map(text, self.actions)], self.counts
        )

    def blocks(self) -> list[Block]:
        positive = (
            []
            if self.positive is None
            else [say(f'The positive class is "{text(self.positive)}".')]
        )
        return [self.grid(), *positive, shown.metrics(self.estimates())]

    def to_dict(self) -> dict[str, Any]:
        found = {name: estimate.value for name, estimate in self.estimates().items()}
        labels = {
            "classes": self.classes,
            "actions": self.actions,
            "positive": self.positive,
        }
        return {**labels, "counts": self.matrix, **found}


def confusion(
    truth: Any,
    decision: Any,
    positive: Any = None,
    *,
    actions: Sequence[Any] = (),
    weights: Any = None,
    prior: Mapping[Any, float] | None = None,
) -> Confusion:
    """Count decisions against the truth. Labels are matched by name.

    With two classes, the positive one is the last in sorted order unless given.
    `actions` are decisions that name no class, such as "refer", and are neither
    right nor wrong. Any other decision that no row truly has is an error.
    """
    weight = checked_weights(weights, common_length(truth=truth, decision=decision))
    sides = threads.each(
        lambda side: coded(*side), [(truth, "The truth"), (decision, "The decision")]
    )
    (labels, row_codes, row_range), (chosen, column_codes, column_range) = sides
    counts = count_pairs(row_codes, column_codes, row_range, column_range, weight)
    true, decided = counts.any(axis=1), counts.any(axis=0)
    rows, columns, counts = (
        labels[true].tolist(),
        chosen[decided].tolist(),
        counts[true][:, decided],
    )
    if isinstance(rows[0], str) or isinstance(columns[0], str):
        columns = [next((c for c in rows if text(c) == text(a)), a) for a in columns]
    alike = isinstance(rows[0], str) == isinstance(columns[0], str)
    others = [a for a in columns if a not in rows and a in actions]
    extra = [a for a in columns if a not in rows and a not in others]
    if (extra and not alike) or (len(extra) == len(columns) and len(rows) > 1):
        raise InputError(
            f"The decisions {listed(map(text, extra))} name none of the true classes, "
            f"{listed(map(text, rows))}. Use the same labels in both, or list them as "
            "actions."
        )
    classes = sorted([*rows, *extra])
    actions = [*classes, *others]
    full = np.zeros((len(classes), len(actions)))
    full[
        np.ix_([classes.index(c) for c in rows], [actions.index(a) for a in columns])
    ] = counts
    if positive is not None:
        positive = classes[position(positive, classes, "positive")]
    elif len(rows) == 2 or len(classes) == 2:
        positive = (rows if len(rows) == 2 else classes)[1]
    given = None if prior is None else shares(prior, classes)
    return Confusion(
        tuple(classes), tuple(actions), full, positive, given, is_pandas(truth)
    )
