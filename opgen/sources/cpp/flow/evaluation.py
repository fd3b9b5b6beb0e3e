"""The value of each kind of expression, and the assignments that write or keep the argument."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.flow.calls import operators
from opgen.sources.cpp.flow.closures import run_lambda
from opgen.sources.cpp.flow.constants import constant, truth
from opgen.sources.cpp.flow.copies import assume
from opgen.sources.cpp.flow.library import hand_over, set_field
from opgen.sources.cpp.flow.objects import braced
from opgen.sources.cpp.flow.passing import CallSite, apply, as_struct
from opgen.sources.cpp.flow.values import (
    ITEMS,
    RESULT,
    FlowValue,
    ValueKind,
    converted,
    join,
    record,
    with_field,
)
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

_MAX_TARGET_DEPTH = 16  # Of fields and indices, as in `a.b[i].c = x`.


def evaluate(frame: FlowFrame, node: nodes.Expression) -> FlowValue | None:
    """The value of an expression other than a name or a call."""
    match node:
        case nodes.MemberExpr(owner, name, is_arrow):
            return _member(frame, frame.value(owner), name.name, is_arrow)
        case nodes.Index(owner, index):
            frame.value(index)
            container = frame.value(owner)
            if container and container.type:
                site = CallSite((), (), index.place, None, owner, container)
                return apply(frame, operators(frame, container.type, "[]", 1), site)
            return indexed(container, _position(index))
        case nodes.Cast(type_, operand):
            return converted(frame.value(operand), type_)
        case nodes.Assignment():
            return _assign(frame, node)
        case nodes.Unary():
            return _unary(frame, node)
        case nodes.Binary(operator, left, right):
            return _arithmetic(operator, frame.value(left), frame.value(right))
        case nodes.Ternary(condition, chosen, otherwise):
            frame.value(condition)
            holds = truth(constant(condition, frame.routine, frame.constants))
            if holds is None:
                return join([_arm(frame, node, holds=True), _arm(frame, node, holds=False)])
            return frame.value(chosen if holds else otherwise)
        case nodes.Braces(items):
            return braced(frame, items)
        case nodes.Series(parts) if parts:
            return [frame.value(part) for part in parts][-1]
        case nodes.Lambda():
            return record({RESULT: run_lambda(frame, node)})
    return None


def _arm(frame: FlowFrame, node: nodes.Ternary, *, holds: bool) -> FlowValue | None:
    """The value of one arm of `?:`, given what its condition says."""
    before, strided = dict(frame.variables), frame.strided
    assume(frame, [node.condition], holds=holds)
    copies = {name: before[name] for name in before.keys() - frame.variables.keys()}
    value = frame.value(node.chosen if holds else node.otherwise)
    frame.variables, frame.strided = frame.variables | copies, strided
    return value


def _position(index: Fragment) -> str:
    """The index if it is a literal number or string, or else an empty text."""
    is_literal = len(index) == 1 and (index.first.isdigit() or index.first[0] == '"')
    return index.first if is_literal else ""


def indexed(owner: FlowValue | None, position: str = "") -> FlowValue | None:
    """The value of `owner[position]`. An empty position is any."""
    if owner is None or owner.kind is ValueKind.ELEMENT:
        return owner
    if owner.kind is ValueKind.RECORD:
        return owner.item(position)
    if owner.is_tensor:
        return owner.becomes(ValueKind.VIEW)
    if owner.rank > 1:
        return owner.becomes(ValueKind.POINTER, owner.rank - 1)
    return owner.becomes(ValueKind.ELEMENT)


def _unary(frame: FlowFrame, node: nodes.Unary) -> FlowValue | None:
    value = frame.value(node.operand)
    match node.operator, value and value.kind:
        case "++" | "--", _:
            frame.write([value], node.place, ValueKind.ELEMENT)
        case "*", ValueKind.POINTER:
            return indexed(value)
        case "*", ValueKind.RECORD if value:
            return value.pointee or value
        case "&", ValueKind.ELEMENT if value:
            return value.becomes(ValueKind.POINTER)
        case "&", ValueKind.POINTER:
            return record({ITEMS: value})
        case ("*", ValueKind.ELEMENT) | ("!" | "-" | "~", _):
            return None
    return value


def _assign(frame: FlowFrame, node: nodes.Assignment) -> FlowValue | None:
    value, target = frame.value(node.value), frame.value(node.target)
    frame.write([target], node.place, ValueKind.ELEMENT)
    if node.operator != "=" or _is_temporary(node.target, frame):
        frame.write([target], node.place, ValueKind.TENSOR, ValueKind.VIEW)
        return target
    value = None if value and value.kind is ValueKind.ELEMENT else value
    match value and (expression(node.target), expression(node.value)):
        case nodes.Name(name), nodes.Braces() if value and (local := frame.routine.local(name)):
            hand_over(frame, local.type, value.items(), node.place)
            value = as_struct(frame, value, frame.class_named(local.type.name))
        case nodes.MemberExpr(_, field), _:
            set_field(frame, field.name, value, node.place)
    if value or target:
        kept = value and value.noting(node.place, f"it is kept in `{_spelled(node.target)}`")
        store(frame, node.target, kept)
    return value


def store(frame: FlowFrame, target: nodes.Expression, value: FlowValue | None) -> None:
    """Put a value in a variable, or in a field or an item of one."""
    for _ in range(_MAX_TARGET_DEPTH):
        match expression(target):
            case nodes.Name(name, ()):
                frame.set(name, value)
                return
            case nodes.MemberExpr(nodes.Name("this"), name):
                target = name
            case nodes.MemberExpr(target, field):
                value = with_field(frame.value(target), field.name, value)
            case nodes.Index(target, index) if position := _position(index):
                held = frame.value(target)
                value = (
                    held.with_item(position, value) if held else record({f"[{position}]": value})
                )
            case nodes.Index(nodes.Name(name), index) if (
                not value and (name, *index.texts) in frame.swept
            ):
                if (held := frame.variables.get(name)) and held.kind is ValueKind.RECORD:
                    frame.set(name, None)
                return
            case nodes.Index(target) | nodes.Unary("*", target) if value:
                held = frame.value(target)
                value = with_field(held, ITEMS, join([held and held.get(ITEMS), value]))
            case nodes.Unary("&", target):
                value = value and (value.pointee or value)
            case nodes.Cast(_, target) | nodes.CallExpr(nodes.MemberExpr(target)) if value:
                pass
            case nodes.CallExpr(nodes.Name("tie"), targets):
                for at, each in enumerate(targets):
                    if len(each) == 1:
                        frame.set(each.first, value and value.item(str(at)))
                return
            case _:
                return


def _is_temporary(target: nodes.Expression, frame: FlowFrame) -> bool:
    """Whether the target is a temporary tensor, so that `x[0] = y` copies into `x`."""
    match expression(target):
        case nodes.Index(owner):
            return bool((value := frame.value(owner)) and value.is_tensor)
        case nodes.CallExpr(nodes.MemberExpr(_, name)):
            return outside.is_a("methods", "view", name.name)
    return False


def _member(
    frame: FlowFrame, owner: FlowValue | None, name: str, is_arrow: bool
) -> FlowValue | None:
    if owner is None:
        return None
    if owner.kind is ValueKind.RECORD:
        pointee = owner.pointee
        return _field(frame, owner, name) or (pointee and _field(frame, pointee, name))
    if owner.kind is ValueKind.POINTER and not is_arrow:
        return owner.becomes(ValueKind.POINTER) if name == "data" else None
    is_in_memory = owner.kind is (ValueKind.POINTER if is_arrow else ValueKind.ELEMENT)
    return owner.becomes(ValueKind.ELEMENT) if is_in_memory else None


def _field(frame: FlowFrame, owner: FlowValue, name: str) -> FlowValue | None:
    if (found := owner.get(name)) or not owner.is_numbered:
        return found
    if name in ("first", "second"):
        return owner.get("0" if name == "first" else "1")
    # The braces were of a struct whose name was not in sight, as in `return {a, b}`.
    return owner.get(str(frame.lookup.position_of(name, owner.rank, frame.routine.function.source)))


def _arithmetic(operator: str, left: FlowValue | None, right: FlowValue | None) -> FlowValue | None:
    """The value of a binary operator. An offset from a pointer is one, and a distance is not."""
    moved = [
        side
        for side in (left, right)
        if side and side.kind in (ValueKind.POINTER, ValueKind.RECORD)
    ]
    if moved and (operator == "+" or (operator == "-" and moved == [left])):
        # An offset moves the items of an array to other positions.
        return moved[0].with_items_as(ITEMS) if moved[0].pointee else moved[0]
    return None


def _spelled(node: nodes.Expression) -> str:
    """The target of an assignment, as a message names it."""
    fields: list[str] = []
    while True:
        match expression(node):
            case nodes.Name(name):
                return ".".join([name, *reversed(fields)])
            case nodes.MemberExpr(node, name):
                fields.append(name.name)
            case (
                nodes.Index(node)
                | nodes.Unary(_, node)
                | nodes.Cast(_, node)
                | nodes.CallExpr(node)
            ):
                fields.clear()
            case _:
                return "memory"
