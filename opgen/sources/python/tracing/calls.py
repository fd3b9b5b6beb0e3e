"""Follow a kernel's inputs into the functions, Triton kernels and ops that it calls."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from opgen.sources.op import Op
from opgen.sources.python.classes import ClassDefinition, FunctionDefinition
from opgen.sources.python.syntax import Function, callee_name, dotted, last_name
from opgen.sources.python.tracing import callees, decorators, effects, library
from opgen.sources.python.tracing.arguments import CallArguments, Passed
from opgen.sources.python.tracing.callees import BoundCallee, Reached
from opgen.sources.python.tracing.expressions import concatenated
from opgen.sources.python.tracing.facts import INTEGER, UNKNOWN, Fact, Holder, InputAlias, merged
from opgen.sources.python.tracing.flow import Flow
from opgen.sources.python.tracing.guards import UNKNOWN_GUARD
from opgen.sources.python.tracing.native import native_writes
from opgen.sources.python.tracing.program import Codebase
from opgen.sources.python.tracing.usage import EVERYTHING, FunctionFacts
from opgen.sources.python.tracing.writes import Tests, Write
from opgen.sources.trace import TraceStep

_INTEGER_FUNCTIONS = ("len", "int", "size", "numel", "dim", "item")
_INTEGER_METHODS = ("size", "numel", "dim", "item", "stride")


class CallingFlow(Flow):
    """The flow through one function, together with what its calls do."""

    def __init__(self, program: Codebase, usage: FunctionFacts, variables: dict[str, Fact]) -> None:
        super().__init__(usage, variables)
        self.program = program

    def call(self, node: ast.Call) -> Fact:
        call, func = CallArguments.of(node, self.evaluate), node.func
        # For a method, this is its receiver.
        head = self.evaluate(func.value if isinstance(func, ast.Attribute) else func)
        if isinstance(func, ast.Attribute) and (known := self._method(func, head, call)):
            return known
        if known := self._without_tracing(call):
            return known
        if head.references and head.fields:
            call = call.through(head)
        # A nested function may reach an input through the variables round it.
        is_nested = any(isinstance(each.node, Function) for each in head.references)
        if not (call.matters or is_nested):
            return UNKNOWN
        results = [self._apply(callee, call) for callee in self._callees(head, call)]
        return reduce(lambda one, other: merged(one, other, self.depth), results or [UNKNOWN])

    def _without_tracing(self, call: CallArguments) -> Fact | None:
        """What the call gives, if its name says so."""
        name = last_name(call.node.func)
        if name in _INTEGER_FUNCTIONS and name not in self.scope.bindings:
            return INTEGER
        if name == "range":
            return Fact(items=(INTEGER,))
        if name == "getattr" and len(call.positional) > 1:
            owner, attribute = (given.fact for given in call.positional[:2])
            return owner.field_named(attribute.constant and attribute.constant[0])
        if call.positional and call.positional[0].fact.references:
            if name == "partial":
                return call.as_partial()
            if effects.is_wrapper(callee_name(call.node)):
                return call.positional[0].fact
        return None

    def _method(self, method: ast.Attribute, receiver: Fact, call: CallArguments) -> Fact | None:
        """Apply a method of `ctx`, of a container or of an input. None is for any other."""
        name = method.attr
        if receiver.is_context:
            given = Fact.of_items(each.fact for each in call.positional)
            if not call.is_complete:
                given = UNKNOWN if call.positional or not call.rest else call.rest.fact
            self.store_on_context(name, call.node, given)
            return UNKNOWN
        is_container = receiver.items is not None or receiver.fields is not None
        if is_container or receiver.holds(Holder.LIST):
            if isinstance(method.value, ast.Name):
                self.state.set(method.value.id, _changed(receiver, name, call))
            return UNKNOWN
        if not receiver.aliases:
            return None
        if name in _INTEGER_METHODS:
            return INTEGER
        result, written = library.call_method(name, receiver, call)
        self.write_at(written, call.node)
        may_be_object = all(alias.is_untyped for alias in receiver.aliases)
        return None if may_be_object and not (written or result.aliases) else result

    def _callees(self, head: Fact, call: CallArguments) -> list[Reached | list[Op]]:
        func = call.node.func
        found: list[Reached | list[Op]] = list(self._known_callees(head, func))
        if found or not isinstance(func, ast.Attribute):
            return found
        if head.aliases or effects.is_in_place(func.attr) or effects.is_of_tensor(func.attr):
            return found
        methods, extensions = self.program.methods, self.program.extensions
        bound = extensions.member(self.scope, func, methods)
        return [bound] if bound else list(methods.callees(call))

    def _known_callees(self, head: Fact, func: ast.expr) -> Iterator[Reached]:
        match func:
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                yield from self._inherited(name)
            case ast.Attribute(_, name) if head.instance_of:
                yield from callees.method_of(head.instance_of, name, on_instance=True)
            case ast.Attribute(_, name) if head.references:
                for reference in head.references:
                    yield from callees.members_of(reference, name)
            case _ if head.instance_of:
                yield from callees.instance_call(head.instance_of)
            case _ if head.references:
                for reference in head.references:
                    yield from callees.callees_of(*reference)
            case _:
                yield from callees.callees_of(self.scope, func)

    def _inherited(self, name: str) -> Iterator[BoundCallee]:
        """The method that `super().name` is."""
        owner = (
            self.scope.parent and FunctionDefinition(self.scope.parent, self.usage.function).owner
        )
        if owner:
            instance = (self.state.get("self") or UNKNOWN).instance_of
            actual = instance or owner
            yield from callees.method_of(actual, name, on_instance=bool(instance), after=owner)

    def _apply(self, callee: Reached | list[Op], call: CallArguments) -> Fact:
        match callee:
            case str():
                return self._outside(callee, call)
            case list():
                return self._ops(callee, call)
            case ClassDefinition():
                return _record(callee, call)
        function, leading = callee
        if op := self.program.decorated.get(function.node):
            return self._ops([op], call)
        if decorators.is_stub(function) and (
            ops := self.program.extensions.named(function.node.name)
        ):
            return self._ops(ops, call)
        return self._function(function, call.after(leading))

    def _outside(self, function: str, call: CallArguments) -> Fact:
        """Apply a function whose source is not in the Python files."""
        if function.startswith("torch.ops."):
            ops = self.program.overloads(function)
        elif effects.is_library(function.partition(".")[0]):
            ops = []
        else:
            ops = self.program.extensions.imported(function)
        if ops:
            return self._ops(ops, call)
        if function == "cuda.tile.launch" and len(call.positional) == 4:
            return self._launch(call)
        result, written = library.call_function(function.removesuffix(".default"), call, self.depth)
        self.write_at(written, call.node)
        return result

    def _launch(self, call: CallArguments) -> Fact:
        """Apply a kernel of cuTile, whose arguments come as one tuple."""
        _, _, kernel, arguments = call.positional
        given = [Passed(arguments.node, item) for item in arguments.fact.items or ()]
        for callee in self._known_callees(kernel.fact, kernel.node):
            self._apply(callee, CallArguments(call.node, given, is_complete=False))
        return UNKNOWN

    def _ops(self, ops: Sequence[Op], call: CallArguments) -> Fact:
        for given, steps in native_writes(self.program.registry, ops, self.scope, call):
            self.write(given.fact.tensors, Write(steps))
        if len(ops) == 1 and (kernel := self.program.kernels.get(ops[0])):
            self._function(kernel, call)
        return UNKNOWN

    def _function(self, function: FunctionDefinition, call: CallArguments) -> Fact:
        """Apply the summary of one of the project's functions."""
        if decorators.copies_arguments(function):
            return UNKNOWN
        usage = self.program.usage(function)
        is_kernel = usage.is_kernel
        givens = dict(call.bound_to(function.node))
        for name in usage.captured:
            if fact := self.state.get(name):
                givens[name] = Passed(ast.copy_location(ast.Name(name), call.node), fact)
        passed: list[InputAlias] = []

        def numbered(alias: InputAlias) -> InputAlias:
            message = f"it is passed to `{function.node.name}` as `{name}`"
            passed.append(alias.then(TraceStep(self.scope.span(given.node), message)))
            holder = Holder.POINTER if is_kernel and alias.holder is Holder.TENSOR else alias.holder
            is_untyped = alias.is_untyped and (is_kernel or name not in usage.tensors)
            alias = replace(alias, origin=len(passed) - 1, holder=holder, is_untyped=is_untyped)
            return replace(alias, depth=None, guards=frozenset(), steps=(), variable="")

        def returned(alias: InputAlias) -> InputAlias:
            outer = passed[alias.origin]
            back = replace(alias, origin=outer.origin, depth=outer.depth, guards=outer.guards)
            back = replace(back, steps=outer.steps, variable=outer.variable)
            return back if alias.depth is None else back.only_if([UNKNOWN_GUARD], self.depth)

        facts = {}
        for name, given in givens.items():
            facts[name] = given.fact.mapped(numbered)
        summary = self.program.summary(function, facts)
        for number, (steps, tests, variable) in summary.writes.items():
            # A kernel's flags may be set by its decorators, from any of its arguments.
            outer = frozenset({None}) if tests and is_kernel else _outer_tests(tests, usage, givens)
            self.write([passed[number]], Write(steps, outer, variable))
        for stored in summary.stored:
            self.stored[stored._replace(fact=stored.fact.mapped(returned))] = None
        return summary.result.mapped(returned)


