"""Passes the traced argument to a project's function, and takes back what its summary says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.cpp.flow.constants import constant, equal
from opgen.sources.cpp.flow.values import (
    FlowValue,
    ValueKind,
    Written,
    converted,
    join,
    numbered,
    record,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

THIS = -1  # The position of `this` among a call's inputs and outputs.


class CallSite(NamedTuple):
    """One call. `this` is the value of `receiver`, the object whose method is called."""

    arguments: Sequence[Fragment]
    values: Sequence[FlowValue | None]
    place: int
    template: Fragment | None = None
    receiver: nodes.Expression | None = None
    this: FlowValue | None = None

    @property
    def arity(self) -> int | None:
        """The number of arguments, or None if the call ends in a pack of unknown length."""
        is_open = self.arguments and self.arguments[-1].last == "..." and not self.values[-1]
        return None if is_open else len(self.values)


def site_of(frame: FlowFrame, arguments: Sequence[Fragment], place: int) -> CallSite:
    given, values = list[Fragment](), list[FlowValue | None]()
    for argument in arguments:
        value = frame.value(argument)
        items = value.items() if value and argument.last == "..." else [value]
        given += [argument] * len(items)
        values += items
    return CallSite(given, values, place)


def apply(frame: FlowFrame, overloads: Sequence[Routine], site: CallSite) -> FlowValue | None:
    """Use the summary of each function that may be the one called."""
    if len(overloads) > 1:
        overloads = [routine for routine in overloads if _fits(routine, site)] or overloads
        overloads = [each for each in overloads if not is_other_instance(frame, each, site)]
    results, rebound = [], list[frozenset[int]]()
    for routine in overloads:
        inputs = _inputs(frame, routine, site)
        if not any(inputs):
            rebound.append(frozenset())
            continue
        summary = frame.summaries.of_call(routine, inputs, site, frame)
        if summary.write:
            raise Written(summary.write.after(inputs))
        rebound.append(summary.rebound)
        if summary.result:
            results.append(summary.result.along(summary.result.trail.after(inputs)))
        targets = (
            {THIS: site.receiver, **dict(enumerate(site.arguments))} if summary.outputs else {}
        )
        for position, value in summary.outputs:
            if target := targets.get(position):
                held = value.along(value.trail.after(inputs))
                frame.store(target, join([held, frame.value(target)]))
    for position in frozenset.intersection(*rebound) if rebound else ():
        if position < len(site.arguments):
            frame.store(site.arguments[position], None)
    return join(results)


def _fits(routine: Routine, site: CallSite) -> bool:
    """Whether an overload takes a tensor where it is given one, and a pointer where it is that."""
    for parameter, value in zip(routine.parameters, site.values, strict=False):
        type_ = parameter.type
        if value and value.is_tensor and type_.is_pointer and type_.name != "Tensor":
            return False
        if (
            value
            and value.kind is ValueKind.POINTER
            and type_.name == "Tensor"
            and not type_.arguments
        ):
            return False
    return True


def is_other_instance(frame: FlowFrame, routine: Routine, site: CallSite) -> bool:
    """Whether it is a specialization for other constants than the call's."""
    if not (site.template and routine.specialization):
        return False
    return any(
        equal(constant(own, routine, {}), constant(given, frame.routine, frame.constants)) is False
        for own, given in zip(routine.specialization, site.template.split(), strict=False)
    )


def _inputs(frame: FlowFrame, routine: Routine, site: CallSite) -> list[FlowValue | None]:
    """The value of each parameter, and last that of `this`."""
    inputs: list[FlowValue | None] = [None] * (len(routine.parameters) + 1)
    for at, (parameter, value) in enumerate(zip(routine.parameters, site.values, strict=False)):
        if parameter.is_pack:
            value = numbered(site.values[at:])
        else:
            value = as_struct(frame, value, parameter.type.name)
        if value := converted(value, parameter.type):
            place = site.arguments[at].place if at < len(site.arguments) else site.place
            passed = f"it is passed to {routine.shown} as `{parameter.name}`"
            inputs[at] = value.noting(place, passed)
    if site.this and site.this.kind is ValueKind.RECORD:
        called = f"{routine.shown} is called on the object that holds it"
        inputs[THIS] = site.this.noting(site.place, called)
    return inputs


def as_struct(frame: FlowFrame, value: FlowValue | None, name: str) -> FlowValue | None:
    """A list in braces, once it is given to one of the project's structs."""
    if not (value and value.is_numbered and name in frame.lookup.program.classes) or value.type:
        return value
    layouts = frame.lookup.layouts(name, value.rank, frame.routine.function)
    if len(layouts) != 1:  # The field that is asked for may yet tell which class it is.
        return value
    return record(dict(zip(layouts.pop(), value.items(), strict=False)), name) or value
