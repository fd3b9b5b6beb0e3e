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
from opgen.sources.cpp.flow.passing import Site, apply, as_struct
from opgen.sources.cpp.flow.values import (
    ITEMS,
    RESULT,
    Kind,
    Value,
    converted,
    join,
    record,
    with_field,
)
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import Frame

_MAX_TARGET_DEPTH = 16  # Of fields and indices, as in `a.b[i].c = x`.


def evaluate(frame: Frame, node: nodes.Expression) -> Value | None:
    """The value of an expression other than a name or a call."""
    match node:
        case nodes.Member(owner, name, is_arrow):
            return _member(frame, frame.value(owner), name.name, is_arrow)
        case nodes.Index(owner, index):
            frame.value(index)
            container = frame.value(owner)
            if container and container.type:
                site = Site((), (), index.place, None, owner, container)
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
        case nodes.Conditional(condition, chosen, otherwise):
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


def _arm(frame: Frame, node: nodes.Conditional, *, holds: bool) -> Value | None:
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


def indexed(owner: Value | None, position: str = "") -> Value | None:
    """The value of `owner[position]`. An empty position is any."""
    if owner is None or owner.kind is Kind.ELEMENT:
        return owner
    if owner.kind is Kind.RECORD:
        return owner.item(position)
    if owner.is_tensor:
        return owner.becomes(Kind.VIEW)
    if owner.rank > 1:
        return owner.becomes(Kind.POINTER, owner.rank - 1)
    return owner.becomes(Kind.ELEMENT)


def _unary(frame: Frame, node: nodes.Unary) -> Value | None:
    value = frame.value(node.operand)
    match node.operator, value and value.kind:
        case "++" | "--", _:
            frame.write([value], node.place, Kind.ELEMENT)
        case "*", Kind.POINTER:
            return indexed(value)
        case "*", Kind.RECORD if value:
            return value.pointee or value
        case "&", Kind.ELEMENT if value:
            return value.becomes(Kind.POINTER)
        case "&", Kind.POINTER:
            return record({ITEMS: value})
        case ("*", Kind.ELEMENT) | ("!" | "-" | "~", _):
            return None
    return value


def _assign(frame: Frame, node: nodes.Assignment) -> Value | None:
    value, target = frame.value(node.value), frame.value(node.target)
    frame.write([target], node.place, Kind.ELEMENT)
    if node.operator != "=" or _is_temporary(node.target, frame):
        frame.write([target], node.place, Kind.TENSOR, Kind.VIEW)
        return target
    value = None if value and value.kind is Kind.ELEMENT else value
    match value and (expression(node.target), expression(node.value)):
        case nodes.Name(name), nodes.Braces() if value and (local := frame.routine.local(name)):
            hand_over(frame, local.type, value.items(), node.place)
            value = as_struct(frame, value, frame.class_named(local.type.name))
        case nodes.Member(_, field), _:
            set_field(frame, field.name, value, node.place)
    if value or target:
        kept = value and value.noting(node.place, f"it is kept in `{_spelled(node.target)}`")
        store(frame, node.target, kept)
    return value


def store(frame: Frame, target: nodes.Expression, value: Value | None) -> None:
    """Put a value in a variable, or in a field or an item of one."""
    for _ in range(_MAX_TARGET_DEPTH):
        match expression(target):
            case nodes.Name(name, ()):
                frame.set(name, value)
                return
            case nodes.Member(nodes.Name("this"), name):
                target = name
            case nodes.Member(target, field):
                value = with_field(frame.value(target), field.name, value)
            case nodes.Index(target, index) if position := _position(index):
                held = frame.value(target)
                value = (
                    held.with_item(position, value) if held else record({f"[{position}]": value})
                )
            case nodes.Index(nodes.Name(name), index) if (
                not value and (name, *index.texts) in frame.swept
            ):
                if (held := frame.variables.get(name)) and held.kind is Kind.RECORD:
                    frame.set(name, None)
                return
            case nodes.Index(target) | nodes.Unary("*", target) if value:
                held = frame.value(target)
                value = with_field(held, ITEMS, join([held and held.get(ITEMS), value]))
            case nodes.Unary("&", target):
                value = value and (value.pointee or value)
            case nodes.Cast(_, target) | nodes.Call(nodes.Member(target)) if value:
                pass
            case nodes.Call(nodes.Name("tie"), targets):
                for at, each in enumerate(targets):
                    if len(each) == 1:
                        frame.set(each.first, value and value.item(str(at)))
                return
            case _:
                return


def _is_temporary(target: nodes.Expression, frame: Frame) -> bool:
    """Whether the target is a temporary tensor, so that `x[0] = y` copies into `x`."""
    match expression(target):
        case nodes.Index(owner):
            return bool((value := frame.value(owner)) and value.is_tensor)
        case nodes.Call(nodes.Member(_, name)):
            return outside.is_a("methods", "view", name.name)
    return False


def _member(frame: Frame, owner: Value | None, name: str, is_arrow: bool) -> Value | None:
    if owner is None:
        return None
    if owner.kind is Kind.RECORD:
        pointee = owner.pointee
        return _field(frame, owner, name) or (pointee and _field(frame, pointee, name))
    if owner.kind is Kind.POINTER and not is_arrow:
        return owner.becomes(Kind.POINTER) if name == "data" else None
    is_in_memory = owner.kind is (Kind.POINTER if is_arrow else Kind.ELEMENT)
    return owner.becomes(Kind.ELEMENT) if is_in_memory else None


def _field(frame: Frame, owner: Value, name: str) -> Value | None:
    if (found := owner.get(name)) or not owner.is_numbered:
        return found
    if name in ("first", "second"):
        return owner.get("0" if name == "first" else "1")
    # The braces were of a struct whose name was not in sight, as in `return {a, b}`.
    return owner.get(str(frame.lookup.position_of(name, owner.rank, frame.routine.function.source)))


def _arithmetic(operator: str, left: Value | None, right: Value | None) -> Value | None:
    """The value of a binary operator. An offset from a pointer is one, and a distance is not."""
    moved = [side for side in (left, right) if side and side.kind in (Kind.POINTER, Kind.RECORD)]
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
            case nodes.Member(node, name):
                fields.append(name.name)
            case nodes.Index(node) | nodes.Unary(_, node) | nodes.Cast(_, node) | nodes.Call(node):
                fields.clear()
            case _:
                return "memory"
