"""The syntax of a function's body, as far as following its data needs it.

A `Fragment` inside a node is a statement or an expression that has not been parsed yet.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from opgen.sources.cpp.syntax.tokens import Fragment


class Type(NamedTuple):
    """A declared type. `name` is its last word outside template arguments, as in `optional`.

    `scope` is the namespace or class before that word.
    """

    name: str
    arguments: Fragment | None = None
    is_const: bool = False
    is_pointer: bool = False
    is_reference: bool = False
    scope: str = ""


@dataclass(slots=True, eq=False)
class VarDecl:
    """A parameter or a local. `value` is what follows its `=`, or is in its brackets."""

    name: str
    type: Type
    place: int
    value: Fragment | None = None
    is_constructed: bool = False
    is_pack: bool = False


@dataclass(slots=True)
class Name:
    """A name such as `scope::name<arguments>`.

    `scope` is empty, or names the namespaces and classes. `index` is that of its first token.
    """

    name: str
    scope: tuple[str, ...]
    arguments: Fragment | None
    place: int
    index: int = 0


@dataclass(slots=True)
class LiteralExpr:
    text: str


@dataclass(slots=True)
class MemberExpr:
    owner: Expression
    name: Name
    is_arrow: bool


@dataclass(slots=True)
class Index:
    owner: Expression
    index: Fragment


@dataclass(slots=True)
class CallExpr:
    """A call, a kernel launch, or a construction with either kind of bracket."""

    callee: Expression
    arguments: list[Fragment]
    place: int


@dataclass(slots=True)
class Unary:
    operator: str
    operand: Expression
    place: int


@dataclass(slots=True)
class Binary:
    operator: str
    left: Expression
    right: Expression


@dataclass(slots=True)
class Assignment:
    operator: str
    target: Expression
    value: Expression
    place: int


@dataclass(slots=True)
class Ternary:
    condition: Expression
    chosen: Expression
    otherwise: Expression


@dataclass(slots=True)
class Cast:
    type: Type
    operand: Expression


@dataclass(slots=True, eq=False)
class Lambda:
    parameters: list[VarDecl]
    body: Fragment
    captures: Fragment
    result: Fragment | None = None


@dataclass(slots=True)
class Braces:
    items: list[Fragment]


@dataclass(slots=True)
class Series:
    """Expressions that are joined by commas, or by something that was not understood."""

    items: list[Expression]


Expression = (
    Name
    | LiteralExpr
    | MemberExpr
    | Index
    | CallExpr
    | Unary
    | Binary
    | Assignment
    | Ternary
    | Cast
    | Lambda
    | Braces
    | Series
    | Fragment
)


@dataclass(slots=True)
class Compound:
    statements: list[Fragment]


@dataclass(slots=True)
class If:
    """A chain of `if` and `else`. Each arm is a head, which a last `else` lacks, and a body."""

    arms: list[tuple[Fragment | None, Fragment]]


@dataclass(slots=True)
class Loop:
    """A loop. `head` has the clauses of a `for`, or the condition of a `while`."""

    head: list[Fragment]
    body: Fragment


@dataclass(slots=True)
class RangeLoop:
    variables: list[VarDecl]
    range: Fragment
    body: Fragment


@dataclass(slots=True)
class Switch:
    subject: Fragment
    statements: list[Fragment]


@dataclass(slots=True)
class Case:
    value: Fragment


@dataclass(slots=True)
class Return:
    value: Fragment


@dataclass(slots=True)
class Declaration:
    """Local variables. With `unpacks` they are a structured binding, and share one `value`."""

    variables: list[VarDecl]
    unpacks: bool = False


@dataclass(slots=True)
class Assembly:
    text: str
    operands: list[Fragment]
    place: int


Statement = Compound | If | Loop | RangeLoop | Switch | Case | Return | Declaration | Assembly
Node = Expression | Statement
