"""A declared op as a node of autograd's graph, whose backward pass runs the op's formulas."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from opgen.runtime.arrays import leaves, map_leaves, pack
from opgen.runtime.derivatives import Gradient, Input, Output, Term
from opgen.runtime.operator import Operator
from opgen.runtime.parameters import result_name
from opgen.runtime.pytorch import (
    autocast,
    composite,
    exchange,
    missing,
    overloads,
    randomness,
    sizes,
)
from opgen.runtime.pytorch.levels import LevelFunction, outer_levels_recording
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
            values[name] = missing.barrier(values[name], _no_formula(op, name))
        elif name in plan.detached:
            values[name] = map_leaves(lambda t: t if t is None else t.detach(), values[name])
    doubted = [n for n in plan.overwritten if any(t.requires_grad for t in leaves(given[n]))]
    arguments, tensors = _split([*values.values()])
    call = _Call(op, plan, arguments, doubted)
    produced = plan.function.apply(call, *tensors)
    outputs = _fill(call.outputs, produced)
    for index, output in enumerate(op.outputs):
        if output.alias in op.signature.written:
            new, outputs[index] = outputs[index], given[output.alias]
            for tensor, value in zip(leaves(outputs[index]), leaves(new), strict=True):
                tensor.copy_(value)
    return pack(outputs[: len(op.results)])


class _Plan:
    """What follows from an op's formulas and marks, and holds for each of its calls."""

    def __init__(self, op: Operator) -> None:
        # The class gives `grad_fn` its name.
        name = "".join(word.title() for word in op.__name__.replace(".", "_").split("_"))
        self.function: Any = type(name, (_Function,), {})
        read = dict.fromkeys(term for formula in op.derivatives for term in formula.terms_read)
        self.saved = [term for term in read if not isinstance(term, Gradient)]
        self.detached = {t.name for t in op.non_differentiable if isinstance(t, Input)}
        self.constant = {t.index for t in op.non_differentiable if isinstance(t, Output)}
        unsaid = {*op.signature.tensors} - self.detached
        unsaid -= {name for formula in op.derivatives for name in formula.inputs}
        # Destinations, which need no formula if the kernel does not read them.
        self.overwritten: list[str] = []
        # Outputs whose gradient no formula takes in, so that none may arrive.
        self.unused: list[int] = []
        if op.derivatives:
            others = (i for i in range(len(op.outputs)) if i not in self.constant)
            self.unused = [index for index in others if Gradient(index) not in read]
        if op.derivatives and not randomness.is_random(op):
            self.overwritten = [p.name for p in op.parameters if p.destination and p.name in unsaid]
        self.without_formula = unsaid.difference(self.overwritten)


_plan = cache(_Plan)


@dataclass(slots=True)
class _Slot:
    """A tensor's place among other values. Autograd must hold the tensor itself."""

    shape: Any
    dtype: Any
    device: Any

    def zeros(self) -> Any:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)

    def filled(self, value: Any) -> Any:
        return value.to(self.device, self.dtype).expand(self.shape)


@dataclass
class _Call:
    """One call. Its lists of values have a `_Slot` for each tensor.

    `doubted` are the destinations that came with a history, and have no formula.
    """

    op: Operator
    plan: _Plan
    arguments: list[Any]
    doubted: list[str]
    outputs: list[Any] = field(default_factory=list)
    saved: list[Any] = field(default_factory=list)


