"""What the outcome of a test says about the variables in it."""

import ast
from dataclasses import replace

from opgen.sources.python.tracing import effects
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, InputAlias
from opgen.sources.python.tracing.state import FlowState


def narrow(state: FlowState, test: ast.expr | None, outcome: bool) -> None:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            narrow(state, operand, not outcome)
        case ast.BoolOp(op, operands) if isinstance(op, ast.And) == outcome:
            for operand in operands:
                narrow(state, operand, outcome)
        case ast.Name(name) if (fact := state.get(name)) and not fact.constant:
            state.set(name, replace(fact, truth=outcome))
        case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            fact = state.get(name)
            if isinstance(op, ast.Is) == outcome:
                state.absent |= {a.origin for a in (fact or UNKNOWN).aliases if a.depth is None}
                state.set(name, Fact.of(None))
            elif fact:
                state.set(name, replace(fact, may_be_none=False))
        case ast.Compare(ast.Name(one), [ast.Is() | ast.IsNot() as op], [ast.Name(other)]):
            if isinstance(op, ast.IsNot) == outcome:
                _part(state, one, other, by_identity=True)
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [right]):
            if isinstance(op, ast.NotEq) == outcome:
                _part(state, _addressed(left), _addressed(right), by_identity=False)
        case ast.Call(ast.Attribute(ast.Name(name), "is_contiguous"), [], []):
            if not outcome and (fact := state.get(name)):
                state.set(name, fact.mapped(lambda alias: replace(alias, is_strided=True)))


def _addressed(node: ast.expr) -> str | None:
    """The variable whose address this is, as in `x.data_ptr()`."""
    match node:
        case ast.Call(ast.Attribute(owner, name)) if effects.is_address(name):
            return owner.id if isinstance(owner, ast.Name) else _addressed(owner)
    return None


def _part(state: FlowState, one: str | None, other: str | None, *, by_identity: bool) -> None:
    """Two variables differ, so the one that may be a copy of the other is a copy."""
    if one and other and (first := state.get(one)) and (second := state.get(other)):
        state.set(one, first.mapped(lambda alias: _beside(alias, second, by_identity)))
        state.set(other, second.mapped(lambda alias: _beside(alias, first, by_identity)))


def _beside(alias: InputAlias, rival: Fact, by_identity: bool) -> InputAlias:
    for other in rival.aliases:
        # A view is another object than its base, and yet shares its memory.
        is_comparable = not by_identity or alias.is_view == other.is_view
        is_doubted = any(_doubts(alias)) and _doubts(alias) >= _doubts(other)
        if other.origin == alias.origin and is_comparable and is_doubted:
            return replace(alias, is_copy=True)
    return alias


def _doubts(alias: InputAlias) -> tuple[bool, bool]:
    """The reasons why it may not share the input's memory, the stronger first."""
    return alias.depth is not None, alias.may_be_copy
