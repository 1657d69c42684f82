"""Evaluating an expression over columns, in float64, from a fixed list of functions.

A function that learns from the data, such as `scale`, is first rewritten by
`learn` into a node that holds what it learned. Evaluation itself has no state.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..compute.jit import NO_FLOATS, Floats
from ..compute.pieces import Pieces, Resident, summed
from ..decisions.labels import position
from ..errors import InputError, suggestion
from . import bases
from .columns import Columns, Labels, Values, missing
from .syntax import Node

MOST_DEGREES = 100

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
}
_ARITHMETIC = {"*": np.multiply, "/": np.divide, "^": np.power}
_TESTS = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_CATEGORICAL = ("C", "factor", "as.factor")
# The parameters of each function that learns, after the column itself.
_LEARNERS = {
    "scale": (),
    "center": (),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree"),
    "ns": ("df", "knots"),
}


def evaluate(node: Node, columns: Columns, rows: int) -> Values:
    """Labels, or numbers of shape (n,), or (n, m) for a basis. NaN where undefined."""
    if node.kind == "column":
        return columns[str(node.value)]
    with np.errstate(all="ignore"):
        return _Evaluator(columns, rows).value(node)


def numbers(node: Node, columns: Columns, rows: int) -> Floats:
    """The expression as one column of numbers."""
    with np.errstate(all="ignore"):
        return _Evaluator(columns, rows).numbers(node)


def learns(node: Node) -> bool:
    return any(n.kind == "call" and n.value in _LEARNERS for n in node.walk())


def learn(node: Node, columns: Columns, rows: int) -> Node:
    """The node with what `scale`, `poly` and the splines take from these rows."""
    return learn_from(node, Resident([(columns, rows, NO_FLOATS)]))


def learn_from(node: Node, pieces: Pieces[tuple[Columns, int, Floats]]) -> Node:
    """As `learn`. A piece is columns, their length, and any weights as repeats."""
    if not learns(node):
        return node
    if node.kind != "call" or node.value not in _LEARNERS:
        return replace(node, args=tuple(learn_from(a, pieces) for a in node.args))
    options = arguments(node, "x", *_LEARNERS[str(node.value)])
    inner = learn_from(options["x"], pieces)

    def finite(piece: tuple[Columns, int, Floats]) -> tuple[Floats, Floats]:
        columns, rows, weight = piece
        x = numbers(inner, columns, rows)
        weight = weight if weight.size else np.ones(rows)
        known = np.isfinite(x)  # the design reports the other rows
        return (x, weight) if known.all() else (x[known], weight[known])

    values = pieces.map(finite)
    extent = values.reduce(_Extent.of, _Extent.merge)
    if not extent.low < extent.high:
        raise InputError(
            f'"{node.source}" needs values that vary, and "{inner.source}" is constant.'
        )
    if extent.weight <= 1:
        raise InputError(
            f'For "{node.source}" the weights count as repeated rows, and they add up '
            f"to only {extent.weight:.3g}. Multiply them so that they add up to the "
            "number of rows."
        )
    kind, state = _state(node, options, values, extent)
    lists = (
        Node("list", "", tuple(Node("number", float(v)) for v in part))
        for part in state
    )
    return Node("learned", kind, (inner, *lists), node.source)


def reference_level(node: Node) -> str | float | None:
    """The baseline that C(x, reference) or C(x, Treatment(reference)) asks for."""
    if node.kind != "call" or node.value not in _CATEGORICAL:
        return None
    options = arguments(node, "x", "reference", "ref", "base")
    given = next((options[name] for name in options if name != "x"), None)
    if (
        given
        and given.kind == "call"
        and given.value in ("Treatment", "contr.treatment")
    ):
        options = arguments(given, "reference", "base", required=False)
        given = next(iter(options.values()), None)
    if given and given.kind == "negative" and given.args[0].kind == "number":
        return -float(given.args[0].value)
    if given and given.kind not in ("text", "number"):
        raise InputError(
            f'In "{node.source}", put the reference level in quotes, as in C(zone, '
            '"north").'
        )
    return given.value if given else None


def arguments(call: Node, *parameters: str, required: bool = True) -> dict[str, Node]:
    """A call's arguments by name. The first parameter is `required`."""
    found: dict[str, Node] = {}
    for at, argument in enumerate(call.args):
        named = argument.kind == "keyword"
        name = (
            str(argument.value)
            if named
            else parameters[at]
            if at < len(parameters)
            else ""
        )
        if name not in parameters or name in found:
            break
        found[name] = argument.args[0] if named else argument
    if len(found) < len(call.args) or (required and parameters[0] not in found):
        raise InputError(
            f'Cannot use "{call.source}". Write {call.value}({", ".join(parameters)}).'
        )
    return found


