"""What each kind of expression makes of the values in a kernel."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opgen.sources.python.tracing import effects
from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Holder, distinct

Evaluate = Callable[[ast.expr], Fact]

# A longer tuple is forgotten, so that `x = x + x` cannot double at each line.
_MAX_ITEMS = 256
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


def attribute(owner: Fact, name: str) -> Fact:
    if owner.fields is not None:
        return owner.field_named(name)
    if not owner.aliases:
        return UNKNOWN
    return Fact(owner.mapped(lambda alias: effects.result(name, alias)).aliases)


def sequence(items: list[ast.expr], evaluate: Evaluate) -> Fact:
    parts = [
        evaluate(item.value).items if isinstance(item, ast.Starred) else (evaluate(item),)
        for item in items
    ]
    return concatenated(*parts)


def concatenated(*parts: tuple[Fact, ...] | None) -> Fact:
    items = [item for part in parts for item in part or ()]
    return UNKNOWN if None in parts or len(items) > _MAX_ITEMS else Fact.of_items(items)


def unpacked(fact: Fact, targets: list[ast.expr]) -> list[Fact]:
    """What each target of `a, *b, c = value` gets."""
    star = next((at for at, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
    if fact.items is None:
        # A list that mixes several inputs does not say which comes where.
        item = fact.element() if len(fact.aliases) == 1 else UNKNOWN
        rest = fact if fact.holds(Holder.LIST) else UNKNOWN
        return [rest if at == star else item for at in range(len(targets))]
    items, spare = list(fact.items), len(fact.items) - len(targets)
    if star is not None and spare >= -1:
        items[star : star + spare + 1] = [Fact(items=fact.items[star : star + spare + 1])]
    return items if len(items) == len(targets) else [UNKNOWN] * len(targets)


def dictionary(node: ast.Dict, evaluate: Evaluate) -> Fact:
    values = list(map(evaluate, node.values))
    keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
    if len(keys) < len(values) or len(keys) > _MAX_ITEMS:
        return UNKNOWN
    return Fact.of_fields(dict(zip(map(str, keys), values, strict=True)))


def arithmetic(node: ast.BinOp, evaluate: Evaluate) -> Fact:
    one, other = evaluate(node.left), evaluate(node.right)
    if isinstance(node.op, ast.Add) and one.items is not None:
        return concatenated(one.items, other.items)
    # An input of no known type is a pointer if it comes first, and else an offset.
    moved = (*one.aliases, *(alias for alias in other.aliases if not alias.is_untyped))
    is_sum = isinstance(node.op, ast.Add | ast.Sub)
    pointers = distinct(alias for alias in moved if is_sum and alias.holder is Holder.POINTER)
    return Fact(pointers, is_integer=one.is_integer and other.is_integer)


def subscript(node: ast.Subscript, evaluate: Evaluate) -> Fact:
    """An item or a view. Indexing by a tensor copies, so an index that may be one gives none."""
    owner = evaluate(node.value)
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    facts = [evaluate(index) for index in indices]
    key = facts[0].constant[0] if facts and facts[0].constant else None
    if owner.items is not None:
        return _item(owner.items, node.slice, key, evaluate)
    if owner.fields is not None:
        return owner.field_named(key)
    if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
        return Fact(is_integer=not isinstance(node.slice, ast.Slice))
    if owner.references or owner.holds(Holder.POINTER):  # `kernel[grid]` stands for the kernel.
        return owner
    if owner.holds(Holder.LIST):
        return owner if isinstance(node.slice, ast.Slice) else owner.element()
    pairs = zip(indices, facts, strict=True)
    if not all(isinstance(i, ast.Slice) or f.is_integer or f.constant for i, f in pairs):
        return UNKNOWN
    is_dense = len(indices) == 1 and not getattr(node.slice, "step", None)
    is_item = all(fact.is_integer for fact in facts)
    views = (
        a.item() if is_item else replace(a, is_view=True, may_be_scalar=False)
        for a in owner.aliases
    )
    return Fact(tuple(view if is_dense else replace(view, is_dense=False) for view in views))


def _item(items: tuple[Fact, ...], index: ast.expr, key: object, evaluate: Evaluate) -> Fact:
    if not isinstance(index, ast.Slice):
        return items[key] if type(key) is int and -len(items) <= key < len(items) else UNKNOWN
    ends = [evaluate(end).constant if end else (None,) for end in (index.lower, index.upper)]
    known = [end[0] for end in ends if end and isinstance(end[0], int | None)]
    return UNKNOWN if index.step or len(known) < 2 else Fact(items=items[slice(*known)])


def logic(node: ast.UnaryOp | ast.BoolOp | ast.Compare, evaluate: Evaluate) -> Fact:
    """The value of a condition, as far as constants decide it."""
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as number)):
            return Fact.of(-number)
        case ast.UnaryOp(op, operand):
            fact = evaluate(operand)
            if isinstance(op, ast.Not):
                return UNKNOWN if fact.truth is None else Fact.of(not fact.truth)
            return Fact(is_integer=fact.is_integer)
        case ast.BoolOp(op, operands):
            is_known = True
            for operand in operands:
                fact = evaluate(operand)
                if fact.truth is isinstance(op, ast.Or):
                    return fact if is_known else Fact(truth=fact.truth)
                is_known &= fact.truth is not None
            return fact if is_known else UNKNOWN
        case ast.Compare(left, [op], [right]):
            return _compared(evaluate(left), op, evaluate(right))
    return UNKNOWN


def _compared(one: Fact, op: ast.cmpop, other: Fact) -> Fact:
    if isinstance(op, ast.Is | ast.IsNot):
        is_none_test = other.constant == (None,) and not one.may_be_none
        if is_none_test or (one.constant and other.constant):
            return Fact.of((one.constant == other.constant) == isinstance(op, ast.Is))
    elif one.constant and other.constant and type(op) in _COMPARISONS:
        is_ordered = one.is_integer and other.is_integer
        if is_ordered or isinstance(op, ast.Eq | ast.NotEq):
            return Fact.of(_COMPARISONS[type(op)](one.constant, other.constant))
    return UNKNOWN
