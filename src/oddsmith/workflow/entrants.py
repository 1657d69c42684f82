"""Reading the `methods` argument: who takes part in a comparison."""

from collections.abc import Mapping
from typing import Any

from ..errors import InputError, listed
from . import catalogue
from .ranking import CONSTANT
from .validation import Entrant


def entrants_of(methods: Any, shared: Mapping[str, Any]) -> list[Entrant]:
    """From the simplest method up, which is the order in which draws are settled."""
    if isinstance(methods, str) or hasattr(methods, "fit"):
        methods = [methods]
    given = (
        methods.items()
        if isinstance(methods, Mapping)
        else ((None, m) for m in methods)
    )
    entrants = []
    for label, entry in given:
        paired = isinstance(entry, tuple) and len(entry) == 2
        name, own = entry if paired and isinstance(entry[1], Mapping) else (entry, {})
        method = catalogue.find(name)
        options = {
            **{key: value for key, value in shared.items() if key in method.options},
            **own,
        }
        entrants.append(
            Entrant(str(label or method.name), method, method.checked(options))
        )
    labels = [CONSTANT, *(entrant.label for entrant in entrants)]
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise InputError(
            "Name at least one method, and each once. To tell two apart, label them, "
            'as in {"5-NN": ("knn", {"k": 5})}.'
        )
    if unused := [
        key
        for key, value in shared.items()
        if value is not None and all(key not in e.method.options for e in entrants)
    ]:
        raise InputError(
            f"None of the methods {listed(labels[1:])} has the option "
            f"{listed(unused)}. Remove it."
        )
    order = list(catalogue.METHODS.values())
    return sorted(
        entrants,
        key=lambda e: order.index(e.method) if e.method in order else len(order),
    )
