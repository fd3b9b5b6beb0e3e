"""Follows the traced argument into a call of a project's function, constructor or kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.cpp import library, nodes, outside
from opgen.sources.cpp.expressions import expression
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.tokens import Fragment
from opgen.sources.cpp.values import ITEMS, Kind, Value, Written, converted, join, numbered, record

if TYPE_CHECKING:
    from opgen.sources.cpp.frame import Frame

METHOD = "a method"  # The type of the value that makes a call of a sibling method worth a look.


class Site(NamedTuple):
    """One call. `this` is the value of `receiver`, the object whose method is called."""

    arguments: Sequence[Fragment]
    values: Sequence[Value | None]
    place: int
    template: Fragment | None = None
    receiver: nodes.Expression | None = None
    this: Value | None = None


class Calls:
    def __init__(self, frame: Frame) -> None:
        self.frame, self.routine = frame, frame.routine
        self.lookup = frame.summaries.lookup

    def call(self, node: nodes.Call) -> Value | None:
        frame, callee = self.frame, expression(node.callee)
        is_method = isinstance(callee, nodes.Member)
        this = frame.value(callee.owner if isinstance(callee, nodes.Member) else callee)
        is_check = isinstance(callee, nodes.Name) and callee.name.startswith("TORCH_CHECK")
        site = self._site(node.arguments[:1] if is_check else node.arguments, node.place)
        if not (this or any(site.values)):
            return None
        if isinstance(callee, nodes.Member):
            site = site._replace(template=callee.name.arguments, receiver=callee.owner, this=this)
            return self._method(callee, site)
        if this and this.type != METHOD and not is_method:
            return self._object(site._replace(receiver=callee, this=this))
        if isinstance(callee, nodes.Name):
            return self._named(callee, site._replace(template=callee.arguments))
        return self._indirect(callee, site)

    def _site(self, arguments: Sequence[Fragment], place: int) -> Site:
        given, values = list[Fragment](), list[Value | None]()
        for argument in arguments:
            value = self.frame.value(argument)
            if value and argument.last == "...":  # A pack.
                given += [argument] * value.rank
                values += (value.get(str(at)) for at in range(value.rank))
            else:
                given.append(argument)
                values.append(value)
        return Site(given, values, place)

    def _named(self, callee: nodes.Name, site: Site) -> Value | None:
        lookup, function, name = self.lookup, self.routine.function, callee.name
        scope, count = callee.scope, len(site.values)
        if scope and scope[-1] not in outside.NAMESPACES:
            scope = (*scope[:-1], lookup.unaliased(scope[-1], self.routine))
        if not scope and name in self.frame.context.callbacks:
            return self.apply(self.frame.context.callbacks[name], site)
        if not scope and self.routine.local(name):
            return self._indirect(callee, site)
        if found := lookup.functions(name, scope, function, count):
            if any(routine.is_variadic for routine in found) and self._launch(site):
                return None
            if not scope and lookup.owner(found[0].function):
                site = site._replace(this=self.frame.this())
            return self.apply(found, site)
        if name == "apply" and scope:  # An autograd function: `forward` takes a context first.
            given = site._replace(
                arguments=[site.arguments[0], *site.arguments], values=[None, *site.values]
            )
            return self.apply(lookup.functions("forward", scope, function, count + 1), given)
        is_outside = bool(scope) and scope[0] in outside.NAMESPACES
        if not is_outside and lookup.unaliased(name, self.routine) in lookup.program.classes:
            return self._construct(lookup.unaliased(name, self.routine), site)
        if scope and not is_outside and scope[-1] not in lookup.program.classes:
            self._of_any_class(name, site)
        return self._outside(callee, site)

    def _outside(self, callee: nodes.Name, site: Site) -> Value | None:
        result = library.function(self.frame, callee, site.values, site.place)
        if result or self._launch(site):
            return result
        for functor in site.values:  # What is handed a functor is taken to call it.
            if functor and functor.type in self.lookup.program.classes:
                for count in range(3):
                    self.apply(
                        self._operators(functor.type, "()", count),
                        Site((), (), site.place, this=functor),
                    )
        return numbered(list(site.values), callee.name) if callee.name[:1].isupper() else None

    def _indirect(self, callee: nodes.Expression, site: Site) -> Value | None:
        """A call of a lambda, a pointer to a function, or a functor without the argument."""
        count = len(site.values)
        found = [r for r in self.lookup.referents(callee, self.routine) if r.takes(count)]
        if not found and (owner := self.lookup.class_of(callee, self.routine)):
            found = self._operators(owner, "()", count)
        return self.apply(found, site)

    def _object(self, site: Site) -> Value | None:
        """A call of something that holds the argument: a closure, a functor, or a CuTe tensor."""
        assert site.this and site.receiver
        if site.this.kind is Kind.POINTER:
            is_slice = any("_" in argument.words for argument in site.arguments)
            return site.this if is_slice else site.this.becomes(Kind.ELEMENT)
        if site.this.type:
            return self.apply(self._operators(site.this.type, "()", len(site.values)), site)
        return join([site.this.get("()"), self._indirect(site.receiver, site._replace(this=None))])

    def _method(self, callee: nodes.Member, site: Site) -> Value | None:
        lookup, name, this = self.lookup, callee.name.name, site.this
        is_of_container = name in ("at", "front", "back", "begin", "data")
        if this and callee.is_arrow and this.kind is Kind.RECORD and not is_of_container:
            this = this.get(ITEMS) or this
        if not this or this.kind is Kind.RECORD:
            owner = (
                this.type
                if this and this.type in lookup.program.classes
                else lookup.class_of(callee.owner, self.routine)
            )
            found = (
                lookup.methods(owner, name, self.routine.function, len(site.values))
                if owner
                else []
            )
            if any(routine.is_variadic for routine in found) and self._launch(site):
                return None
            if found:
                return self.apply(found, site._replace(this=this))
            if name in ("call", "redispatch") and (
                kernels := self.frame.summaries.dispatched(callee.owner, self.routine)
            ):
                return self.apply([k for k in kernels if k.takes(len(site.values))], site)
            if not owner and not self._launch(site):
                self._of_any_class(name, site._replace(this=this))
        return library.method(self.frame, callee, this, site.values, site.place)

    def _of_any_class(self, name: str, site: Site) -> None:
        """The class is not known, so it is a write only if every class with this method writes."""
        classes: dict[str, list[Routine]] = {}
        for routine in self.lookup.methods("", name, self.routine.function, len(site.values)):
            classes.setdefault(routine.function.scope[-1], []).append(routine)
        writes = []
        for overloads in classes.values():
            try:
                self.apply(overloads, site._replace(receiver=None))
                return
            except Written as written:
                writes.append(written)
        if writes:
            raise writes[0]

    def _launch(self, site: Site) -> bool:
        """Follow a call that is given a kernel and its arguments, and say whether it was one."""
        if not any(site.values[1:]) or site.values[0]:
            return False
        launched = self.lookup.launched(site.arguments, self.routine)
        for kernel, start in launched:
            self.apply([kernel], Site(site.arguments[start:], site.values[start:], site.place))
        if len(site.values) > 3 and (packed := site.values[3]) and not launched:
            # `cudaLaunchKernel` takes an array of the arguments' addresses.
            items = [packed.get(str(at)) for at in range(packed.rank)]
            given = Site((), [item and (item.get(ITEMS) or item) for item in items], site.place)
            kernels = self.lookup.referents(site.arguments[0], self.routine) if any(items) else []
            self.apply([kernel for kernel in kernels if kernel.takes(len(items))], given)
        return bool(launched)

    def operator(
        self, symbol: str, this: Value, receiver: nodes.Expression, place: int
    ) -> Value | None:
        return self.apply(
            self._operators(this.type, symbol, 1), Site((), (), place, None, receiver, this)
        )

    def _operators(self, owner: str, symbol: str, count: int) -> list[Routine]:
        return self.lookup.methods(owner, f"operator{symbol}", self.routine.function, count)

    def construct(self, type_: nodes.Type, arguments: list[Fragment], place: int) -> Value | None:
        name, site = self.lookup.unaliased(type_.name, self.routine), self._site(arguments, place)
        if not any(site.values):
            return None
        if arguments[0].first == ".":
            return self.aggregate(arguments, name)
        library.hand_over(self.frame, type_.name, site.values, place)
        if type_.is_pointer or type_.is_reference or name == "auto" or "Accessor" in name:
            return site.values[0]
        if name in self.lookup.program.classes:
            return self._construct(name, site)
        callee = nodes.Name(name, (), None, place)
        return library.function(self.frame, callee, site.values, place) or numbered(
            list(site.values), name
        )

    def _construct(self, name: str, site: Site) -> Value | None:
        function = self.routine.function
        if constructors := self.lookup.methods(name, name, function, len(site.values)):
            return self.apply(constructors, site)
        if site.arguments and site.arguments[0].first == ".":
            return self.aggregate(site.arguments, name)
        if len(site.values) == 1 and site.values[0] and site.values[0].type == name:
            return site.values[0]
        return record(
            dict(zip(self.lookup.fields(name, function), site.values, strict=False)), name
        )

    def aggregate(self, items: Sequence[Fragment], type_: str = "") -> Value | None:
        """The value of a list in braces, whose items may be designated."""
        if items and items[0].first == ".":
            named = {item.tokens.texts[item.start + 1]: item for item in items}
            values = {name: self.frame.value(_designated(item)) for name, item in named.items()}
            return record(values, type_)
        return numbered([self.frame.value(item) for item in items], type_)

    def apply(self, overloads: Sequence[Routine], site: Site) -> Value | None:
        """Use the summary of each function that may be the one called."""
        frame, results = self.frame, []
        fitting = (
            [routine for routine in overloads if _fits(routine, site)] if overloads[1:] else ()
        )
        for routine in fitting or overloads:
            inputs = self._inputs(routine, site)
            if not any(inputs):
                continue
            summary = frame.summaries.of_call(routine, inputs, site, frame)
            if summary.write:
                raise Written(summary.write.after(inputs))
            results.append(
                summary.result and summary.result.along(summary.result.trail.after(inputs))
            )
            for position, value in summary.outputs:
                targets = (
                    [*site.arguments[position : position + 1]] if position >= 0 else [site.receiver]
                )
                for target in filter(None, targets):
                    frame.store(
                        target, join([value.along(value.trail.after(inputs)), frame.value(target)])
                    )
        return join(results)

    def _inputs(self, routine: Routine, site: Site) -> list[Value | None]:
        """The value of each parameter, and last that of `this`."""
        inputs: list[Value | None] = [None] * len(routine.parameters)
        for at, (parameter, value) in enumerate(zip(routine.parameters, site.values, strict=False)):
            if parameter.is_pack:
                value = numbered(list(site.values[at:]))
            elif (
                value
                and value.kind is Kind.RECORD
                and not value.type
                and value.fields[0][0].isdigit()
                and parameter.type.name in self.lookup.program.classes
            ):
                fields = self.lookup.fields(parameter.type.name, routine.function)
                value = (
                    record(
                        {name: value.get(str(n)) for n, name in enumerate(fields)},
                        parameter.type.name,
                    )
                    or value
                )
            if value := converted(value, parameter.type):
                callee = routine.name if routine.outer else f"`{routine.name}`"
                place = site.arguments[at].place if at < len(site.arguments) else site.place
                inputs[at] = value.noting(place, f"it is passed to {callee} as `{parameter.name}`")
        this = site.this if site.this and site.this.kind is Kind.RECORD else None
        return [
            *inputs,
            this and this.noting(site.place, f"`{routine.name}` is called on what holds it"),
        ]


def _designated(item: Fragment) -> Fragment:
    equals = item.tokens.texts[item.start + 2] == "="
    return item.after(item.start + 1 + equals)


def _fits(routine: Routine, site: Site) -> bool:
    """Whether an overload takes a tensor where it is given one, and a pointer where it is that."""
    for parameter, value in zip(routine.parameters, site.values, strict=False):
        type_ = parameter.type
        if value and value.is_tensor and type_.is_pointer and type_.name != "Tensor":
            return False
        if value and value.kind is Kind.POINTER and type_.name == "Tensor" and not type_.arguments:
            return False
    return True
