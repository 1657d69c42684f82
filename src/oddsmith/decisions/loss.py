"""Matching a loss to the classes, by name.

A loss is {true class: {action: cost}}, or {true class: cost of missing it}. What
a cost is, a number or an expression over columns, does not matter here.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import InputError, listed
from .labels import Label, position, text

Cells = tuple[tuple[Any, ...], ...]  # [true class][action]
Spelling = Callable[[Any, tuple[Label, ...]], Any]


def match(
    loss: Mapping[Any, Any],
    classes: tuple[Label, ...],
    spell: Spelling = lambda name, _: name,
) -> tuple[tuple[Label, ...], Cells]:
    """The actions, those that name classes first, and what each costs.

    `spell` may turn a name as it was typed into a class's own spelling.
    """
    rows: dict[int, Any] = {}
    for name, row in loss.items():
        if (k := position(spell(name, classes), classes, "The loss")) in rows:
            raise InputError(f'The loss gives class "{text(name)}" twice. Keep one.')
        rows[k] = row
    tables = {k: row for k, row in rows.items() if isinstance(row, Mapping)}
    if not tables:
        return classes, _costs_of_missing(rows, classes)
    if absent := [text(c) for k, c in enumerate(classes) if k not in tables]:
        raise InputError(
            f"The loss has no costs by action for the true class {listed(absent)}. "
            "Add them."
        )
    named = [_by_action(tables[k], classes, spell) for k in range(len(classes))]
    found = list(dict.fromkeys(action for costs in named for action in costs))
    actions = [c for c in classes if c in found] + [
        a for a in found if a not in classes
    ]
    if len(actions) < 2:
        raise InputError(
            "The loss has fewer than two actions, so there is nothing to decide. Add "
            "one."
        )
    for label, costs in zip(classes, named, strict=True):
        costs.setdefault(label, 0.0)  # being right is free unless it is given a cost
        if lacking := [text(action) for action in actions if action not in costs]:
            raise InputError(
                f"The loss has no cost for the action {listed(lacking)} when the true "
                f'class is "{text(label)}". Add it, or check the spelling.'
            )
    cells = tuple(tuple(costs[action] for action in actions) for costs in named)
    mixed = len({isinstance(action, str) for action in actions}) > 1
    return tuple(map(text, actions) if mixed else actions), cells


def _costs_of_missing(rows: Mapping[int, Any], classes: tuple[Label, ...]) -> Cells:
    for k, cost in rows.items():
        if isinstance(cost, int | float) and cost <= 0:
            raise InputError(
                f'The cost of missing "{text(classes[k])}" is {cost:g}. Give a '
                "positive cost, or state gains in a full loss matrix."
            )
    count = range(len(classes))
    return tuple(
        tuple(0.0 if a == k else rows.get(k, 1.0) for a in count) for k in count
    )


def _by_action(
    row: Mapping[Any, Any], classes: tuple[Label, ...], spell: Spelling
) -> dict[Label, Any]:
    named: dict[Label, Any] = {}
    for name, cost in row.items():
        if (action := _action(spell(name, classes), classes)) in named:
            raise InputError(
                f'The loss gives the action "{text(action)}" twice. Keep one.'
            )
        named[action] = cost
    return named


def _action(name: Any, classes: tuple[Label, ...]) -> Label:
    """The class that an action names, if it does."""
    try:
        return classes[position(name, classes, "")]
    except InputError:
        for label in classes:
            if text(name).strip().casefold() == text(label).casefold():
                raise InputError(
                    f'The loss has the action "{name}", but the class is spelled '
                    f'"{text(label)}". Spell them alike.'
                ) from None
        return text(name)
