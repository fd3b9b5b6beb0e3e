"""Hints as plain data. They favour recall, so any of them may be wrong."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from math import prod
from typing import Any

END = 99  # As the end of a slice, it is past the last dimension of any shape.


class Aspect(StrEnum):
    VALUE = "value"  # Of a number, a flag or a string.
    PRESENT = "present"  # Whether an optional is given.
    LENGTH = "length"  # Of a list.
    ELEMENT = "element"  # Of a tensor or a list: the one `at` an index, or else any.
    SIZE = "size"  # `at` one dimension.
    STRIDE = "stride"  # `at` one dimension.
    SHAPE = "shape"
    NUMEL = "numel"
    RANK = "rank"
    DTYPE = "dtype"


@dataclass(frozen=True, slots=True)
class Quantity:
    """One aspect of a schema's argument. A negative `at` counts from the end."""

    argument: str
    aspect: Aspect = Aspect.VALUE
    at: int | None = None

    def __str__(self) -> str:
        suffix = "" if self.aspect is Aspect.VALUE else f".{self.aspect}"
        return self.argument + suffix + ("" if self.at is None else f"({self.at})")


@dataclass(frozen=True, slots=True)
class CompoundTerm:
    """An operator of C++, `?` for a conditional, `{}` for a shape, or a function such as `min`."""

    operator: str
    operands: tuple[Term, ...]

    def __str__(self) -> str:
        parts = [repr(term) if isinstance(term, str) else str(term) for term in self.operands]
        if len(parts) == 2 and not self.operator.isalpha() and self.operator != "{}":
            return f"({parts[0]} {self.operator} {parts[1]})"
        return f"{self.operator}({', '.join(parts)})"


# A dtype is a string, spelled as in `torch.float32`. None is a part that was not understood.
Constant = bool | int | float | str
Term = Quantity | CompoundTerm | Constant | None


class Strength(IntEnum):
    """How sure it is that a call which breaks a constraint is the caller's mistake."""

    CONDITIONAL = 0  # The kernel checks it, on a path that was not understood.
    LIKELY = 1  # A guess, such as that a tensor is as large as the kernel's indices reach.
    DOCUMENTED = 2  # The author wrote it down.
    DEMANDED = 3  # The kernel checks it.


@dataclass(frozen=True, slots=True)
class Constraint:
    """A condition on the calls of which `when` is true.

    One on a tensor's elements must hold for all of them, or with `for_any` for one. If it has a
    `subject`, that is the argument which has to fit the others.
    """

    term: Term
    strength: Strength = Strength.DEMANDED
    when: Term = True
    subject: str = ""
    for_any: bool = False


@dataclass(frozen=True, slots=True)
class Indexing:
    """The values of one tensor are positions in another.

    With `is_bound` they are offsets, where a loop over the target starts or ends. `dimension` is
    None if the target is indexed through a flat pointer.
    """

    source: str
    target: str
    dimension: int | None
    is_bound: bool = False


@dataclass(frozen=True)
class KernelHints:
    """What the source of an op's kernels says about its arguments.

    Everything is in the order in which the source has it, without repeats. `compared` has the
    constants that each quantity is compared with, in a check, a branch, a `switch` or a dispatch
    macro. `dtypes` and `ranks` are those that a tensor is read with or checked for, and
    `least_ranks` follow from the dimensions that are asked for. `branches` are the conditions that
    choose a path, and `constants` all other numbers and words in the code.
    """

    compared: Mapping[Quantity, tuple[Constant, ...]] = field(default_factory=dict)
    dtypes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ranks: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    least_ranks: Mapping[str, int] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()
    branches: tuple[Term, ...] = ()
    indexings: tuple[Indexing, ...] = ()
    constants: tuple[Constant, ...] = ()
    written: tuple[str, ...] = ()


def quantities(term: object) -> Iterator[Quantity]:
    if isinstance(term, Quantity):
        yield term
    elif isinstance(term, CompoundTerm):
        for operand in term.operands:
            yield from quantities(operand)


def _divide(left: Any, right: Any) -> Any:
    """Divide as C++ does, which rounds integers towards zero."""
    if isinstance(left, int) and isinstance(right, int):
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return left / right


def _swapped(shape: tuple[int, ...], first: int, second: int) -> tuple[int, ...]:
    sizes = list(shape)
    sizes[first], sizes[second] = sizes[second], sizes[first]
    return tuple(sizes)


_OF_SHAPES: dict[str, Callable[..., Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "{}": lambda *sizes: sizes,
    "at": operator.getitem,
    "slice": lambda shape, start, stop: shape[start:stop],
    "join": operator.concat,
    "swap": _swapped,
    "len": len,
    "prod": prod,
}
_OF_NUMBERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda a, b: a - b * _divide(a, b),
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda a, b: a << min(b, 64),
    ">>": operator.rshift,
    "!": operator.not_,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "min": min,
    "max": max,
    "ceil2": lambda n: 1 << (n - 1).bit_length(),  # The next power of two.
}


def evaluate(term: Term, value_of: Callable[[Quantity], Any]) -> Any:
    """The term's value in one call, or None if that is not known. A shape is a tuple."""
    if not isinstance(term, CompoundTerm):
        return value_of(term) if isinstance(term, Quantity) else term
    values = [evaluate(operand, value_of) for operand in term.operands]
    if term.operator in ("&&", "||"):
        deciding = term.operator == "||"
        if any(value is not None and bool(value) == deciding for value in values):
            return deciding
        return None if None in values else not deciding
    if term.operator == "?":
        return None if values[0] is None else values[1 if values[0] else 2]
    function = _OF_SHAPES.get(term.operator)
    if not function and not any(isinstance(value, str | tuple) for value in values):
        function = _OF_NUMBERS.get(term.operator)
    if None in values or not function:
        return None
    try:
        return function(*values)
    except (ArithmeticError, AttributeError, IndexError, TypeError, ValueError):
        return None  # A division by zero, a shift of a float, a dimension that is not there.
