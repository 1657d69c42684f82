"""The syntax of formulas and of expressions over columns. Nothing is run as Python.

One grammar serves both. What + or * *means* is decided later: between terms by
`formula`, and inside a function by `expressions`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import InputError

MOST_CHARACTERS = 200_000
MOST_DEPTH = 50

_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | `(?P<quoted>[^`]+)`
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))
      | (?P<sign>\*\*|[<>=!]=|[-+*/:^~(),<>=&|\[\]]|\.(?![\w.]))
      | (?P<name>(?:[\w.]|[^\x00-\x7f\s])+)""",
    re.VERBOSE,
)
# How tightly each operator binds, as in R.
_BINDING = {"|": 1, "&": 2, "+": 4, "-": 4, "*": 5, "/": 5, ":": 6, "^": 8}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_BINDING |= dict.fromkeys(_COMPARISONS, 3)
_NEGATION = 7
_FLAGS = {"True": True, "TRUE": True, "False": False, "FALSE": False}


@dataclass(frozen=True, slots=True)
class Node:
    """`kind` is an operator, or column, number, flag, text, list, keyword, call,
    group, dot, negative or learned.

    A chain of + and - is one "+" node, with "negative" around what is subtracted,
    so that a formula of thousands of terms is shallow.
    """

    kind: str
    value: str | float = ""
    args: tuple["Node", ...] = ()
    source: str = field(default="", compare=False)  # as the user wrote it

    def walk(self) -> Iterator["Node"]:
        yield self
        for argument in self.args:
            yield from argument.walk()

    @property
    def columns(self) -> list[str]:
        if self.kind == "column":
            return [str(self.value)]
        return list(
            dict.fromkeys(str(n.value) for n in self.walk() if n.kind == "column")
        )


def column(name: str) -> Node:
    return Node("column", name, source=name)


def parse_expression(source: str) -> Node:
    parser = _Parser(source)
    node = parser.expression()
    parser.expect("end")
    return node


def parse_sides(source: str) -> tuple[Node, Node]:
    """What stands left and right of the ~."""
    if (
        not isinstance(source, str)
        or "~" not in source
        or source.lstrip().startswith("~")
    ):
        raise InputError(
            f"The formula must name the target, then ~, then the predictors, such as "
            f'"default ~ balance + income". Got {_shortened(str(source))}.'
        )
    parser = _Parser(source)
    left = parser.expression()
    parser.expect("~")
    right = parser.expression()
    parser.expect("end")
    return left, right


class _Token(NamedTuple):
    kind: str  # a sign is its own kind
    value: str
    start: int
    end: int


class _Parser:
    """Precedence climbing."""

    def __init__(self, source: str) -> None:
        if len(source) > MOST_CHARACTERS:
            raise InputError(
                f"The formula has {len(source):,} characters, and the limit is "
                f'{MOST_CHARACTERS:,}. Use "." for all other columns.'
            )
        self.source, self.at, self.depth = source, 0, 0
        self.tokens = [*self._scan(), _Token("end", "", len(source), len(source))]

    def _scan(self) -> Iterator[_Token]:
        at = 0
        while at < len(self.source):
            if not (match := _TOKEN.match(self.source, at)):
                raise self._error(_Token("", self.source[at], at, at + 1))
            kind = str(match.lastgroup)
            value = "^" if match[0] == "**" else match[kind]
            if kind != "space":
                yield _Token(value if kind == "sign" else kind, value, at, match.end())
            at = match.end()

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def accept(self, kind: str) -> bool:
        found = self.next.kind == kind
        self.at += found
        return found

    def expect(self, kind: str) -> None:
        if not self.accept(kind):
            raise self._error(self.next)

    def expression(self, floor: int = 0) -> Node:
        start, depth = self.next.start, self.depth
        self._descend()
        node = self._operand()
        compared = None  # the right side of a comparison that has just been read
        while _BINDING.get(sign := self.next.kind, 0) > floor:
            self._descend()
            parts = [node]
            if sign in "+-":
                while (sign := self.next.kind) in ("+", "-"):
                    self.at += 1
                    part = self.expression(_BINDING["+"])
                    parts.append(
                        part
                        if sign == "+"
                        else Node("negative", "", (part,), part.source)
                    )
                sign = "+"
            else:
                self.at += 1
                parts.append(self.expression(_BINDING[sign] - (sign == "^")))
            if compared and sign in _COMPARISONS:  # a < b < c is a < b & b < c
                # The middle is used twice, so nested chains would double in size.
                if any(part.kind in _COMPARISONS for part in compared.walk()):
                    raise InputError(
                        f"{_shortened(compared.source)} is a comparison inside a "
                        "chain of comparisons. Join them with &."
                    )
                link = self._node(start, sign, "", [compared, parts[1]])
                node = self._node(start, "&", "", [node, link])
            else:
                node = self._node(start, sign, "", parts)
            compared = parts[1] if sign in _COMPARISONS else None
        self.depth = depth
        return node

    def _descend(self) -> None:
        self.depth += 1
        if self.depth > MOST_DEPTH:
            raise InputError(
                f"The formula is nested more than {MOST_DEPTH} deep. Simplify it."
            )

    def _operand(self) -> Node:
        token = self.next
        self.at += token.kind != "end"
        match token.kind:
            case "number":
                return self._node(token.start, "number", float(token.value))
            case "text":
                return self._node(token.start, "text", token.value[1:-1])
            case ".":
                return self._node(token.start, "dot")
            case "-":
                return self._node(
                    token.start, "negative", "", [self.expression(_NEGATION)]
                )
            case "+":
                return self.expression(_NEGATION)
            case "(":
                inner = self.expression()
                self.expect(")")
                return self._node(token.start, "group", "", [inner])
            case "[":
                return self._node(token.start, "list", "", self._arguments("]"))
            case "name" if self.accept("("):
                name = token.value.removeprefix("np.").removeprefix("numpy.")
                arguments = self._arguments(")")
                if name == "c":  # R's spelling of a list
                    return self._node(token.start, "list", "", arguments)
                return self._node(token.start, "call", name, arguments)
            case "name" if token.value in _FLAGS:
                return self._node(token.start, "flag", float(_FLAGS[token.value]))
            case "name" | "quoted":
                return column(token.value)
        raise self._error(token)

    def _arguments(self, closing: str) -> list[Node]:
        found: list[Node] = []
        while not self.accept(closing):
            if found:
                self.expect(",")
            name = self.next
            if name.kind == "name" and self.tokens[self.at + 1].kind == "=":
                self.at += 2
                found.append(
                    self._node(name.start, "keyword", name.value, [self.expression()])
                )
            else:
                found.append(self.expression())
        return found

    def _node(
        self,
        start: int,
        kind: str,
        value: str | float = "",
        args: list[Node] | None = None,
    ) -> Node:
        source = " ".join(self.source[start : self.tokens[self.at - 1].end].split())
        return Node(kind, value, tuple(args or ()), source)

    def _error(self, token: _Token) -> InputError:
        if token.kind == "end":
            cause = (
                "it ends too soon. Check for an open bracket or a sign with nothing "
                "after it"
            )
        else:
            cause = (
                f'"{token.value}" is not expected at character {token.start + 1}. '
                "Join terms with +, and put a name with spaces or signs in backticks, "
                "as in `loan amount`"
            )
        return InputError(f"Cannot read {_shortened(self.source)}: {cause}.")


def _shortened(source: str) -> str:
    return f'"{source}"' if len(source) <= 120 else f'"{source[:117]}..."'
