"""How far a Triton kernel reaches into each tensor, which says how large its author takes it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial, reduce
from typing import TYPE_CHECKING, NamedTuple

from opgen.sources.hints.model import (
    Aspect,
    CompoundTerm,
    Constraint,
    Quantity,
    Strength,
    Term,
    quantities,
)
from opgen.sources.hints.notes import all_of, any_of, operation
from opgen.targets.launchers.symbols import (
    NONE,
    Array,
    Symbol,
    Varying,
    as_term,
    merged,
    varying,
)

if TYPE_CHECKING:
    from opgen.targets.launchers.walk import FunctionWalk

_KEEPING = {"multiple_of", "max_contiguous", "max_constancy", "cast", "constexpr", "expand_dims"}
_OF_REALS = {"exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sigmoid", "tanh", "erf", "abs"}
_MOST_ACCESSES = 6

# The addends of a sum that a mask keeps below a bound, and the largest value of that sum.
_Bound = tuple[list[Symbol], Term]


class KernelAccess(NamedTuple):
    """A load or a store, made `when` a condition holds, that needs so many elements."""

    extent: Term
    when: Term


def language(
    body: FunctionWalk, name: str, values: tuple[Symbol, ...], keywords: Mapping[str, Symbol]
) -> Symbol:
    """The result of a function of `triton.language`."""
    first = values[0] if values else next(iter(keywords.values()), None)
    if name in ("program_id", "num_programs") and isinstance(first, int):
        grid = body.grid or ()
        count = as_term(grid[first]) if first < len(grid) else None
        last = count and operation("-", count, 1)
        return varying("range", last, first) if name == "program_id" else count
    if name == "arange" and values[1:]:
        return varying("lanes", as_term(values[1]) and operation("-", as_term(values[1]), 1))
    if name in ("range", "static_range"):
        return counter(body, values)
    if name == "where" and len(values) == 3:
        return merged(as_term(first), *values[1:])
    if name in _OF_REALS:
        take_as_real(body, first)
    elif name == "static_assert":
        body.demand(as_term(first))
    elif name in ("load", "store") or name.startswith("atomic_"):
        position = 1 if name == "load" else 2
        mask = values[position] if values[position:] else keywords.get("mask", NONE)
        return varying("load", _access(body, first, mask))
    elif name in ("make_block_ptr", "make_tensor_descriptor"):
        _access(body, varying("+", first, None), None)
    return first if name in _KEEPING else None


def take_as_real(body: FunctionWalk, symbol: Symbol) -> None:
    """Note that the tensors from which it is worked out hold real numbers."""
    match symbol:
        case Varying("load", (str(name),)) if name:
            body.found.reals[name] = None
        case Varying("+" | "-" | "*" | "", operands):
            for operand in operands:
                take_as_real(body, operand)


def counter(body: FunctionWalk, values: tuple[Symbol, ...]) -> Symbol:
    """The variable of a loop over `range(*values)`."""
    body.usage.note_all(values, "int")
    for source in _loaded(varying("+", *values[:2])):
        body.indexes(source, "", is_bound=True)
    stop = _last(values[:2][-1] if values else None, [], False)
    last = stop and operation("-", stop, 1)
    # With a step it is the start of a block, which only a mask can bound.
    return varying("lanes" if values[2:] else "range", None if values[2:] else last, *values)


def _access(body: FunctionWalk, pointer: Symbol, mask: Symbol) -> str:
    """Note an access, and return the argument that it is to."""
    base = _base(pointer)
    array = body.usage.as_array(base, body.found.path)
    if not array:
        return ""
    offsets = [each for each in _addends(pointer) if each is not base]
    for part in _leaves(varying("+", *offsets)):
        if part != base:
            body.usage.note_all(part, "int")
    for source in _loaded(pointer):
        body.indexes(source, array.argument)
    last = _last(pointer, list(_bounds(mask)), mask is not NONE)
    when = all_of([condition for condition in body.found.path if condition is not None])
    extent = None if last is None else operation("+", last, 1)
    body.found.reaches.setdefault(array.argument, {})[KernelAccess(extent, when)] = None
    return array.argument


def extents(reaches: Mapping[str, Mapping[KernelAccess, None]]) -> Iterator[Constraint]:
    """Each tensor should have room for every access, and no more than one of them needs.

    A tensor that sets its own bounds is left alone: an access past its end is the kernel's fault.
    """
    for name, accesses in reaches.items():
        numel = Quantity(name, Aspect.NUMEL)
        known = [each for each in accesses if each.extent is not None][:_MOST_ACCESSES]
        used = {quantity for each in known for quantity in quantities(each.extent)}
        sizes = {q.argument for q in used if q.aspect is not Aspect.STRIDE}
        if not name or not known or sizes == {name}:
            continue
        for extent, when in known:
            yield Constraint(operation(">=", numel, extent), Strength.LIKELY, when, name)
        if len(known) == len(accesses):
            is_filled = any_of([operation("==", numel, each.extent) for each in known])
            is_used = any_of([each.when for each in known])
            yield Constraint(is_filled, Strength.LIKELY, is_used, name)


def _base(pointer: Symbol) -> Symbol:
    if isinstance(pointer, Varying | CompoundTerm) and pointer.operator in ("+", "-", "?"):
        arrays = (each for each in pointer.operands if isinstance(each, Array))
        return next(arrays, None) or _base(pointer.operands[pointer.operator == "?"])
    return pointer


def _addends(symbol: Symbol) -> list[Symbol]:
    if isinstance(symbol, Varying) and symbol.operator == "+":
        return [addend for operand in symbol.operands for addend in _addends(operand)]
    return [symbol]


def _leaves(symbol: Symbol) -> Iterator[Symbol]:
    if isinstance(symbol, Varying) and symbol.operator != "load":
        for operand in symbol.operands[symbol.operator == "?" :]:
            yield from _leaves(operand)
    else:
        yield symbol


def _loaded(symbol: Symbol) -> list[str]:
    loads = (leaf for leaf in _leaves(symbol) if isinstance(leaf, Varying))
    return [name for load in loads if isinstance(name := load.operands[0], str)]


def _bounds(mask: Symbol) -> Iterator[_Bound]:
    match mask:
        case Varying("&", parts):
            for part in parts:
                yield from _bounds(part)
        case Varying("<", (index, bound)) | Varying(">", (bound, index)) if as_term(bound):
            yield _addends(index), operation("-", as_term(bound), 1)


def _last(symbol: Symbol, bounds: list[_Bound], is_masked: bool) -> Term:
    """The largest value, or None. Lanes under a mask that is not understood have none."""
    addends, lasts = _addends(symbol), []
    for bounded, last in sorted(bounds, key=lambda bound: -len(bound[0])):
        if all(each in addends for each in bounded):
            addends = [each for each in addends if each not in bounded]
            lasts.append(last)
    lasts += (_last_of_addend(each, bounds, is_masked) for each in addends)
    if None in lasts:
        return None
    return reduce(partial(operation, "+"), [last for last in lasts if last != 0] or [0])


def _last_of_addend(symbol: Symbol, bounds: list[_Bound], is_masked: bool) -> Term:
    if not isinstance(symbol, Varying):
        return 0 if isinstance(symbol, Array) else as_term(symbol)
    sign, operands = symbol.operator, symbol.operands
    if sign in ("range", "lanes"):
        return None if sign == "lanes" and is_masked else as_term(operands[0])
    lasts = [_last(operand, bounds, is_masked) for operand in operands]
    is_steady = not isinstance(operands[-1], Varying)
    if None in lasts or not (sign in ("*", "?") or (sign in ("/", "%", "-") and is_steady)):
        return None
    if sign == "%":
        return operation("min", lasts[0], operation("-", lasts[1], 1))
    return operation(sign, *lasts)
