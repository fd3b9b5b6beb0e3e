"""What a function does with the traced argument, worked out once for each way it is called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from opgen.sources.cpp import nodes
from opgen.sources.cpp.bindings import Bindings
from opgen.sources.cpp.calls import METHOD, Site
from opgen.sources.cpp.constants import Constant, constant
from opgen.sources.cpp.expressions import expression
from opgen.sources.cpp.frame import Frame
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.values import Kind, Trail, Value, Written, converted, join

# Statements, expressions and calls together. It keeps the analysis within Python's stack.
MAX_DEPTH = 170
# How many ways of calling one function are told apart, with their constants and in all.
_MAX_WITH_CONSTANTS, _MAX_CONTEXTS = 64, 256


class Context(NamedTuple):
    """What a caller fixes beside the traced argument: flags, and functions that it passes.

    With None for `constants`, every branch is taken, here and in all callees.
    """

    constants: tuple[tuple[str, Constant], ...] | None = None
    passed: tuple[tuple[str, tuple[Routine, ...]], ...] = ()

    @property
    def callbacks(self) -> Mapping[str, tuple[Routine, ...]]:
        return dict(self.passed)


class Summary(NamedTuple):
    """`outputs` are the parameters that it leaves holding the argument. Position -1 is `this`."""

    write: Trail | None = None
    result: Value | None = None
    outputs: Sequence[tuple[int, Value]] = ()


class Summaries:
    def __init__(self, bindings: Bindings) -> None:
        self.bindings, self.lookup = bindings, bindings.lookup
        self.depth = 0
        self._may_decide = cache(_may_decide)
        self._known: dict[Hashable, Summary] = {}
        self._contexts: dict[Hashable, Context] = {}
        self._counts: Counter[Routine] = Counter()

    def descend(self) -> bool:
        """Go one level deeper, if there is room. The caller takes it off `depth` again."""
        has_room = self.depth < MAX_DEPTH
        self.depth += has_room
        return has_room

    def of(self, routine: Routine, inputs: Sequence[Value | None], context: Context) -> Summary:
        """`inputs` has the value of each parameter, and last that of `this`."""
        key = routine, tuple(inputs), context
        if key not in self._known:
            self._known[key] = Summary()  # What a recursive call gets.
            self._counts[routine] += 1
            if self._counts[routine] <= _MAX_CONTEXTS + len(inputs):
                self.depth += 3
                try:
                    self._known[key] = self._summarize(Frame(self, routine, context), inputs)
                except Written as written:
                    self._known[key] = Summary(written.trail)
                self.depth -= 3
        return self._known[key]

    def of_call(
        self, routine: Routine, inputs: Sequence[Value | None], site: Site, caller: Frame
    ) -> Summary:
        key = routine, tuple(site.arguments), site.template, caller.context
        if key not in self._contexts:
            self._contexts[key] = self._context(routine, site, caller)
        context = self._contexts[key]
        if (
            self._counts[routine] > _MAX_WITH_CONSTANTS + len(inputs)
            and (routine, tuple(inputs), context) not in self._known
        ):
            context = Context(None, context.passed)
        return self.of(routine, inputs, context)

    def _context(self, routine: Routine, site: Site, caller: Frame) -> Context:
        constants, passed = [], []
        is_exact = caller.context.constants is not None
        given = list(zip(routine.parameters, site.arguments, strict=False))
        if site.template:
            given += zip(routine.template_parameters, site.template.split(), strict=False)
        for parameter, argument in given:
            name = parameter.name
            if routine.calls(name):
                found = caller.context.callbacks.get(argument.first) if len(argument) == 1 else ()
                passed.append(
                    (name, tuple(found or self.lookup.referents(argument, caller.routine)))
                )
            elif is_exact and self._may_decide(routine, parameter):
                value = constant(argument, caller.routine, caller.constants)
                constants += [] if value is None else [(name, value)]
        for parameter in routine.parameters[len(site.values) :] if site.arguments else ():
            if is_exact and parameter.value and self._may_decide(routine, parameter):
                value = constant(parameter.value, routine, {})
                constants += [] if value is None else [(parameter.name, value)]
        return Context(
            tuple(constants) if is_exact else None, tuple(item for item in passed if item[1])
        )

    def _summarize(self, frame: Frame, inputs: Sequence[Value | None]) -> Summary:
        routine = frame.routine
        *arguments, this = (value and value.along(Trail(at)) for at, value in enumerate(inputs))
        if this:
            frame.variables = {name: value.along(this.trail) for name, value in this.fields}
            frame.variables["this"] = this
            siblings = routine.body.words & self.lookup.program.functions.keys()
            frame.variables |= {
                name: Value(Kind.RECORD, this.trail, type=METHOD)
                for name in sorted(siblings)
                if self.lookup.is_method(name, routine.function)
            }
        for parameter, value in zip(routine.parameters, arguments, strict=True):
            frame.set(parameter.name, value)
        members = {}
        for initializer in routine.initializers:
            match expression(initializer):
                case nodes.Call(nodes.Name(name), given, place):
                    members[name] = frame.calls.construct(
                        nodes.Type(name if name in self.lookup.program.classes else "auto"),
                        given,
                        place,
                    )
        for name, value in members.items():
            if value and name in self.lookup.program.classes:  # A base.
                frame.variables |= {key: held.along(value.trail) for key, held in value.fields}
            elif value and value.kind is not Kind.ELEMENT:
                frame.set(name, value)
        frame.run(routine.body)
        owner = self.lookup.owner(routine.function) if not routine.outer else ""
        if owner and owner == routine.name:
            return Summary(result=frame.this())
        outputs = [
            (at, value)
            for at, (parameter, given) in enumerate(zip(routine.parameters, arguments, strict=True))
            if (parameter.type.is_reference or parameter.type.is_pointer)
            and (value := frame.variables.get(parameter.name))
            and value != given
            and (parameter.type.is_reference or value.kind is Kind.RECORD)
        ]
        if owner and (held := frame.this()) and (not this or held.fields != this.fields):
            outputs.append((-1, held))
        returned = nodes.Type("auto", is_reference=routine.returns_reference)
        return Summary(result=converted(join(frame.results), returned), outputs=outputs)

    def dispatched(
        self, handle: nodes.Expression, caller: Routine, device: str = ""
    ) -> list[Routine]:
        """The kernels of the op that a variable was given by `findSchemaOrThrow`."""
        node = expression(handle)
        values = caller.assigned(node.name) if isinstance(node, nodes.Name) else []
        if not values or "findSchemaOrThrow" not in values[0].words:
            return []
        strings = [text[1:-1] for text in values[0].texts if text[0] == '"']
        namespace, _, name = ".".join(filter(None, strings)).rpartition("::")
        return self.bindings.running(self.bindings.named(namespace, name), device)


def _may_decide(routine: Routine, parameter: nodes.Variable) -> bool:
    """Whether a constant that the parameter is given could settle a condition."""
    type_, name = parameter.type, parameter.name
    is_flag = type_.name in ("bool", "optional") or (
        type_.name[:1].isupper() and "Tensor" not in type_.name
    )
    may_decide = routine.tests(name) if type_.is_pointer else is_flag
    return may_decide and not routine.assigned(name)
