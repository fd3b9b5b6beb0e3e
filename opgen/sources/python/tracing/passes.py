"""Trace the forward and the backward pass of an `autograd.Function`."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

from opgen.sources.python.autograd_functions import AutogradFunction, input_parameters
from opgen.sources.python.classes import FunctionDefinition
from opgen.sources.python.modules import Defined
from opgen.sources.python.syntax import dotted, parameters
from opgen.sources.python.tracing import decorators
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Holder, InputAlias, merged
from opgen.sources.python.tracing.flow import Saved
from opgen.sources.python.tracing.program import Codebase, Summary
from opgen.sources.trace import Subject, TracedWrite, TraceStep

_CONTEXT = Fact(is_context=True)
_SCALAR_HINTS = ("bool", "float", "int", "str")


class _Origin(NamedTuple):
    """A tensor that a pass is given, and where it comes from."""

    name: str
    subject: Subject
    step: TraceStep


def function_writes(program: Codebase, function: AutogradFunction) -> Iterator[TracedWrite]:
    """The writes of `forward` to its inputs, and of `backward` to what it is given."""
    inputs = input_parameters(function.forward, not function.setup_context)
    origins = [_parameter(function.forward, each, Subject.ARGUMENT) for each in inputs]
    facts = {each.arg: _input(program, function, each, at) for at, each in enumerate(inputs)}
    forward = _run(program, function, function.forward, _CONTEXT, facts)
    stored = forward.stored
    if setup := function.setup_context:
        values = list(facts.values())
        is_starred = inputs == [function.forward.node.args.vararg]
        given = values[0] if is_starred else Fact.of_items(values)
        names = (each.arg for each in input_parameters(setup, True))
        facts = dict(zip(names, (given, forward.result), strict=False))
        stored = _run(program, function, setup, _CONTEXT, facts).stored
    dirty = _dirty(stored, len(inputs))
    for at, write in forward.writes.items():
        name, subject, step = origins[at]
        yield TracedWrite(function.op, name, (step, *write.steps), subject, at in dirty)
    if function.backward:
        yield from _backward_writes(program, function, function.backward, origins, stored)


def _backward_writes(
    program: Codebase,
    function: AutogradFunction,
    backward: FunctionDefinition,
    inputs: Sequence[_Origin],
    stored: Sequence[Saved],
) -> Iterator[TracedWrite]:
    # An input keeps its number, for when `ctx` holds it as an attribute.
    origins = [origin._replace(subject=Subject.SAVED_INPUT) for origin in inputs]
    facts = {}
    for parameter in input_parameters(backward, True):
        holder = Holder.LIST if parameter is backward.node.args.vararg else Holder.TENSOR
        facts[parameter.arg] = Fact((InputAlias(len(origins), holder),), may_be_none=True)
        origins.append(_parameter(backward, parameter, Subject.GRADIENT))
    attributes = _attributes(stored)
    # What is no input, or one among `*args`, goes by the name that the backward pass gives it.
    rest = (vararg := function.forward.node.args.vararg) and vararg.arg
    calls = (each for each in stored if isinstance(each.place.node, ast.Call))
    saves = [each for each in calls if each.name == "save_for_backward"]
    # Which tensors are saved may depend on a flag, and their number tells the cases apart.
    cases = {len(each.fact.items or ()): each for each in reversed(saves)}
    for saved in [_saved(each, saves, origins) for each in cases.values()] or [UNKNOWN]:
        context = Fact(fields=(("saved_tensors", saved), *attributes.items()))
        for at, write in _run(program, function, backward, context, facts).writes.items():
            name, subject, step = origins[at]
            if subject is Subject.SAVED_TENSOR or (subject is Subject.SAVED_INPUT and name == rest):
                name = write.variable or name
            yield TracedWrite(function.op, name, (step, *write.steps), subject)


def _run(
    program: Codebase,
    function: AutogradFunction,
    method: FunctionDefinition,
    context: Fact,
    given: dict[str, Fact],
) -> Summary:
    if decorators.copies_arguments(method):
        given = dict.fromkeys(given, UNKNOWN)
    facts: dict[str, Fact] = {}
    for parameter, _ in parameters(method.node):
        if parameter.arg not in given:
            own = Fact(references=(Defined(*function.definition),))
            is_class = parameter.arg == "cls" or (method.has_decorator("classmethod") and not facts)
            facts[parameter.arg] = own if is_class else context
    return program.summary(method, facts | given)


def _parameter(method: FunctionDefinition, parameter: ast.arg, subject: Subject) -> _Origin:
    message = f"`{parameter.arg}` is a parameter of `{method.node.name}`"
    return _Origin(parameter.arg, subject, TraceStep(method.scope.span(parameter), message))


def _input(program: Codebase, function: AutogradFunction, parameter: ast.arg, at: int) -> Fact:
    """An input is a tensor only if something says so: its hint, its use or its gradient."""
    forward = function.forward
    if parameter is forward.node.args.vararg:
        return Fact((InputAlias(at, Holder.LIST, is_untyped=True),))
    default = dict(parameters(forward.node))[parameter]
    has_number = isinstance(default, ast.Constant) and default.value is not None
    hint = dotted(parameter.annotation)
    if has_number or hint in _SCALAR_HINTS:
        is_integer = hint == "int" or type(getattr(default, "value", None)) is int
        return Fact(may_be_none=True, is_integer=is_integer)
    usage = program.usage(forward)
    if parameter.arg in usage.tensor_lists:
        return Fact((InputAlias(at, Holder.LIST),), may_be_none=True)
    is_tensor = parameter.arg in usage.tensors or _has_gradient(function, at)
    return Fact((InputAlias(at, is_untyped=not is_tensor),), may_be_none=True)


def _has_gradient(function: AutogradFunction, position: int) -> bool:
    match function.backward and function.backward.node.body[-1]:
        case ast.Return(ast.Tuple(gradients)):
            is_placed = not any(isinstance(each, ast.Starred) for each in gradients[: position + 1])
            gradient = gradients[position] if is_placed and position < len(gradients) else None
            return gradient is not None and not isinstance(gradient, ast.Constant)
        case ast.Return(ast.Constant()):
            return False
        case ast.Return():
            return position == 0
    return False


def _dirty(stored: Sequence[Saved], count: int) -> set[int]:
    """The inputs that `mark_dirty` names. It takes only inputs, so one that was lost may be any."""
    marked = [each.fact for each in stored if each.name == "mark_dirty"]
    tensors = [tensor for fact in marked for tensor in fact.items or [fact]]
    if any(not (tensor.has_alias or tensor.constant) for tensor in tensors):
        return set(range(count))
    return {origin for tensor in tensors for origin in tensor.origins()}


def _attributes(stored: Sequence[Saved]) -> dict[str, Fact]:
    """What `backward` finds on `ctx`. The tests of `forward` mean nothing there."""
    values: dict[str, list[Fact]] = {}
    for name, place, fact in stored:
        if isinstance(place.node, ast.Attribute):
            step = TraceStep(place.scope.span(place.node), f"it is kept as `{dotted(place.node)}`")
            values.setdefault(name, []).append(fact.mapped(partial(_kept, step)))
    return {name: reduce(lambda a, b: merged(a, b, 0), facts) for name, facts in values.items()}


def _kept(step: TraceStep, alias: InputAlias) -> InputAlias | None:
    return None if alias.guards else alias.then(step)


def _saved(save: Saved, saves: Sequence[Saved], origins: list[_Origin]) -> Fact:
    """What `ctx.saved_tensors` is after this call. Each tensor in it is added to `origins`."""
    scope, call = save.place
    assert isinstance(call, ast.Call)
    if save.fact.items is None:
        step = TraceStep(scope.span(call), "it is saved for the backward pass")
        origins.append(_Origin("saved_tensors", Subject.SAVED_TENSOR, step))
        return Fact((InputAlias(len(origins) - 1, Holder.LIST),))
    count = len(save.fact.items)
    rivals = [each.fact.items for each in saves if len(each.fact.items or ()) == count]
    nodes = call.args if len(call.args) == count else [call] * count
    items = []
    for at, node in enumerate(nodes):
        facts = [rival[at] for rival in rivals if rival]
        if all(fact.constant for fact in facts):
            items.append(facts[0])
            continue
        step = TraceStep(scope.span(node), "it is saved for the backward pass")
        inputs = [alias.origin for alias in facts[0].aliases if not alias.is_copy]
        if inputs and all(inputs[0] in fact.origins() for fact in facts):
            origins.append(origins[inputs[0]]._replace(step=step))
        else:
            name = dotted(node) or f"saved_tensors[{at}]"
            origins.append(_Origin(name, Subject.SAVED_TENSOR, step))
        items.append(Fact((InputAlias(len(origins) - 1),), may_be_none=True))
    return Fact(items=tuple(items))
