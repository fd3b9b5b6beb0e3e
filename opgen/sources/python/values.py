"""The values that are known about a Python program without running it."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.python.modules import LexicalScope
from opgen.sources.python.syntax import Function
from opgen.sources.text import Literal, Span, joined

if TYPE_CHECKING:
    from opgen.sources.python.registrations import Registrations

# Twice the longest schema. It ends a string that doubles at each step.
_MAX_STRING_LENGTH = 2**16
STRING_METHODS = frozenset(
    {"endswith", "partition", "rpartition", "split", "startswith"}
    | {"lstrip", "removeprefix", "removesuffix", "rstrip", "strip"}
)


class Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN = Unknown.UNKNOWN


@dataclass(frozen=True)
class Display:
    """A tuple, a list or a set, and where it is spelt out."""

    values: tuple[Value, ...] = ()
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class External:
    """Something that is defined outside the files, by its dotted name."""

    name: str


@dataclass(frozen=True)
class LibraryValue:
    """A `torch.library.Library`. The namespace is empty if it is not known."""

    namespace: str


@dataclass(eq=False)
class CallFrame:
    """The variables of one call. In a wrapper's frame, `is_wrapper` is set."""

    scope: LexicalScope
    variables: dict[str, Value] = field(default_factory=dict)
    parent: CallFrame | None = None
    is_wrapper: bool = False
    results: list[Value] = field(default_factory=list)

    def owner_of(self, name: str) -> CallFrame | None:
        """The innermost frame, from this one outwards, that has the variable."""
        frame: CallFrame | None = self
        while frame and name not in frame.variables:
            frame = frame.parent
        return frame


class Closure(NamedTuple):
    """A function or a class, with the scope and the frame in which it was defined."""

    scope: LexicalScope
    node: Function | ast.ClassDef
    frame: CallFrame | None = None


@dataclass(frozen=True, eq=False)
class Instance:
    """An object of one of the project's classes, with the attributes set on it so far."""

    of: Closure
    attributes: dict[str, Value] = field(default_factory=dict)


class Arguments(NamedTuple):
    """The arguments of a call. `is_complete` is false if some are unpacked from the unknown."""

    positional: Sequence[Value] = ()
    keywords: Mapping[str, Value] = {}
    is_complete: bool = True

    def get(self, position: int | None, *names: str) -> Value:
        """The argument at this position or by one of these names, and None if it is not given."""
        if position is not None and position < len(self.positional):
            return self.positional[position]
        given = (self.keywords[name] for name in names if name in self.keywords)
        return next(given, None if self.is_complete else UNKNOWN)

    def followed_by(self, more: Arguments) -> Arguments:
        positional = [*self.positional, *more.positional]
        keywords = {**self.keywords, **more.keywords}
        return Arguments(positional, keywords, self.is_complete and more.is_complete)


@dataclass(frozen=True, eq=False)
class Partial:
    """A callable with some of its arguments: `functools.partial`, or a bound method."""

    callee: Value
    arguments: Arguments


class Method(NamedTuple):
    """A method of a library, or of what may be one. `owner` is the receiver as it is written."""

    receiver: Value
    name: str
    owner: str


class Inferred(NamedTuple):
    """The schema that torch infers from a function's hints, after `name` if it has one yet."""

    function: Value
    mutates_args: Value
    tags: Value = None
    name: Value = None


class Decorating(NamedTuple):
    """A registration that still waits for its function, as `custom_op(...)` does."""

    finish: Callable[[Registrations, Value], Value]


Value = (
    Unknown
    | bool
    | int
    | Literal
    | Display
    | Arguments
    | External
    | LibraryValue
    | Closure
    | Instance
    | Partial
    | Method
    | Inferred
    | Decorating
    | None
)


def truth(value: Value) -> bool | None:
    """Whether the value is true, or None if that is not known."""
    match value:
        case Unknown() | External() | Method():
            return None
        case Literal():
            return bool(value.value)
        case Display():
            return bool(value.values)
        case Arguments():
            return bool(value.keywords) or (False if value.is_complete else None)
    return bool(value)


def either(first: Value, second: Value) -> Value:
    """What is known of a value that may be either one."""
    if isinstance(first, Literal) and isinstance(second, Literal):
        return first if first.value == second.value else UNKNOWN
    return first if first == second else UNKNOWN


def added(left: Value, right: Value) -> Value:
    """The value of `left + right`."""
    match left, right:
        case Literal(), Literal() if len(left.value) + len(right.value) <= _MAX_STRING_LENGTH:
            return joined([left, right])
        case Literal(), Inferred():
            return right._replace(name=left if right.name is None else added(left, right.name))
        case Display(), Display() if len(left.values) + len(right.values) <= _MAX_STRING_LENGTH:
            return Display(left.values + right.values)
    return UNKNOWN


def sliced(literal: Literal, start: int, end: int | None = None) -> Literal:
    """A part of a literal, with the places of its characters."""
    end = len(literal.value) if end is None else end
    return Literal(literal.file, literal.value[start:end], literal.offsets[start : end + 1])


def string_method(text: Value, name: str, arguments: Sequence[Value]) -> Value:
    """Apply one of the methods with which wrappers cut a name out of a string."""
    given = [each.value if isinstance(each, Literal) else each for each in arguments]
    if not isinstance(text, Literal) or UNKNOWN in given:
        return UNKNOWN
    try:
        result = getattr(text.value, name)(*given)
    except (TypeError, ValueError):
        return UNKNOWN
    if isinstance(result, bool):
        return result
    pieces, at = [], 0
    for piece in [result] if isinstance(result, str) else result:
        start = text.value.index(piece, at)
        at = start + len(piece)
        pieces.append(sliced(text, start, at))
    return pieces[0] if isinstance(result, str) else Display(tuple(pieces))


def formatted(pieces: Sequence[tuple[Literal, bool]], fields: Sequence[Value]) -> Value:
    """Join the pieces of a string, with each field of an f-string replaced by its value."""
    parts: list[Value] = []
    remaining = list(reversed(fields))
    for piece, has_fields in pieces:
        at = 0
        for found in re.finditer(r"\{[^{}]*\}|[{}]", piece.value) if has_fields else ():
            if not remaining or len(found[0]) == 1:
                return UNKNOWN
            parts += sliced(piece, at, found.start()), remaining.pop()
            at = found.end()
        parts.append(sliced(piece, at))
    parts = [part for part in parts if not isinstance(part, Literal) or part.value] or parts[:1]
    if remaining or not parts:
        return UNKNOWN
    if all(isinstance(part, Literal) for part in parts) and not fields:
        return joined([part for part in parts if isinstance(part, Literal)])
    result: Value = parts[0] if isinstance(parts[0], Literal | Inferred) else UNKNOWN
    for part in parts[1:]:
        result = added(result, part)
    return result
