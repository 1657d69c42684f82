"""The algebra of terms, as in R: + adds, - removes, : multiplies, * and ** cross."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ..errors import InputError
from .syntax import Node, column, parse_sides

MOST_TERMS = 5_000

Term = tuple[Node, ...]  # the factors that are multiplied; () is the intercept
_Terms = dict[frozenset[Node], Term]  # a:b is b:a, and keeps its first spelling


@dataclass(frozen=True, slots=True)
class Formula:
    source: str
    target: Node
    right: Node

    @classmethod
    def parse(cls, source: str) -> "Formula":
        return cls(source, *parse_sides(source))

    @property
    def columns(self) -> list[str]:
        """The columns that are named, which "." may add to."""
        return list(dict.fromkeys(self.target.columns + self.right.columns))

    @property
    def has_dot(self) -> bool:
        return any(node.kind == "dot" for node in self.right.walk())

    def expand(
        self, names: Sequence[str], reserved: Collection[str] = ()
    ) -> tuple[bool, list[Term], list[Node]]:
        """Whether there is an intercept, the terms by degree, and the offsets.

        "." stands for the `names` that are neither in the target nor `reserved`.
        """
        offsets = [
            n for n in self.right.walk() if n.kind == "call" and n.value == "offset"
        ]
        taken = {
            *reserved,
            *self.target.columns,
            *(c for n in offsets for c in n.columns),
        }
        others = [(column(name),) for name in names if name not in taken]
        terms = _sum(self.right, _keyed(others), {frozenset(): ()})
        intercept = terms.pop(frozenset(), None) is not None
        offsets = [n for n in offsets if terms.pop(frozenset([n]), None)]
        target = self.target.columns
        if len(target) == 1 and any(
            target[0] in f.columns for t in terms.values() for f in t
        ):
            raise InputError(
                f'The target "{target[0]}" also stands right of the ~, so it would '
                "predict itself. Remove it there."
            )
        if any(len(n.args) != 1 for n in offsets):
            raise InputError(
                "offset() takes one argument, as in offset(log(exposure))."
            )
        return intercept, sorted(terms.values(), key=len), [n.args[0] for n in offsets]


def _sum(node: Node, dot: _Terms, terms: _Terms) -> _Terms:
    """Add and remove in reading order, starting from `terms`."""
    for part in node.args if node.kind == "+" else (node,):
        removes = part.kind == "negative"
        operand = part.args[0] if removes else part
        if operand.kind == "number" and operand.value == 0:  # + 0 means - 1
            removes, operand = not removes, Node("number", 1.0)
        for key, term in _terms(operand, dot).items():
            if removes:
                terms.pop(key, None)
            else:
                terms.setdefault(key, term)
        _check_size(len(terms))
    return terms


def _terms(node: Node, dot: _Terms) -> _Terms:
    match node.kind:
        case "column" | "call":
            return _keyed([(node,)])
        case "number" if node.value == 1:
            return _keyed([()])
        case "dot":
            return dot
        case "group":
            if any(n.kind == "number" and n.value == 0 for n in node.args[0].args):
                raise InputError(
                    "Write + 0 or - 1 outside any brackets to drop the intercept."
                )
            return _terms(node.args[0], dot)
        case "+":
            return _sum(node, dot, {})
        case ":" | "*" | "/":
            left, right = (_terms(side, dot) for side in node.args)
            if node.kind == "/":  # a / b is b nested in a
                within = tuple(dict.fromkeys(f for term in left.values() for f in term))
                return left | _products(_keyed([within]), right)
            products = _products(left, right)
            return (
                products
                if node.kind == ":"
                else _keyed([*(left | right).values(), *products.values()])
            )
        case "^":
            return _power(node, dot)
    raise InputError(
        f'"{node.source}" is not a term. For arithmetic, wrap it as I({node.source}); '
        "for a column of that name, put it in backticks."
    )


def _power(node: Node, dot: _Terms) -> _Terms:
    """(a + b + c)**2 is every interaction of up to two of them."""
    base, degree = _terms(node.args[0], dot), node.args[1]
    if len(base) < 2:
        # R reads x^2 as plain x, which is never what was meant.
        raise InputError(
            f'"{node.source}" crosses a term with itself. For a power, write '
            f"I({node.source})."
        )
    if (
        degree.kind != "number"
        or not float(degree.value).is_integer()
        or float(degree.value) < 1
    ):
        raise InputError(
            f'In "{node.source}", the power must be a whole number from 1 up.'
        )
    terms = base
    for _ in range(min(int(degree.value), len(base)) - 1):
        terms = _keyed([*terms.values(), *_products(terms, base).values()])
    return terms


def _products(left: _Terms, right: _Terms) -> _Terms:
    _check_size(
        len(left) * len(right) // 20
    )  # before the work: few products coincide more often
    return _keyed(
        [tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values()]
    )


def _keyed(terms: Sequence[Term]) -> _Terms:
    keyed: _Terms = {}
    for term in terms:
        keyed.setdefault(frozenset(term), term)
    _check_size(len(keyed))
    return keyed


def _check_size(count: int) -> None:
    if count > MOST_TERMS:
        raise InputError(
            f"The formula expands to more than {MOST_TERMS:,} terms, which is the "
            "limit. "
            "Use fewer columns or interactions."
        )
