"""Read a Python function or an autograd.Function: for its parameters' types, then for hints."""

from collections.abc import Mapping
from typing import Any

from opgen.inputs.domain import OPAQUE
from opgen.schema.model import Schema
from opgen.sources.hints.model import Aspect, Constraint, KernelHints, Quantity, Strength
from opgen.targets import parameters
from opgen.targets.launchers import calls, kernels
from opgen.targets.launchers.symbols import NONE, Array, Symbol, is_floating
from opgen.targets.launchers.usage import Certainty, ParameterUsage
from opgen.targets.launchers.walk import FunctionWalk, Gathered


def usage_of(callee: Any, known: Mapping[str, str | None]) -> ParameterUsage:
    """How the parameters are used. `known` has the type of each, or None."""
    # What one pass finds to be a tensor, the next can follow as one from the start.
    usage = _read(callee, known).usage
    found = {name: type_ for name, (_, type_) in usage.types.items() if "Tensor" in type_}
    return _read(callee, {name: known[name] or found.get(name) for name in known}).usage


def hints_of(callee: Any, schema: Schema) -> KernelHints:
    found = _read(callee, _types(schema))
    found.notes.add(*kernels.extents(found.reaches))
    # A `target` need not hold labels.
    for name in (name for name in found.reals if name not in found.notes.dtypes):
        found.notes.add(Constraint(is_floating(Quantity(name, Aspect.DTYPE)), Strength.LIKELY))
    for each in parameters.parameters_of(callee):
        for choice in each.choices:
            found.notes.compare(Quantity(each.name), choice)
    return found.notes.hints(())


def functions_applied_by(callee: Any, schema: Schema) -> list[Any]:
    return [each for each in _read(callee, _types(schema)).applied if each is not callee]


def _types(schema: Schema) -> dict[str, str]:
    return {argument.name: str(argument.type) for argument in schema.arguments}


def _read(callee: Any, types: Mapping[str, str | None]) -> Gathered:
    found = Gathered()
    given: dict[str, Symbol] = {"": None}
    for name, type_ in types.items():
        given[name] = NONE if type_ == f"{OPAQUE}?" else Quantity(name)
        if type_ and type_.startswith("Tensor"):
            is_list = "[" in type_
            found.usage.note(given[name], "Tensor[]" if is_list else "Tensor", Certainty.TENSOR)
            given[name] = given[name] if is_list else Array.of(name)
    body = FunctionWalk(found, {}, {})
    if parameters.is_autograd_function(callee):
        calls.apply(body, callee, (), given)
    elif owner := parameters.applied_by(callee):
        calls.apply(body, owner, (), given)
    else:
        calls.enter(body, callee, (), given)
    return found
