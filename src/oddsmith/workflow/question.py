"""What is being asked: everything about a model that comes before the fit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..compute.jit import Floats
from ..decisions.labels import Label, text
from ..tables.columns import Kind
from ..tables.losses import Loss
from ..tables.syntax import Node


@dataclass(frozen=True, slots=True)
class Variable:
    """A column as the training data had it."""

    kind: Kind
    levels: tuple[Label, ...] = ()  # of text
    decimal: str = ""  # the decimal mark, if numbers came as text


@dataclass(frozen=True, slots=True)
class Demand:
    """A threshold that the user fixed, or a rate that it must reach."""

    kind: Literal["threshold", "sensitivity", "specificity"]
    value: float


@dataclass(frozen=True, slots=True, eq=False)
class Question:
    formula: str
    variables: dict[str, Variable]
    target: Node
    classes: tuple[Label, ...]  # sorted; empty for a numeric target
    positive: int | None  # a position in `classes`; always set for two of them
    loss: Loss | None  # None for a numeric target
    absolute: bool  # for a numeric target: absolute loss, and not squared
    prior: Floats | None
    demand: Demand | None
    weights: Node | None
    offset: Node | None
    quantile: float = 0.5  # any but the median is judged by its check loss

    @property
    def class_names(self) -> list[str]:
        return [text(label) for label in self.classes]

    @property
    def positive_name(self) -> str | None:
        return None if self.positive is None else text(self.classes[self.positive])

    @property
    def actions(self) -> tuple[Label, ...]:
        return self.loss.actions if self.loss else ()

    @property
    def action_names(self) -> list[str]:
        return [text(label) for label in self.actions]

    def losses(self, error: Floats) -> Floats:
        """For a numeric target: the loss of predicting that much too high."""
        if self.quantile != 0.5:
            return np.asarray(error * ((error > 0) - self.quantile))
        return np.abs(error) if self.absolute else error**2