class _Extent(NamedTuple):
    weight: float
    sum: float
    low: float
    high: float

    @classmethod
    def of(cls, piece: tuple[Floats, Floats]) -> "_Extent":
        x, w = piece
        return cls(
            w.sum(), (w * x).sum(), x.min(initial=np.inf), x.max(initial=-np.inf)
        )

    def merge(self, other: "_Extent") -> "_Extent":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return _Extent(self.weight + other.weight, self.sum + other.sum, low, high)


def _state(
    node: Node, options: dict[str, Node], values: bases.Weighted, extent: _Extent
) -> tuple[str, tuple[Any, ...]]:
    def whole(name: str, default: int, least: int = 1) -> int:
        given = options.get(name, Node("number", float(default)))
        if given.kind != "number" or given.value not in range(least, MOST_DEGREES + 1):
            raise InputError(
                f'In "{node.source}", {name} must be a whole number from {least} to '
                f"{MOST_DEGREES}."
            )
        return int(given.value)

    mean = extent.sum / extent.weight
    if node.value == "center":
        return "scale", ([mean, 1],)
    if node.value == "scale":
        squares = summed(values, lambda p: (p[1] * (p[0] - mean) ** 2).sum())
        return "scale", ([mean, np.sqrt(squares / (extent.weight - 1))],)
    if node.value == "poly":
        degree = whole("degree", 1)
        if "raw" in options and _flag(options["raw"]):
            return "powers", (range(1, degree + 1),)
        few = values.reduce(lambda p: _some_distinct(p[0], degree + 1), np.union1d)
        if (distinct := few.size) <= degree:
            raise InputError(
                f'"{node.source}" needs more than {distinct} distinct values. Lower '
                "the degree."
            )
        return "poly", bases.learn_polynomial(values, extent.weight, mean, degree)
    degree = whole("degree", 3) if node.value == "bs" else 1
    if given := options.get("knots"):
        parts = given.args[:MOST_DEGREES] if given.kind == "list" else (given,)
        if any(part.columns for part in parts):
            raise InputError(
                f'In "{node.source}", give the knots as numbers, as in knots=[25, 40].'
            )
        inner = np.sort([numbers(part, {}, 1)[0] for part in parts])
    else:
        inner = bases.inner_knots(values, whole("df", degree, least=degree) - degree)
    knots = np.r_[extent.low, inner, extent.high]
    if not (np.diff(knots) > 0).all():
        raise InputError(
            f'The knots of "{node.source}" must differ and lie inside the data\'s '
            f"range, {extent.low:g} to {extent.high:g}. Lower df, or give other knots."
        )
    return str(node.value), (knots, [degree])


def _some_distinct(x: Floats, count: int) -> Floats:
    """That many, if there are. The first rows seldom leave a need to sort the rest."""
    found = np.unique(x[: 10 * count])
    return (found if len(found) >= count else np.unique(x))[:count].copy()


def _flag(node: Node) -> bool:
    if node.kind != "flag":
        raise InputError(f'"{node.source}" must be True or False.')
    return bool(node.value)


