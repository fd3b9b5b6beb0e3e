"""A declared op as a node of autograd's graph, whose backward pass runs the op's formulas."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from opgen.runtime.arrays import leaves, map_leaves, pack
from opgen.runtime.derivatives import Gradient, Input, Output, Term
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import autocast, composite, exchange, missing, overloads
from opgen.runtime.shapes import output_values
from opgen.runtime.signature import Values


def record(op: Operator, given: Values) -> Any:
    """Call the op so that its outputs get a history.

    The kernel writes into copies, and `copy_` then updates the real arguments. That leaves views,
    leaves and version counters to PyTorch.
    """
    plan = _plan(op)
    written = leaves([given[name] for name in op.signature.written])
    values = dict(given)
    for name in op.signature.tensors:
        if written and Input(name) in plan.saved:
            values[name] = composite.spared(values[name], written)
        if name in plan.without_formula:
            why = f"{op.name} has no gradient for `{name}`"
            values[name] = missing.barrier(values[name], why)
    # A tensor with a history must not lose it in silence because no formula covers its new value.
    cut = {
        index
        for index, output in enumerate(op.outputs)
        if index not in plan.differentiable
        and output.alias in op.signature.written
        and any(tensor.requires_grad for tensor in leaves(given[output.alias]))
    }
    arguments, tensors = _split([*values.values()])
    call = _Call(op, plan, arguments, plan.differentiable | cut)
    produced = plan.function.apply(call, *tensors)
    outputs = _fill(call.outputs, produced)
    for index, output in enumerate(op.outputs):
        if output.alias in op.signature.written:
            why = f"{op.name} has no gradient through what it writes to `{output.alias}`"
            new = missing.barrier(outputs[index], why) if index in cut else outputs[index]
            outputs[index] = given[output.alias]
            for tensor, value in zip(leaves(outputs[index]), leaves(new), strict=True):
                tensor.copy_(value)
    return pack(outputs[: len(op.results)])


@dataclass(frozen=True)
class _Plan:
    """What follows from an op's formulas, and holds for each of its calls."""

    function: Any
    saved: tuple[Input | Output, ...]
    differentiable: set[int]
    without_formula: set[str]


@cache
def _plan(op: Operator) -> _Plan:
    # The class gives `grad_fn` its name.
    name = "".join(word.title() for word in op.__name__.replace(".", "_").split("_"))
    function = type(name, (_Function,), {})
    if not op.derivatives:
        return _Plan(function, (), {*range(len(op.outputs))}, {*op.signature.tensors})
    terms = dict.fromkeys(term for formula in op.derivatives for term in formula.terms)
    covered = {name for formula in op.derivatives for name in formula.inputs}
    covered |= {p.name for p in op.parameters if p.destination}
    saved = tuple(term for term in terms if not isinstance(term, Gradient))
    used = {term.index for term in terms if isinstance(term, Gradient)}
    return _Plan(function, saved, used, {*op.signature.tensors} - covered)


@dataclass(slots=True)
class _Slot:
    """A tensor's place among other values. Autograd must hold the tensor itself."""

    shape: Any
    dtype: Any
    device: Any

    def zeros(self) -> Any:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)


@dataclass
class _Call:
    """One call. Its lists of values have a `_Slot` for each tensor."""

    op: Operator
    plan: _Plan
    arguments: list[Any]
    differentiable: set[int]
    outputs: list[Any] = field(default_factory=list)
    saved: list[Any] = field(default_factory=list)


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
        op = call.op
        given = dict(zip(op.signature.python_names, _fill(call.arguments, tensors), strict=True))
        copies = {n: map_leaves(exchange.dense_copy, given[n]) for n in op.signature.written}
        outputs = output_values(op, copies, overloads.call(op, given | copies))
        call.saved, saved = _split(
            [outputs[t.index] if isinstance(t, Output) else given[t.name] for t in call.plan.saved]
        )
        ctx.call = call
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)
        constant = [value for i, value in enumerate(outputs) if i not in call.differentiable]
        ctx.mark_non_differentiable(*_split(constant)[1])
        call.outputs, produced = _split(outputs)
        return tuple(produced)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        call: _Call = ctx.call
        arrived = [grad for grad in grads if grad is not None]
        if not arrived:
            return (None,) * len(ctx.needs_input_grad)
        names = call.op.signature.python_names
        slots = [
            (name, position, slot)
            for name, value in zip(names, call.arguments, strict=True)
            for position, slot in enumerate(_items(value))
            if isinstance(slot, _Slot)
        ]
        needs = list(zip(slots, ctx.needs_input_grad[1:], strict=True))
        wanted = {name for (name, _, _), is_needed in needs if is_needed}
        found = _run_formulas(call, wanted, ctx.saved_tensors, grads)

        def gradient(name: str, position: int, slot: _Slot) -> Any:
            if name in call.plan.without_formula:
                return missing.placeholder(arrived, slot.shape, slot.dtype, slot.device)
            return _items(found[name])[position] if found.get(name) is not None else None

        return None, *(gradient(*place) if is_needed else None for place, is_needed in needs)


def _run_formulas(call: _Call, wanted: set[str], saved: Any, grads: Any) -> Values:
    values = dict(zip(call.plan.saved, _fill(call.saved, saved), strict=True))
    incoming = _fill(call.outputs, grads)

    def value_of(term: Term) -> Any:
        if not isinstance(term, Gradient):
            return values[term]
        slots, given = call.outputs[term.index], incoming[term.index]
        pairs = zip(_items(slots), _items(given), strict=True)
        filled = [slot.zeros() if slot and grad is None else grad for slot, grad in pairs]
        return filled if isinstance(slots, list | tuple) else filled[0]

    found: Values = {}
    # The saved tensors have been cast already, and a backward op must get them as they are.
    with autocast.disabled():
        for formula in call.op.derivatives:
            if not wanted.isdisjoint(formula.inputs):
                returned = formula.call.evaluate(
                    {t: value_of(t) for t in formula.terms}, overloads.call
                )
                found.update(
                    zip(
                        formula.inputs,
                        returned if len(formula.inputs) > 1 else [returned],
                        strict=True,
                    )
                )
    return found


def _items(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _split(values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The values with a slot for each tensor, and those tensors."""
    tensors = []

    def take(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        tensors.append(value)
        return _Slot(value.shape, value.dtype, value.device)

    return map_leaves(take, values), tensors


def _fill(values: list[Any], tensors: Iterable[Any]) -> list[Any]:
    """The reverse of `_split`."""
    remaining = iter(tensors)
    return list(map_leaves(lambda v: next(remaining) if isinstance(v, _Slot) else v, values))
