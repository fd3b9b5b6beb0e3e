"""Follows the traced argument through the statements of one function.

A statement that names no variable which holds the argument is skipped without being parsed.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.flow.calls import call
from opgen.sources.cpp.flow.constants import Constant, constant, equal, truth
from opgen.sources.cpp.flow.contexts import Context
from opgen.sources.cpp.flow.evaluation import evaluate, indexed, store
from opgen.sources.cpp.flow.objects import initialized
from opgen.sources.cpp.flow.values import (
    Kind,
    Value,
    Written,
    converted,
    described,
    join,
    record,
)
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.summaries import Summaries

Variables = dict[str, Value]

_MAX_VARIABLES = 256  # That hold the argument at one time. Each branch copies them.
# How many nodes one pass may visit. Nested loops and lambdas visit a node several times.
_BASE_FUEL, _FUEL_PER_TOKEN = 1000, 8
_LEAVING = frozenset({"return", "throw", "continue", "break"})


class Frame:
    """One pass through a function. `variables` are those that hold the traced argument."""

    def __init__(self, summaries: Summaries, routine: Routine, context: Context) -> None:
        self.summaries, self.routine = summaries, routine
        self.constants: Mapping[str, Constant] = dict(context.constants or ())
        self.context, self.lookup = context, summaries.lookup
        self.callbacks, self._classes = dict(context.callbacks), dict(context.classes)
        self.variables: Variables = {}
        self.results: list[Value | None] = []
        self._shadowed: dict[str, Value | None] = {}
        self._fuel = _BASE_FUEL + _FUEL_PER_TOKEN * len(routine.body)

    def run(self, fragment: Fragment) -> bool:
        """Follow one statement, and say whether a constant makes control leave the block there."""
        is_decided = (
            self.constants and fragment.first == "if" and fragment.names_any(self.constants)
        )
        if not (is_decided or fragment.names_any(self.variables)):
            return False
        if not self._descend():
            return False
        try:
            return self._run(statement(fragment))
        finally:
            self.summaries.depth -= 1

    def _descend(self) -> bool:
        self._fuel -= 1
        return self._fuel > 0 and self.summaries.descend()

    def _run(self, node: nodes.Node) -> bool:
        match node:
            case nodes.Declaration():
                self._declare(node)
            case nodes.Block(statements):
                outer, leaves = self._enter(), False
                for each in statements:
                    if leaves := self.run(each):
                        break
                self._leave(outer)
                return leaves
            case nodes.If(arms):
                return self._branch(arms)
            case nodes.Loop(head, body):
                outer = self._enter()
                for clause in head:
                    self.run(clause)
                if self._maybe(body):
                    self._maybe(body)
                self._leave(outer)
            case nodes.RangeLoop(variables, range_, body):
                item, outer = indexed(self.value(range_)), self._enter()
                for variable in variables:
                    self._bind(variable, converted(item, variable.type))
                self._maybe(body)
                self._leave(outer)
            case nodes.Switch():
                for each in self._selected(node):
                    self._maybe(each)
            case nodes.Return(returned):
                self.results.append(self.value(returned))
            case nodes.Assembly(text, operands, place):
                addresses = map(self.value, outside.stored(text, operands))
                self.write(map(described, addresses), place, Kind.POINTER)
            case nodes.Case():
                pass
            case _:
                self.value(node)
        return False

    def _enter(self) -> dict[str, Value | None]:
        """Open a block scope, and return the outer one for `_leave`."""
        outer, self._shadowed = self._shadowed, {}
        return outer

    def _leave(self, outer: dict[str, Value | None]) -> None:
        for name, value in self._shadowed.items():
            self.set(name, value)
        self._shadowed = outer

    def _maybe(self, body: Fragment) -> bool:
        """Follow a statement that may not run, and say whether that changed any variable."""
        before = dict(self.variables)
        self.run(body)
        self.variables = _merged([self.variables, before])
        return self.variables != before

    def _branch(self, arms: Sequence[tuple[Fragment | None, Fragment]]) -> bool:
        """Follow each arm of an `if` that may run, and say whether control surely leaves."""
        outer, ends, leaves = self._enter(), list[Variables](), False
        for head, body in arms:
            holds: bool | None = True
            for clause in head.split(";") if head else ():
                self.run(clause)
                holds = truth(constant(clause, self.routine, self.constants))
            if holds is not False:
                before = dict(self.variables)
                is_certain = holds is True and not ends
                has_left = self.run(body)
                leaves = is_certain and (has_left or _leaves(body))
                ends.append(self.variables)
                self.variables = before
            if holds is True:
                break
        else:
            ends.append(self.variables)
        self.variables = _merged(ends)
        self._leave(outer)
        return leaves

    def _selected(self, node: nodes.Switch) -> Sequence[Fragment]:
        """The statements of a `switch` that may run: all, unless a constant picks its label."""
        statements = node.statements
        if (chosen := constant(node.subject, self.routine, self.constants)) is None:
            return statements
        matches = {
            at: equal(chosen, constant(label.value, self.routine, self.constants))
            for at, each in enumerate(statements)
            if each.first == "case" and isinstance(label := statement(each), nodes.Case)
        }
        starts = [at for at, is_equal in matches.items() if is_equal]
        if not starts and None in matches.values():
            return statements
        starts += (at for at, each in enumerate(statements) if each.first == "default")
        rest = statements[starts[0] :] if starts else []
        return rest[: next((at + 1 for at, each in enumerate(rest) if _leaves(each)), None)]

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
            self._bind(variable, converted(value, variable.type))

    def _unpacked(self, value: Value, whole: Fragment, position: int) -> Value | None:
        """One name of a structured binding, from a tuple or a struct."""
        if value.is_numbered or not (owner := value.type or self.class_of(whole)):
            return value.item(str(position))
        fields = self.lookup.fields(owner, self.routine.function)
        return value.get(fields[position]) if position < len(fields) else None

    def _bind(self, variable: nodes.Variable, value: Value | None) -> None:
        name = variable.name
        value = value and value.noting(variable.place, f"`{name}` refers to it")
        if name in self._shadowed:  # Each branch of an `#if` has declared it.
            value = join([self.variables.get(name), value])
        else:
            self._shadowed[name] = self.variables.get(name)
        self.set(name, value)

    def set(self, name: str, value: Value | None) -> None:
        self.variables.pop(name, None)
        if value and len(self.variables) < _MAX_VARIABLES:
            self.variables[name] = value

    def this(self) -> Value | None:
        """The object whose method this is, as its fields are now."""
        lookup, function = self.lookup, self.routine.function
        owner = lookup.owner(function)
        return record(
            {name: self.variables.get(name) for name in lookup.fields(owner, function)}, owner
        )

    def write(self, targets: Iterable[Value | None], place: int, *kinds: Kind) -> None:
        """End the trace, if a target is of one of the kinds that make this a write."""
        for target in targets:
            if target and target.kind in kinds:
                raise Written(target.trail.then((place, "")))

    def value(self, node: nodes.Expression) -> Value | None:
        """What the expression has to do with the traced argument, or None for nothing."""
        if isinstance(node, Fragment):
            if not node.names_any(self.variables):
                return None
            node = expression(node)
        if isinstance(node, nodes.Name):
            return None if node.scope else self.variables.get(node.name)
        if not self._descend():
            return None
        try:
            return call(self, node) if isinstance(node, nodes.Call) else evaluate(self, node)
        finally:
            self.summaries.depth -= 1

    def store(self, target: nodes.Expression, value: Value | None) -> None:
        store(self, target, value)

    def run_lambda(self, node: nodes.Lambda) -> Value | None:
        """Follow a lambda as if it were called where it stands, as dispatch macros do."""
        outer, results, self.results = self._enter(), self.results, []
        for parameter in node.parameters:
            self._bind(parameter, None)
        self._maybe(node.body)
        self._leave(outer)
        returned, self.results = join(self.results), results
        return returned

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


def _merged(branches: list[Variables]) -> Variables:
    merged = branches[0]
    for branch in branches[1:]:
        for name, value in branch.items():
            if merged.setdefault(name, value) is not value:
                merged[name] = join([merged[name], value]) or value
    return merged


def _leaves(fragment: Fragment) -> bool:
    """Whether the statement is a `return` or its like, or a block that ends in one."""
    node = statement(fragment)
    last = node.statements[-1] if isinstance(node, nodes.Block) and node.statements else fragment
    return last.first in _LEAVING
