"""Follows the traced argument through a loop."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.flow.constants import Constant, constant
from opgen.sources.cpp.flow.evaluation import indexed
from opgen.sources.cpp.flow.exits import JUMPS
from opgen.sources.cpp.flow.scopes import merged
from opgen.sources.cpp.flow.values import ValueKind, converted
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

# The heads of a loop over every position of a list, with a space between their tokens.
_SIZE = r"(?P<list>\w+) \. size \( \)"
_COUNTING = re.compile(rf"(?P<i>\w+) = 0 ; (?P=i) < {_SIZE} ; (?:\+\+ (?P=i)|(?P=i) \+\+)$")
_RANGE = re.compile(rf"irange \( {_SIZE} \)$")


def loop(frame: FlowFrame, node: nodes.Loop) -> None:
    outer, body = frame.enter(), node.body
    for clause in node.head:
        frame.run(clause)
    is_counting = len(node.head) == 3 and "size" in node.head[1].words
    head = " ; ".join(" ".join(each.texts) for each in node.head) if is_counting else ""
    if (whole := _COUNTING.search(head)) and whole["list"] in frame.variables:
        is_changed = _sweep(frame, body, whole["list"], whole["i"])
    elif counter := _first_turn(frame, node):
        before = dict(frame.variables)
        frame.run_with(body, *counter)
        frame.maybe(body)
        frame.variables, is_changed = merged([frame.variables, before]), False
    else:
        is_changed = frame.maybe(body)
    if is_changed:
        frame.maybe(body)
    frame.leave(outer)


def range_loop(frame: FlowFrame, node: nodes.RangeLoop) -> None:
    items = frame.value(node.range)
    item, outer = indexed(items), frame.enter()
    for variable in node.variables:
        frame.bind(variable, converted(item, variable.type))
    only = node.variables[0] if len(node.variables) == 1 else None
    whole = "irange" in node.range.words and _RANGE.search(" ".join(node.range.texts))
    if only and whole and whole["list"] in frame.variables:
        _sweep(frame, node.body, whole["list"], only.name)
    elif only and only.type.is_reference and items and items.kind is ValueKind.RECORD:
        was_held = only.name in frame.variables
        if _replaces(frame, node.body, only.name) and was_held:
            frame.store(node.range, None)
    else:
        frame.maybe(node.body)
    frame.leave(outer)


def _sweep(frame: FlowFrame, body: Fragment, name: str, counter: str) -> bool:
    """Follow a loop over each position of a list, and say whether that changed any variable."""
    before, swept = dict(frame.variables), frame.swept
    frame.swept = (*swept, (name, counter))
    if _replaces(frame, body, name):
        frame.set(name, None)
    frame.swept = swept
    return frame.variables != before


def _replaces(frame: FlowFrame, body: Fragment, name: str) -> bool:
    """Follow a loop's body, and say whether every turn takes the argument out of `name`."""
    before = dict(frame.variables)
    frame.run(body)
    is_replaced = name not in frame.variables and JUMPS.isdisjoint(body.words)
    frame.variables = merged([frame.variables, before])
    return is_replaced


def _first_turn(frame: FlowFrame, node: nodes.Loop) -> tuple[str, Constant] | None:
    """The loop's counter and its first value, if the body may tell that turn from the others."""
    if frame.context.constants is None or len(node.head) != 3 or "continue" in node.body.words:
        return None
    match statement(node.head[0]):
        case nodes.Declaration([nodes.VarDecl(name, _, _, Fragment() as start)]):
            routine, first = frame.routine, constant(start, frame.routine, frame.constants)
            is_told = routine.compares(name, node.body) and not routine.changes(name, node.body)
            if is_told and type(first) is int and _may_rebind(frame, node.body):
                return name, first
    return None


def _may_rebind(frame: FlowFrame, body: Fragment) -> bool:
    """Whether a pass for the first turn alone could be worth its cost."""
    return any(frame.routine.changes(name, body) for name in frame.variables) or any(
        outside.is_a("functions", kind, word)
        for word in body.words
        for kind in ("swapping", "exchanging")
    )
