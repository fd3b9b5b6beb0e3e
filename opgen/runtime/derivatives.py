"""Gradient formulas, as data. PyTorch's autograd and lint's finite differences both run them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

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


@dataclass(frozen=True)
class Formula:
    """A call of `op`, whose results are the gradients of `inputs`.

    `arguments` has a term, a literal or a list of those for each argument that the call gives.
    """

    inputs: Sequence[str]
    op: Operator
    arguments: Mapping[str, Any]

    @property
    def terms(self) -> list[Term]:
        return [leaf for leaf in leaves([*self.arguments.values()]) if isinstance(leaf, Term)]

    def bind(self, value_of: Callable[[Term], Any]) -> Values:
        """Every argument of `op`, by name."""
        return {
            p.name: map_leaves(
                lambda leaf: value_of(leaf) if isinstance(leaf, Term) else leaf,
                self.arguments[p.name] if p.name in self.arguments else p.fresh_default(),
            )
            for p in self.op.parameters
        }


def outputs_of(parameters: Sequence[Parameter], results: Sequence[Result]) -> list[Result]:
    """All that a call produces: its results, then each written tensor that it does not return."""
    returned = {result.alias for result in results}
    written = [p for p in parameters if p.written and p.is_tensor and p.name not in returned]
    written.sort(key=lambda parameter: not parameter.destination)
    return [*results, *(Result(p.type, alias=p.name) for p in written)]


def differentiable_outputs(op: Operator) -> set[int]:
    """The outputs whose gradient some formula uses."""
    terms = (term for formula in op.derivatives for term in formula.terms)
    return {term.index for term in terms if isinstance(term, Gradient)}
