"""Reading a loss: what each action costs when each class is true."""

import contextlib
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from ..compute.jit import Bools, Floats
from ..decisions.labels import Label, text
from ..decisions.loss import match
from ..errors import InputError
from .columns import Columns
from .expressions import numbers
from .loss_files import read_loss_file
from .spelling import cleaned, recognised
from .syntax import Node, parse_expression
from .table import ReadOptions

Cost = float | Node
# As the user gave it: for each class, a cost for each action, or one for missing it.
Spec = dict[Any, dict[Any, Cost] | Cost]


@dataclass(frozen=True, slots=True)
class Loss:
    actions: tuple[Label, ...]
    cells: tuple[tuple[Cost, ...], ...]  # [true class][action]
    given: bool  # False for the default, which counts errors

    @property
    def columns(self) -> list[str]:
        return spec_columns(dict(enumerate(dict(enumerate(row)) for row in self.cells)))

    def naming(self, classes: Sequence[Label]) -> Bools:
        """(K, A): where the action is to call the row that class."""
        return np.array([[text(a) == text(c) for a in self.actions] for c in classes])

    def at(self, columns: Columns, rows: int) -> Floats:
        """(K, A, rows), or (K, A, 1) if no cost depends on the row."""
        if not any(isinstance(cell, Node) for row in self.cells for cell in row):
            return np.array(self.cells, float)[:, :, None]
        cost = np.empty((len(self.cells), len(self.actions), rows))
        for k, row in enumerate(self.cells):
            for a, cell in enumerate(row):
                cost[k, a] = (
                    numbers(cell, columns, rows) if isinstance(cell, Node) else cell
                )
        return cost


def read_spec(loss: Any, options: ReadOptions | None = None) -> Spec:
    """Parse a mapping, a file or a frame, before the classes are known."""
    if isinstance(loss, str | os.PathLike) or hasattr(loss, "columns"):
        loss = read_loss_file(loss, options)
    if not isinstance(loss, Mapping) or not loss:
        raise InputError(
            'Give the loss by name, as {"Yes": 4} or {true class: {action: cost}}, '
            'as a file or a frame, or for a numeric target as "squared" or "absolute".'
        )
    return {
        name: {action: _cost(cost, name) for action, cost in row.items()}
        if isinstance(row, Mapping)
        else _cost(row, name)
        for name, row in loss.items()
    }


def spec_columns(spec: Spec) -> list[str]:
    costs = [
        c
        for row in spec.values()
        for c in (row.values() if isinstance(row, dict) else [row])
    ]
    return list(
        dict.fromkeys(name for c in costs if isinstance(c, Node) for name in c.columns)
    )


def resolve(spec: Spec | None, classes: tuple[Label, ...]) -> Loss:
    """Match a spec to the classes by name."""
    return Loss(*match(spec or {}, classes, _class), given=spec is not None)


def _class(name: Any, classes: tuple[Label, ...]) -> Any:
    """The class's own spelling, if `name` is it in another case or spacing."""
    return recognised([word := cleaned(text(name))], classes).get(word, name)


def _cost(value: Any, name: Any) -> Cost:
    if isinstance(value, str):
        if re.fullmatch(r"[-+]?[\d.]+([,' ][\d.]+)+", value.strip()):
            raise InputError(
                f'A cost for class "{text(name)}" is "{value}". Write it with a '
                "decimal point and nothing between thousands, as in 1000 or 1.5."
            )
        node = parse_expression(value)
        if node.columns:
            return node
        value = numbers(node, {}, 1)[0]
    with contextlib.suppress(OverflowError):
        if isinstance(value, Real | Decimal) and math.isfinite(value):
            return float(value)
    raise InputError(
        f'A cost for class "{text(name)}" is {value!r}. Give a finite number, or '
        'an expression over columns, such as "0.6 * balance".'
    )