class _Function(LevelFunction):
    @staticmethod
    def forward(ctx: Any, call: _Call, *tensors: Any) -> tuple[Any, ...]:
        op = call.op
        given = dict(zip(op.signature.python_names, _fill(call.arguments, tensors), strict=True))
        with outer_levels_recording():
            outputs = _outputs(op, given)
            was_read = [_reads(op, given, call.doubted, outputs)] if call.doubted else []
        call.saved, saved = _split(
            [outputs[t.index] if isinstance(t, Output) else given[t.name] for t in call.plan.saved]
        )
        ctx.call = call
        ctx.save_for_backward(*saved, *was_read)
        ctx.set_materialize_grads(False)
        if call.plan.constant:
            ctx.mark_non_differentiable(*_split([outputs[i] for i in call.plan.constant])[1])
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
        saved, incoming = ctx.saved_tensors, _fill(call.outputs, grads)
        zeros = [zero for zero in _refusals(call, incoming, saved) if zero is not None]
        found = _run_formulas(call, wanted, saved, incoming)

        def gradient(name: str, position: int, slot: _Slot) -> Any:
            if name in call.plan.without_formula:
                return slot.filled(missing.flows(arrived))  # For its barrier to refuse.
            value = _items(found[name])[position] if found.get(name) is not None else None
            for zero in zeros:
                value = slot.filled(zero) if value is None else value + zero
            return value

        return None, *(gradient(*place) if is_needed else None for place, is_needed in needs)


def _outputs(op: Operator, given: Values) -> list[Any]:
    copies = {n: map_leaves(exchange.dense_copy, given[n]) for n in op.signature.written}
    return output_values(op, copies, overloads.call(op, given | copies))


def _reads(op: Operator, given: Values, destinations: list[str], outputs: list[Any]) -> Any:
    """Whether the old values of the destinations show in the outputs, as a tensor."""

    def poisoned(tensor: Any) -> Any:
        has_history = tensor is not None and tensor.requires_grad
        return torch.full_like(tensor, torch.nan) if has_history else tensor

    with torch.no_grad(), sizes.internal():
        again = _outputs(op, given | {n: map_leaves(poisoned, given[n]) for n in destinations})
        return ~exchange.all_close(outputs, again)


def _refusals(call: _Call, incoming: list[Any], saved: Any) -> Iterator[Any]:
    """Refuse each gradient that the formulas would drop. See `missing.refuse_if`."""
    op = call.op
    for index in call.plan.unused:
        if grads := leaves(incoming[index]):
            output = op.outputs[index]
            name = output.alias or output.name or result_name(index, len(op.results))
            why = (
                f"{op.name} has no gradient through `{name}`: use `grad_{name}` under "
                "`derivatives:`, or mark it false under `output_differentiability:`"
            )
            yield missing.refuse_if(missing.flows(grads), why)
    if call.doubted:
        name = call.doubted[0]
        why = (
            f"{op.name} has no gradient for the old values of `{name}`, which its kernel reads or "
            f"keeps: under `derivatives:` in its entry, add a formula such as `{name}: grad`"
        )
        yield missing.refuse_if(missing.flows(leaves(incoming)) & saved[-1], why)


def _no_formula(op: Operator, name: str) -> str:
    return (
        f"{op.name} has no gradient for `{name}`: under `derivatives:` in its entry, "
        f"add a formula or `{name}: non_differentiable`"
    )


def _run_formulas(call: _Call, wanted: set[str], saved: Any, incoming: list[Any]) -> Values:
    values: dict[Term, Any] = dict(zip(call.plan.saved, _fill(call.saved, saved), strict=True))

    def value_of(term: Term) -> Any:
        if term in values:
            return values[term]
        # Of a term that is not saved, the formulas need only what its slot has.
        if isinstance(term, Input):
            return call.arguments[[*call.op.signature.python_names].index(term.name)]
        slots = call.outputs[term.index]
        if isinstance(term, Output):
            return slots
        return _or_zeros(slots, incoming[term.index])

    found: Values = {}
    # The saved tensors have been cast already, and a backward op must get them as they are.
    with autocast.disabled():
        for formula in call.op.derivatives:
            if not wanted.isdisjoint(formula.inputs):
                terms = {term: value_of(term) for term in formula.terms}
                returned = formula.call.evaluate(terms, overloads.call)
                gradients = returned if len(formula.inputs) > 1 else [returned]
                found.update(zip(formula.inputs, gradients, strict=True))
    return found


def _or_zeros(slot: Any, grad: Any) -> Any:
    if isinstance(grad, (list, tuple)):
        return [*map(_or_zeros, slot, grad)]
    return slot.zeros() if grad is None and slot else grad


def _items(value: Any) -> Any:
    return value if isinstance(value, (list, tuple)) else [value]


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
