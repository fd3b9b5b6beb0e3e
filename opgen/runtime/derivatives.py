"""Gradient formulas, as data. PyTorch's autograd and lint's finite differences both run them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.parameters import Parameter, Result
from opgen.runtime.signature import Values

if TYPE_CHECKING:
    from opgen.runtime.operator import Operator


@dataclass(frozen=True)
class Input:
    """An argument of the op, as it was before the call."""

    name: str


@dataclass(frozen=True)
class Output:
    """One of the op's outputs, by its place in `outputs_of`."""

    index: int


@dataclass(frozen=True)
class Gradient:
    """The gradient that flows into that output."""

    index: int


Term = Input | Output | Gradient

IDENTITY, DETACH = "{}", "{}.detach()"
# The operations that read no element, so their operand need not be saved.
METADATA: dict[str, Callable[..., Any]] = {
    "list({}.shape)": lambda tensor: list(tensor.shape),
    "len({}.shape)": lambda tensor: len(tensor.shape),
    "math.prod({}.shape)": lambda tensor: math.prod(tensor.shape),
    "{}.dtype": lambda tensor: tensor.dtype,
}
# What a formula can do besides calling ops, by its Python source. Arrays and tensors both have it.
OPERATIONS: dict[str, Callable[..., Any]] = {
    **METADATA,
    IDENTITY: lambda value: value,
    DETACH: lambda value: value.detach() if hasattr(value, "detach") else value,
    "{}[{}]": operator.getitem,
    "-{}": operator.neg,
    "~{}": operator.invert,
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} * {}": operator.mul,
    "{} / {}": operator.truediv,
    "{} // {}": operator.floordiv,
    "{} ** {}": operator.pow,
    "{} & {}": operator.and_,
    "{} | {}": operator.or_,
    "{} < {}": operator.lt,
    "{} <= {}": operator.le,
    "{} > {}": operator.gt,
    "{} >= {}": operator.ge,
    "{} == {}": operator.eq,
    "{} != {}": operator.ne,
}


@dataclass(frozen=True)
class Call:
    """An op with its arguments by name, or one of `OPERATIONS` with its operands in order.

    An argument is a term, a literal, another call, or a list of those.
    """

    op: Any
    arguments: Mapping[str, Any] | Sequence[Any]

    @property
    def operands(self) -> list[Any]:
        return list(
            self.arguments.values() if isinstance(self.arguments, Mapping) else self.arguments
        )

    def walk(self) -> Iterator[Call]:
        """This call, and those within it."""
        yield self
        for operand in leaves(self.operands):
            if isinstance(operand, Call):
                yield from operand.walk()

    def with_ops(self, convert: Callable[[Any], Any]) -> Call:
        """The same call, with each op in it converted."""

        def converted(value: Any) -> Any:
            return value.with_ops(convert) if isinstance(value, Call) else value

        operands = map_leaves(converted, self.operands)
        if isinstance(self.arguments, Mapping):
            return Call(convert(self.op), dict(zip(self.arguments, operands, strict=True)))
        return Call(self.op, operands)

    def with_defaults(self) -> Values:
        """Every argument of the op, by name."""
        given: Any = self.arguments
        parameters = self.op.parameters
        return {p.name: given[p.name] if p.name in given else p.fresh_default() for p in parameters}

    def evaluate(self, values: Mapping[Term, Any], run: Callable[[Operator, Values], Any]) -> Any:
        def value_of(operand: Any) -> Any:
            if isinstance(operand, Call):
                return operand.evaluate(values, run)
            return values[operand] if isinstance(operand, Term) else operand

        if isinstance(self.op, str):
            return OPERATIONS[self.op](*map_leaves(value_of, self.operands))
        return run(self.op, {n: map_leaves(value_of, v) for n, v in self.with_defaults().items()})


class Formula:
    """A call whose results are the gradients of `inputs`."""

    def __init__(
        self, inputs: Sequence[str], op: Any, arguments: Mapping[str, Any] | Sequence[Any]
    ) -> None:
        self.inputs, self.call = inputs, Call(op, arguments)

    @cached_property
    def terms(self) -> list[Term]:
        """Each term that it names, once."""
        return _terms_of([*self.call.walk()])

    @cached_property
    def terms_read(self) -> list[Term]:
        """The terms of which it needs more than the shape and the dtype."""
        return _terms_of([call for call in self.call.walk() if call.op not in METADATA])

    @cached_property
    def ops(self) -> list[Operator]:
        return [call.op for call in self.call.walk() if not isinstance(call.op, str)]

    def on_references(self, /, *values: Any) -> Any:
        """The gradient, or a tuple of several, from a NumPy value for each of `terms`."""
        return self.call.evaluate(dict(zip(self.terms, values, strict=True)), _run_reference)

    def __repr__(self) -> str:
        return f"Formula({self.inputs}, {self.call})"


def outputs_of(parameters: Sequence[Parameter], results: Sequence[Result]) -> list[Result]:
    """All that a call produces: its results, then each written tensor that it does not return."""
    returned = {result.alias for result in results}
    written = [p for p in parameters if p.written and p.is_tensor and p.name not in returned]
    written.sort(key=lambda parameter: not parameter.destination)
    return [*results, *(Result(p.type, alias=p.name) for p in written)]


def _terms_of(calls: list[Call]) -> list[Term]:
    operands = leaves([call.operands for call in calls])
    return [*dict.fromkeys(operand for operand in operands if isinstance(operand, Term))]


def _run_reference(op: Operator, values: Values) -> Any:
    # Arithmetic on arrays of rank 0 gives NumPy's scalars, which are no arrays.
    for name in op.signature.tensors:
        values[name] = map_leaves(lambda v: v if v is None else np.asarray(v), values[name])
    args, kwargs = op.signature.split(values)
    return op.kernel("cpu")(*args, **kwargs)
