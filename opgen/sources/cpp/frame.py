"""Follows the traced argument through the statements and expressions of one function.

A statement that names no variable which holds the argument is skipped without being parsed.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp import nodes, outside
from opgen.sources.cpp.calls import Calls
from opgen.sources.cpp.constants import Constant, constant
from opgen.sources.cpp.expressions import expression
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.statements import statement
from opgen.sources.cpp.tokens import Fragment
from opgen.sources.cpp.values import (
    ITEMS,
    Kind,
    Value,
    Written,
    converted,
    join,
    record,
    with_field,
)

if TYPE_CHECKING:
    from opgen.sources.cpp.summaries import Context, Summaries

Variables = dict[str, Value]

RESULT = "()"  # The field of a closure that stands for what it returns.
_LEAVING = frozenset({"return", "throw", "continue", "break"})
# A PTX instruction that writes global memory, with the number of its address operand.
_PTX_STORE = re.compile(r"\b(?:st|red|atom)\.(?![\w.:]*shared)[^\[;]{0,200}\[\s*%(\d{1,3})")


class Frame:
    def __init__(self, summaries: Summaries, routine: Routine, context: Context) -> None:
        self.summaries, self.routine = summaries, routine
        self.constants: Mapping[str, Constant] = dict(context.constants or ())
        self.context = context
        self.variables: Variables = {}
        self.results: list[Value | None] = []
        self.calls = Calls(self)
        self._shadowed: dict[str, Value | None] = {}
        self._fuel = 1000 + 8 * len(routine.body)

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
                item, outer = self.indexed(self.value(range_)), self._enter()
                for variable in variables:
                    self._bind(variable, converted(item, variable.type))
                self._maybe(body)
                self._leave(outer)
            case nodes.Switch(_, statements):
                for each in statements:
                    self._maybe(each)
            case nodes.Return(returned):
                self.results.append(self.value(returned))
            case nodes.Assembly(text, operands, place):
                for number in map(int, _PTX_STORE.findall(text)):
                    self.write(map(self.value, operands[number : number + 1]), place, Kind.POINTER)
            case nodes.Case():
                pass
            case _:
                self.value(node)
        return False

    def _enter(self) -> dict[str, Value | None]:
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
        self.variables = _merged([before, self.variables])
        return self.variables != before

    def _branch(self, arms: Sequence[tuple[Fragment | None, Fragment]]) -> bool:
        outer, ends, leaves = self._enter(), [], False
        for head, body in arms:
            holds: Constant | None = True
            for clause in head.split(";") if head else ():
                self.run(clause)
                holds = constant(clause, self.routine, self.constants)
            if holds is not False:
                before = dict(self.variables)
                is_certain = holds is True and not ends
                leaves = (self.run(body) or (is_certain and _leaves(body))) and is_certain
                ends.append(self.variables)
                self.variables = before
            if holds is True:
                break
        else:
            ends.append(self.variables)
        self.variables = _merged(ends)
        self._leave(outer)
        return leaves

    def _declare(self, node: nodes.Declaration) -> None:
        for position, variable in enumerate(node.variables):
            if variable.value is None:
                value = None
            elif variable.is_constructed:
                value = self.calls.construct(variable.type, variable.value.split(), variable.place)
            else:
                value = self.value(variable.value)
            if node.unpacks:
                value = value and value.item(str(position))
            self._bind(variable, converted(value, variable.type))

    def _bind(self, variable: nodes.Variable, value: Value | None) -> None:
        name = variable.name
        value = value and value.noting(variable.place, f"`{name}` refers to it")
        if name in self._shadowed:  # Each branch of an `#if` has declared it.
            value = join([self.variables.get(name), value])
        else:
            self._shadowed[name] = self.variables.get(name)
        self.set(name, value)

    def set(self, name: str, value: Value | None) -> None:
        if value:
            self.variables[name] = value
        else:
            self.variables.pop(name, None)

    def this(self) -> Value | None:
        """The object whose method this is, as its fields are now."""
        lookup, function = self.summaries.lookup, self.routine.function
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
        if isinstance(node, Fragment):
            if not node.names_any(self.variables):
                return None
            node = expression(node)
        if isinstance(node, nodes.Name):
            return None if node.scope else self.variables.get(node.name)
        if not self._descend():
            return None
        try:
            return self.calls.call(node) if isinstance(node, nodes.Call) else self._value(node)
        finally:
            self.summaries.depth -= 1

    def _value(self, node: nodes.Expression) -> Value | None:
        match node:
            case nodes.Member(owner, name, is_arrow):
                return _member(self.value(owner), name.name, is_arrow)
            case nodes.Index(owner, index):
                self.value(index)
                container = self.value(owner)
                if container and container.type:
                    return self.calls.operator("[]", container, owner, index.place)
                return self.indexed(container, index.first if len(index) == 1 else "")
            case nodes.Cast(type_, operand):
                return converted(self.value(operand), type_)
            case nodes.Assignment():
                return self._assign(node)
            case nodes.Unary():
                return self._unary(node)
            case nodes.Binary(operator, left, right):
                return _arithmetic(operator, self.value(left), self.value(right))
            case nodes.Conditional(condition, chosen, otherwise):
                self.value(condition)
                holds = constant(condition, self.routine, self.constants)
                arms = [
                    arm
                    for arm, unless in ((chosen, False), (otherwise, True))
                    if holds is not unless
                ]
                return join([self.value(arm) for arm in arms])
            case nodes.Braces(items):
                return self.calls.aggregate(items)
            case nodes.Series(parts) if parts:
                return [self.value(part) for part in parts][-1]
            case nodes.Lambda(parameters, body):
                # It is taken to be called, as dispatch macros and parallel loops do.
                outer, results, self.results = self._enter(), self.results, []
                for parameter in parameters:
                    self._bind(parameter, None)
                self._maybe(body)
                self._leave(outer)
                returned, self.results = join(self.results), results
                return record({RESULT: returned})
        return None

    def indexed(self, owner: Value | None, position: str = "") -> Value | None:
        if owner is None or owner.kind is Kind.ELEMENT:
            return owner
        if owner.kind is Kind.RECORD:
            return owner.item(position if position.isdigit() else "")
        if owner.is_tensor:
            return owner.becomes(Kind.VIEW)
        return (
            owner.becomes(Kind.POINTER, owner.rank - 1)
            if owner.rank > 1
            else owner.becomes(Kind.ELEMENT)
        )

    def _unary(self, node: nodes.Unary) -> Value | None:
        value = self.value(node.operand)
        match node.operator, value and value.kind:
            case "++" | "--", _:
                self.write([value], node.place, Kind.ELEMENT)
            case "*", Kind.POINTER:
                return self.indexed(value)
            case "*", Kind.RECORD if value:
                return value.get(ITEMS) or value
            case "&", Kind.ELEMENT if value:
                return value.becomes(Kind.POINTER)
            case "&", Kind.POINTER:
                return record({ITEMS: value})
            case ("*", Kind.ELEMENT) | ("!" | "-" | "~", _):
                return None
        return value

    def _assign(self, node: nodes.Assignment) -> Value | None:
        value, target = self.value(node.value), self.value(node.target)
        self.write([target], node.place, Kind.ELEMENT)
        if node.operator != "=" or _is_temporary(node.target, self):
            self.write([target], node.place, Kind.TENSOR, Kind.VIEW)
            return target
        value = None if value and value.kind is Kind.ELEMENT else value
        if value or target:
            self.store(
                node.target,
                value and value.noting(node.place, f"it is kept in `{_spelled(node.target)}`"),
            )
        return value

    def store(self, target: nodes.Expression, value: Value | None) -> None:
        """Put a value in a variable, or in a field or an item of one."""
        for _ in range(16):
            match expression(target):
                case nodes.Name(name, ()):
                    self.set(name, value)
                    return
                case nodes.Member(nodes.Name("this"), name):
                    target = name
                case nodes.Member(target, name):
                    value = with_field(self.value(target), name.name, value)
                case nodes.Index(target) | nodes.Unary("*", target) if value:
                    held = self.value(target)
                    value = with_field(held, ITEMS, join([held and held.get(ITEMS), value]))
                case nodes.Unary("&", target):
                    value = value and (value.get(ITEMS) or value)
                case nodes.Cast(_, target) | nodes.Call(nodes.Member(target)) if value:
                    pass
                case nodes.Call(nodes.Name("tie"), targets):
                    for position, each in enumerate(targets):
                        if len(each) == 1:
                            self.set(each.first, value and value.item(str(position)))
                    return
                case _:
                    return


def _is_temporary(target: nodes.Expression, frame: Frame) -> bool:
    """Assigning to a temporary tensor, as in `x[0] = y`, copies into it."""
    match expression(target):
        case nodes.Index(owner):
            return bool((value := frame.value(owner)) and value.is_tensor)
        case nodes.Call(nodes.Member(_, name)):
            return outside.is_a("methods", "view", name.name)
    return False


def _member(owner: Value | None, name: str, is_arrow: bool) -> Value | None:
    if owner is None:
        return None
    if owner.kind is Kind.RECORD:
        name = {"first": "0", "second": "1"}.get(name, name) if not owner.get(name) else name
        pointee = owner.get(ITEMS)
        return owner.get(name) or (pointee and pointee.get(name))
    if owner.kind is Kind.POINTER and not is_arrow:
        return owner.becomes(Kind.POINTER) if name == "data" else None
    is_in_memory = owner.kind is (Kind.POINTER if is_arrow else Kind.ELEMENT)
    return owner.becomes(Kind.ELEMENT) if is_in_memory else None


def _arithmetic(operator: str, left: Value | None, right: Value | None) -> Value | None:
    """An offset from a pointer is a pointer, and the distance between two is not."""
    moved = [side for side in (left, right) if side and side.kind in (Kind.POINTER, Kind.RECORD)]
    if moved and (operator == "+" or (operator == "-" and moved == [left])):
        return moved[0]
    return None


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


def _spelled(node: nodes.Expression) -> str:
    fields: list[str] = []
    while True:
        match expression(node):
            case nodes.Name(name):
                return ".".join([name, *reversed(fields)])
            case nodes.Member(node, name):
                fields.append(name.name)
            case nodes.Index(node) | nodes.Unary(_, node) | nodes.Cast(_, node) | nodes.Call(node):
                fields.clear()
            case _:
                return "memory"