class _Evaluator:
    def __init__(self, columns: Columns, rows: int) -> None:
        self.columns, self.rows = columns, rows

    def value(self, node: Node) -> Values:
        match node.kind:
            case "column":
                return self.columns[str(node.value)]
            case "number" | "flag":
                return np.full(self.rows, float(node.value))
            case "group":
                return self.value(node.args[0])
            case "negative":
                return -self.numbers(node.args[0])
            case "+":
                return functools.reduce(np.add, map(self.numbers, node.args))
            case sign if sign in _ARITHMETIC:
                return np.asarray(_ARITHMETIC[sign](*map(self.numbers, node.args)))
            case sign if sign in _TESTS:
                return self._test(node)
            case "call":
                return self._call(node)
            case "learned":
                return self._learned(node)
        raise InputError(
            f'Cannot compute "{node.source}". Use columns, numbers, + - * / ^ and '
            "comparisons, and put a column's name in backticks, not quotes."
        )

    def numbers(self, node: Node) -> Floats:
        value = self.value(node)
        if isinstance(value, Labels):
            if any(isinstance(level, str) for level in value.levels):
                raise InputError(
                    f'"{node.source}" holds text, such as "{value.levels[0]}", where '
                    "numbers are needed. Use a numeric column."
                )
            return np.array([*value.levels, np.nan], float)[value.codes]
        if value.ndim > 1:
            raise InputError(
                f'"{node.source}" is several columns, and must stand as a term of its '
                "own."
            )
        return value

    def _test(self, node: Node) -> Labels:
        left, right = sorted(node.args, key=lambda side: side.kind == "text")
        if right.kind == "text" and node.kind in ("==", "!="):
            labels = self._labels(left)
            level = (
                labels.levels.index(right.value) if right.value in labels.levels else -2
            )
            holds, unknown = _TESTS[node.kind](labels.codes, level), missing(labels)
        else:
            a, b = map(self.numbers, node.args)
            holds, unknown = _TESTS[node.kind](a, b), np.isnan(a) | np.isnan(b)
        return Labels(np.where(unknown, -1, holds), (False, True))

    def _labels(self, node: Node) -> Labels:
        value = self.value(node)
        return (
            value
            if isinstance(value, Labels)
            else Labels.of_numbers(self.numbers(node))
        )

    def _call(self, node: Node) -> Values:
        name = str(node.value)
        if name in _CATEGORICAL:
            return self._labels(arguments(node, "x", "reference", "ref", "base")["x"])
        if name == "I":
            return self.value(arguments(node, "x")["x"])
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](self.numbers(arguments(node, "x")["x"]))
        if name in _LEARNERS or name == "offset":
            raise InputError(
                f'"{node.source}" can only be used among the predictors, as a term.'
            )
        known = ["C", "I", *_FUNCTIONS, *_LEARNERS, "offset"]
        raise InputError(
            f'"{name}" is not a function that formulas have. {suggestion(name, known)}'
        )

    def _learned(self, node: Node) -> Floats:
        x = self.numbers(node.args[0])
        state = [
            np.array([float(n.value) for n in part.args]) for part in node.args[1:]
        ]
        match node.value:
            case "scale":
                return np.asarray((x - state[0][0]) / state[0][1])
            case "powers":
                return np.asarray(x[:, None] ** state[0])
            case "poly":
                return bases.apply_polynomial(x, *state)
            case "bs":
                return bases.apply_b_spline(x, state[0], int(state[1][0]))
        return bases.apply_natural_spline(x, state[0])


def check_comparisons(node: Node, columns: Columns) -> None:
    """Refuse x == "level" for a level that the training rows lack: it is a typo."""
    for test in (n for n in node.walk() if n.kind in ("==", "!=")):
        left, right = sorted(test.args, key=lambda side: side.kind == "text")
        if left.kind == "column" and right.kind == "text":
            values = columns[str(left.value)]
            if not isinstance(values, Labels) or not isinstance(values.levels[0], str):
                raise InputError(
                    f'In "{test.source}", "{left.value}" is not text. Leave out the '
                    "quotes."
                )
            position(right.value, values.levels, f'"{test.source}"')


def categorical_columns(node: Node) -> list[str]:
    """The columns that stand directly inside C()."""
    calls = (
        n
        for n in node.walk()
        if n.kind == "call" and n.value in _CATEGORICAL and n.args
    )
    return [str(call.args[0].value) for call in calls if call.args[0].kind == "column"]


def numeric_columns(node: Node) -> list[str]:
    """The columns that an expression computes with, and so needs as numbers."""
    found = []
    for parent in node.walk():
        categorical = parent.kind == "call" and parent.value in _CATEGORICAL
        if not categorical and parent.kind not in ("==", "!=", "keyword"):
            found += [str(a.value) for a in parent.args if a.kind == "column"]
    return found
