"""Follows the traced argument through an `if` or a `switch`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgen.sources.cpp.flow.cases import contradicts
from opgen.sources.cpp.flow.constants import constant, equal, truth
from opgen.sources.cpp.flow.copies import assume
from opgen.sources.cpp.flow.exits import JUMPS, Exit, exit_of, is_divided
from opgen.sources.cpp.flow.scopes import Variables, merged
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.statements import statement
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame


def branch(frame: FlowFrame, node: nodes.If) -> bool:
    """Follow each arm that may run, and say whether a constant makes control leave."""
    outer, strided, leaves = frame.enter(), frame.strided, False
    ends: list[tuple[Fragment | None, Variables]] = []
    for head, body in node.arms:
        holds: bool | None = True
        clauses = head.split(";") if head else []
        for clause in clauses:
            frame.run(clause)
            holds = truth(constant(clause, frame.routine, frame.constants))
        if holds is not False and not contradicts(body, frame.routine, frame.constants):
            before = dict(frame.variables), frame.strided
            assume(frame, clauses[-1:], holds=True)
            has_left = frame.run(body)
            is_certain = holds is True and not ends
            leaves = is_certain and (has_left or exit_of(body, frame.routine) > Exit.NEXT)
            ends.append((body, frame.variables))
            frame.variables, frame.strided = before
        if holds is True:
            break
        assume(frame, clauses[-1:], holds=False)
    else:
        ends.append((None, frame.variables))
    frame.variables, frame.strided = _after(frame, ends or [(None, frame.variables)]), strided
    frame.leave(outer)
    return leaves


def _after(frame: FlowFrame, ends: Sequence[tuple[Fragment | None, Variables]]) -> Variables:
    """What the variables hold after the arms, of which some may return or fail."""
    first = ends[0][1]
    if all(variables == first for _, variables in ends):
        return first
    going_on = []
    for body, variables in ends:
        found = exit_of(body, frame.routine) if body else Exit.NEXT
        if found is Exit.RETURN:
            frame.returns.append(dict(variables))
        elif found is not Exit.FAILURE:
            going_on.append(variables)
    # If every arm leaves, what follows is the other branch of an `#if`.
    return merged(going_on or [variables for _, variables in ends])


def switch(frame: FlowFrame, node: nodes.Switch) -> None:
    """Follow the cases that may run. Each starts from what held before, and what falls into it."""
    before, outer, ends = dict(frame.variables), frame.enter(), list[Variables]()
    is_reached = False
    for each in _selected(frame, node):
        is_label = each.first in ("case", "default")
        if each.first == "break" and not is_reached:
            continue
        if is_label or not is_reached:  # A macro from outside may hide a label.
            frame.variables = merged([frame.variables, before]) if is_reached else dict(before)
            is_reached = True
        if is_label:
            continue
        at_start = dict(frame.variables)
        frame.run(each)
        if not JUMPS.isdisjoint(each.words):
            ends.append(dict(frame.variables))
            if _may_jump_early(each):
                ends.append(at_start)
        found = exit_of(each, frame.routine)
        if found is Exit.RETURN:
            frame.returns.append(dict(frame.variables))
        is_reached &= found is Exit.NEXT or is_divided(
            each.place, node.statements[-1], frame.routine
        )
    if is_reached:
        ends.append(frame.variables)
    if not ends or all(each.first != "default" for each in node.statements):
        ends.append(before)
    frame.variables = merged(ends)
    frame.leave(outer)


def _may_jump_early(fragment: Fragment) -> bool:
    """Whether a statement has a jump other than one at its very end."""
    texts = fragment.texts
    while texts and texts[-1] in (";", "}"):
        texts.pop()
    return not JUMPS.isdisjoint(texts[:-1])


def _selected(frame: FlowFrame, node: nodes.Switch) -> Sequence[Fragment]:
    """The statements of a `switch` that may run: all, unless a constant picks its label."""
    statements, routine = node.statements, frame.routine
    if (chosen := constant(node.subject, routine, frame.constants)) is None:
        return statements
    matches = {
        at: equal(chosen, constant(label.value, routine, frame.constants))
        for at, each in enumerate(statements)
        if each.first == "case" and isinstance(label := statement(each), nodes.Case)
    }
    starts = [at for at, is_equal in matches.items() if is_equal]
    if not starts and None in matches.values():
        return statements
    starts += (at for at, each in enumerate(statements) if each.first == "default")
    rest = statements[starts[0] :] if starts else []
    return rest[: next((at + 1 for at, each in enumerate(rest) if exit_of(each, routine)), None)]
