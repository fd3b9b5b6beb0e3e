"""What a function does with the traced argument, worked out once for each way it is called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import NamedTuple

from opgen.sources.cpp.bindings import Bindings
from opgen.sources.cpp.flow.cases import cases_of
from opgen.sources.cpp.flow.contexts import CallContext, context_of
from opgen.sources.cpp.flow.exits import may_return_early
from opgen.sources.cpp.flow.frame import FlowFrame
from opgen.sources.cpp.flow.library import set_field
from opgen.sources.cpp.flow.objects import initialized
from opgen.sources.cpp.flow.passing import THIS, CallSite
from opgen.sources.cpp.flow.scopes import MAX_VARIABLES
from opgen.sources.cpp.flow.values import (
    METHOD,
    FlowValue,
    Trail,
    ValueKind,
    Written,
    converted,
    join,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression

Inputs = Sequence[FlowValue | None]

_CALL_DEPTH = 3  # What a call adds to the depth, beside its statements and expressions.
# How many ways of calling one function are told apart, beside two for each of its parameters.
MAX_CONTEXTS = 256


class FlowSummary(NamedTuple):
    """What a function does with the traced argument.

    `write` is the path to its first write, and `result` is what it returns. `outputs` are the
    positions of the parameters that it leaves holding the argument, each with its value.
    `rebound` are those of the references that it surely takes the argument out of.
    """

    write: Trail | None = None
    result: FlowValue | None = None
    outputs: Sequence[tuple[int, FlowValue]] = ()
    rebound: frozenset[int] = frozenset()


class Summaries:
    """A cache of summaries, by function, inputs and context."""

    def __init__(self, bindings: Bindings) -> None:
        self.bindings, self.lookup = bindings, bindings.lookup
        self.depth = 0
        self._known: dict[Hashable, FlowSummary] = {}
        self._contexts: dict[Hashable, CallContext] = {}
        self._counts: Counter[Routine] = Counter()

    def of(self, routine: Routine, inputs: Inputs, context: CallContext) -> FlowSummary:
        """The summary of a function.

        `inputs` has the value of each parameter, and last that of `this`.
        """
        key = routine, tuple(inputs), context
        if (summary := self._known.get(key)) is not None:
            return summary
        if not self.depth:  # Each trace has the whole allowance.
            self._counts.clear()
        self._counts[routine] += 1
        if self._counts[routine] > MAX_CONTEXTS + 2 * len(inputs):
            reason = f"{routine.shown} is called in more than {MAX_CONTEXTS} ways"
            routine.program.stop(routine.body.place, reason)
            return FlowSummary()
        self._known[key] = FlowSummary()  # What a recursive call gets.
        self.depth += _CALL_DEPTH
        summary = self._known[key] = self._of_builds(routine, inputs, context)
        self.depth -= _CALL_DEPTH
        return summary

    def _of_builds(self, routine: Routine, inputs: Inputs, context: CallContext) -> FlowSummary:
        """What the function may do, with any definitions of its macros and values of its flags."""
        frames = (
            FlowFrame(self, build, case)
            for build in (routine, *routine.other_builds)
            for case in cases_of(build, inputs, context)
        )
        try:
            return reduce(_either, (_summarize(frame, inputs) for frame in frames))
        except Written as written:
            return FlowSummary(written.trail)

    def of_call(
        self, routine: Routine, inputs: Inputs, site: CallSite, caller: FlowFrame
    ) -> FlowSummary:
        key = routine, tuple(site.arguments), site.template, caller.context
        if key not in self._contexts:
            self._contexts[key] = context_of(routine, site, caller)
        return self.of(routine, inputs, self._contexts[key])


def _either(one: FlowSummary, other: FlowSummary) -> FlowSummary:
    outputs = dict(one.outputs)
    for position, value in other.outputs:
        outputs[position] = join([outputs.get(position), value]) or value
    result = join([one.result, other.result])
    return FlowSummary(None, result, list(outputs.items()), one.rebound & other.rebound)


def _summarize(frame: FlowFrame, inputs: Inputs) -> FlowSummary:
    routine = frame.routine
    *arguments, this = (value and value.along(Trail(at)) for at, value in enumerate(inputs))
    if this:
        _open(frame, this)
    for parameter, value in zip(routine.parameters, arguments, strict=True):
        frame.set(parameter.name, value)
    _initialize_members(frame)
    frame.run(routine.body)
    frame.gather_returns()
    if frame.is_crowded:
        reason = f"more than {MAX_VARIABLES} variables of {routine.shown} hold a tensor"
        routine.program.stop(routine.body.place, reason)
    owner = "" if routine.outer else frame.lookup.owner(routine.function)
    if owner and owner == routine.name:
        return FlowSummary(result=frame.this())
    outputs, rebound = [], set()
    for at, (parameter, given) in enumerate(zip(routine.parameters, arguments, strict=True)):
        value, type_ = frame.variables.get(parameter.name), parameter.type
        if value and value != given and (type_.is_reference or (type_.is_pointer and value.fields)):
            outputs.append((at, value))
        elif given and not value and _may_be_rebound(parameter, routine):
            rebound.add(at)
    if owner and (held := frame.this()) and (not this or held.fields != this.fields):
        outputs.append((THIS, held))
    returned = nodes.Type("auto", is_reference=routine.returns_reference)
    return FlowSummary(None, converted(join(frame.results), returned), outputs, frozenset(rebound))


def _may_be_rebound(parameter: nodes.VarDecl, routine: Routine) -> bool:
    """Whether the caller's variable ends as the parameter does at the end of the body."""
    is_shared = parameter.type.is_reference and bool(parameter.name)
    return is_shared and not may_return_early(routine.body)


def _open(frame: FlowFrame, this: FlowValue) -> None:
    """Make the fields of `this` variables, and mark the sibling methods that may use them."""
    lookup, routine = frame.lookup, frame.routine
    frame.variables = {name: value.along(this.trail) for name, value in this.fields}
    frame.variables["this"] = this
    for name in sorted(name for name in routine.body.words if name in lookup.program.functions):
        if lookup.is_method(name, routine.function):
            frame.variables[name] = FlowValue(ValueKind.RECORD, this.trail, type=METHOD)


def _initialize_members(frame: FlowFrame) -> None:
    members: dict[str, FlowValue | None] = {}
    for initializer in frame.routine.initializers:
        match expression(initializer):
            case nodes.CallExpr(nodes.Name(name), given, place) if base := frame.class_named(name):
                made = initialized(frame, nodes.Type(base), given, place)
                members |= {key: made.get(key) for key, _ in made.fields} if made else {}
            case nodes.CallExpr(nodes.Name(name), given, place):
                members[name] = initialized(frame, nodes.Type("auto"), given, place)
                set_field(frame, name, members[name], place)
    frame.variables |= {n: v for n, v in members.items() if v and v.kind is not ValueKind.ELEMENT}