def _outer_tests(tests: Tests, usage: FunctionFacts, givens: dict[str, Passed]) -> Tests:
    """The arguments of a call on which these tests of the callee depend."""
    names = {name for test in tests for name in usage.sources(test)}
    if EVERYTHING in names:
        return frozenset({None})
    return frozenset(givens[name].node for name in names if name in givens)


def _changed(container: Fact, method: str, call: CallArguments) -> Fact:
    """What a list or a dictionary holds after a call of its method."""
    facts = [given.fact for given in call.positional]
    if method in ("append", "extend") and len(facts) == 1:
        if container.items is None:
            return container
        return concatenated(container.items, tuple(facts) if method == "append" else facts[0].items)
    is_changed = method in ("clear", "insert", "pop", "remove", "reverse", "sort", "update")
    return UNKNOWN if is_changed else container


def _record(definition: ClassDefinition, call: CallArguments) -> Fact:
    """The fields of a new dataclass or named tuple. Any other object's are not known."""
    if definition.method("__init__") or definition.method("__post_init__"):
        return UNKNOWN
    declared = (
        dotted(each.target) for each in definition.node.body if isinstance(each, ast.AnnAssign)
    )
    # A base in the files may put its own fields first.
    is_whole = all(isinstance(each, str) for each in definition.lineage()[1:])
    givens = dict(zip(declared, call.positional if is_whole else (), strict=False)) | call.keywords
    return Fact.of_fields({name: given.fact for name, given in givens.items()})
