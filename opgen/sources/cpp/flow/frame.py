"""Follows the traced argument through the statements of one function.

A statement that names no variable which holds the argument is skipped without being parsed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.flow.branches import branch, switch
from opgen.sources.cpp.flow.calls import call
from opgen.sources.cpp.flow.closures import called
from opgen.sources.cpp.flow.constants import Constant
from opgen.sources.cpp.flow.contexts import CallContext
from opgen.sources.cpp.flow.evaluation import evaluate, store
from opgen.sources.cpp.flow.loops import loop, range_loop
from opgen.sources.cpp.flow.objects import initialized
from opgen.sources.cpp.flow.scopes import Scopes, merged
from opgen.sources.cpp.flow.values import (
    FlowValue,
    ValueKind,
    Written,
    converted,
    described,
    record,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.summaries import Summaries

# Of statements, expressions and calls together. It keeps the analysis within Python's stack.
MAX_DEPTH = 170
# How many nodes one pass may visit. Nested loops and lambdas visit a node several times.
_BASE_FUEL, _FUEL_PER_TOKEN = 1000, 8


class FlowFrame(Scopes):
    """One pass through a function. `variables` are those that hold the traced argument."""

    def __init__(self, summaries: Summaries, routine: Routine, context: CallContext) -> None:
        super().__init__()
        self.summaries, self.routine = summaries, routine
        self.constants: Mapping[str, Constant] = dict(context.constants or ())
        self.context, self.lookup = context, summaries.lookup
        self.callbacks, self._classes = dict(context.callbacks), dict(context.classes)
        self.results: list[FlowValue | None] = []
        # The tensors that a condition has shown not to be contiguous.
        self.strided: Mapping[str, FlowValue] = {}
        # Each list whose positions a loop is going through, with the loop's counter.
        self.swept: tuple[tuple[str, str], ...] = ()
        # The variables that a call of each lambda takes the argument out of.
        self.rebound: dict[nodes.Lambda, list[str]] = {}
        self._fuel = _BASE_FUEL + _FUEL_PER_TOKEN * len(routine.body)
        self._place = routine.body.place  # That of the latest statement.

    def run(self, fragment: Fragment) -> bool:
        """Follow one statement, and say whether a constant makes control leave the block there."""
        is_decided = (
            self.constants and fragment.first == "if" and fragment.names_any(self.constants)
        )
        if not (is_decided or fragment.names_any(self.variables)):
            if self.rebound and fragment.last == ")":
                self._call_closure(fragment)
            return False
        self._place = fragment.place
        if not self._descend():
            return False
        try:
            return self._run(statement(fragment))
        finally:
            self.summaries.depth -= 1

    def _call_closure(self, fragment: Fragment) -> None:
        """Follow `name(...)`, if that is a local lambda. It need not name what it rebinds."""
        match statement(fragment):
            case nodes.CallExpr(nodes.Name(_, ()) as name):
                if len(values := self.routine.reaching(name)) == 1:
                    for node in [each for each in self.rebound if _is_in(each, values[0])]:
                        called(self, node)

    def run_with(self, body: Fragment, name: str, value: Constant) -> None:
        """Follow a statement during which a variable is constant."""
        context, constants = self.context, self.constants
        self.constants = {**constants, name: value}
        self.context = context._replace(constants=tuple(self.constants.items()))
        self.run(body)
        self.context, self.constants = context, constants

    def _descend(self) -> bool:
        """Go one level deeper, if there is room. The caller takes it off the depth again."""
        self._fuel -= 1
        if self._fuel <= 0:
            reason = f"the loops and lambdas of {self.routine.shown} take too many steps"
        elif self.summaries.depth >= MAX_DEPTH:
            reason = f"calls, statements and expressions nest more than {MAX_DEPTH} deep"
        else:
            self.summaries.depth += 1
            return True
        self.lookup.program.stop(self._place, reason)
        return False

    def _run(self, node: nodes.Node) -> bool:
        match node:
            case nodes.Declaration():
                self._declare(node)
            case nodes.Compound(statements):
                outer, leaves = self.enter(), False
                for each in statements:
                    if leaves := self.run(each):
                        break
                self.leave(outer)
                return leaves
            case nodes.If():
                return branch(self, node)
            case nodes.Loop():
                loop(self, node)
            case nodes.RangeLoop():
                range_loop(self, node)
            case nodes.Switch():
                switch(self, node)
            case nodes.Return(returned):
                self.results.append(self.value(returned))
            case nodes.Assembly(text, operands, place):
                addresses = map(self.value, outside.stored(text, operands))
                self.write(map(described, addresses), place, ValueKind.POINTER)
            case nodes.Case():
                pass
            case _:
                self.value(node)
        return False

    def maybe(self, body: Fragment) -> bool:
        """Follow a statement that may not run, and say whether that changed any variable."""
        before = dict(self.variables)
        self.run(body)
        if self.variables == before:
            return False
        self.variables = merged([self.variables, before])
        return self.variables != before

    def _declare(self, node: nodes.Declaration) -> None:
        for position, variable in enumerate(node.variables):
            if variable.value is None:
                value = None
            elif variable.is_constructed:
                value = initialized(self, variable.type, variable.value.split(), variable.place)
            else:
                value = self.value(variable.value)
            if node.unpacks and value and variable.value:
                value = self._unpacked(value, variable.value, position)
            self.bind(variable, converted(value, variable.type))

    def _unpacked(self, value: FlowValue, whole: Fragment, position: int) -> FlowValue | None:
        """One name of a structured binding, from a tuple or a struct."""
        if value.is_numbered or not (owner := value.type or self.class_of(whole)):
            return value.item(str(position))
        fields = self.lookup.fields(owner, self.routine.function)
        return value.get(fields[position]) if position < len(fields) else None

    def bind(self, variable: nodes.VarDecl, value: FlowValue | None) -> None:
        name = variable.name
        self.declare(name, value and value.noting(variable.place, f"`{name}` refers to it"))

    def this(self) -> FlowValue | None:
        """The object whose method this is, as its fields are now."""
        lookup, function = self.lookup, self.routine.function
        owner = lookup.owner(function)
        return record(
            {name: self.variables.get(name) for name in lookup.fields(owner, function)}, owner
        )

    def write(self, targets: Iterable[FlowValue | None], place: int, *kinds: ValueKind) -> None:
        """End the trace, if a target is of one of the kinds that make this a write."""
        for target in targets:
            if target and target.kind in kinds:
                raise Written(target.trail.then((place, "")))

    def value(self, node: nodes.Expression) -> FlowValue | None:
        """What the expression has to do with the traced argument, or None for nothing."""
        if isinstance(node, Fragment):
            if node.stop == node.start + 1:  # Most arguments are one name.
                return self.variables.get(node.tokens.texts[node.start])
            if not node.names_any(self.variables):
                return None
            node = expression(node)
        if isinstance(node, nodes.Name):
            return None if node.scope else self.variables.get(node.name)
        if not self._descend():
            return None
        try:
            return call(self, node) if isinstance(node, nodes.CallExpr) else evaluate(self, node)
        finally:
            self.summaries.depth -= 1

    def store(self, target: nodes.Expression, value: FlowValue | None) -> None:
        store(self, target, value)

    def class_named(self, name: str) -> str:
        """The project's class that a type's name stands for here, if any."""
        name = self._classes.get(name) or self.lookup.unaliased(name, self.routine)
        name = self._classes.get(name, name)
        return name if self.lookup.class_named(name, self.routine.function) else ""

    def class_of(self, node: nodes.Expression) -> str:
        return self.class_named(self.routine.type_of(node))

    def callables(self, node: nodes.Expression) -> Sequence[Routine]:
        """The functions that a call of the expression may run."""
        node = expression(node)
        if isinstance(node, nodes.Name) and node.name in self.callbacks:
            return self.callbacks[node.name]
        if owner := self.class_of(node):
            return self.lookup.methods(owner, "operator()", self.routine.function, None)
        return self.lookup.referents(node, self.routine)


def _is_in(node: nodes.Lambda, value: Fragment) -> bool:
    """Whether the lambda is the whole of the value, which was parsed apart from it."""
    return (node.captures.start - 1, node.body.stop) == (value.start, value.stop)
