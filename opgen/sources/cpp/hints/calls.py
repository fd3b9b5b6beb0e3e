"""What the walk learns from a call: of a check, a dispatch macro, an accessor or a helper."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.hints.literals import dtypes_in
from opgen.sources.cpp.hints.symbols import Pointer, Symbol, Tensor, as_term, counter, method_of
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.declarations import ARITHMETIC
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment
from opgen.sources.hints.model import Aspect, CompoundTerm, Constant, Quantity
from opgen.sources.hints.notes import operation

if TYPE_CHECKING:
    from opgen.sources.cpp.hints.walk import Walk

_CHECK = re.compile(
    r"(?:assert|[A-Z_0-9]*(?:CHECK|ASSERT|ENFORCE)[A-Z_0-9]*?)(?:_(EQ|NE|L[TE]|G[TE]))?"
)
_COMPARISONS = {"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="}
_MAX_OVERLOADS = 3


def call(walk: Walk, node: nodes.CallExpr) -> Symbol:
    """Note what a call says about the op's arguments, and return its value."""
    callee, arguments = expression(node.callee), node.arguments
    if isinstance(callee, nodes.MemberExpr):
        return _method(walk, callee, arguments)
    lookup = walk.shared.analysis.lookup
    if not isinstance(callee, nodes.Name):
        walk.value(callee)
        found = [] if isinstance(callee, nodes.Lambda) else lookup.referents(callee, walk.routine)
        return _enter(walk, found, [walk.value(argument) for argument in arguments])
    name, function = callee.name, walk.routine.function
    if (check := _CHECK.fullmatch(name)) and arguments:
        _check(walk, check[1], arguments)
        return None
    if name.isupper() and ("DISPATCH" in name or "CASE_TYPE" in name):
        return _dispatch(walk, name, arguments)
    if "Accessor" in name or name in lookup.program.classes:
        return construct(walk, name, callee.arguments, arguments)
    values = [walk.value(argument) for argument in arguments]
    if name == "apply" and callee.scope:
        found = lookup.functions("forward", callee.scope, function, len(values) + 1)
        return _enter(walk, found, [None, *values])
    if not callee.scope and walk.routine.local(name):
        return _enter(walk, lookup.referents(callee, walk.routine), values)
    if found := lookup.functions(name, callee.scope, function, len(values)):
        return _enter(walk, found, values, callee.arguments)
    return _launch(walk, arguments, values) or _outside(walk, name, values)


def _check(walk: Walk, comparison: str | None, arguments: list[Fragment]) -> None:
    """Note the condition of `TORCH_CHECK(a)`, or with a comparison that of `CHECK_EQ(a, b)`."""
    condition = walk.value(arguments[0])
    if comparison:
        other = walk.value(arguments[1]) if len(arguments) > 1 else None
        condition = walk.binary(_COMPARISONS[comparison], condition, other)
    walk.demand(as_term(condition))


def _outside(walk: Walk, name: str, values: list[Symbol]) -> Symbol:
    first = values[0] if values else None
    if name in ("min", "max") and len(values) == 2:
        return operation(name, *map(as_term, values))
    if name == "irange":
        return counter(*values)
    if name in ("strcmp", "strncmp") and values[1:]:
        walk.notes.compare(as_term(first), as_term(values[1]))
    if name in ("IntArrayRef", "SymIntArrayRef"):
        items = first.values() if isinstance(first, dict) else values
        return CompoundTerm("{}", tuple(map(as_term, items)))
    if outside.is_a("functions", "tuple", name):
        return {str(at): value for at, value in enumerate(values)}
    if name in ARITHMETIC or name == "scalar_type" or outside.is_a("functions", "same", name):
        return first
    if isinstance(first, Tensor):
        return method_of(first, name, values[1] if values[1:] else None, walk.notes)
    return walk.cast(first, name) if len(values) == 1 and name[:1].isupper() else None


def construct(
    walk: Walk, name: str, template: Fragment | None, arguments: list[Fragment]
) -> Symbol:
    """The value of an accessor or a struct that is made from these arguments."""
    values = [
        walk.value(argument.after(argument.start + 2) if argument.first == "." else argument)
        for argument in arguments
    ]
    tensor = next((value for value in values if isinstance(value, Tensor)), None)
    if "Accessor" in name and tensor:
        return _read(walk, tensor, template)
    if arguments and arguments[0].first == ".":
        return {
            item.tokens.texts[item.start + 1]: v for item, v in zip(arguments, values, strict=True)
        }
    fields = walk.shared.analysis.lookup.fields(name, walk.routine.function)
    return dict(zip(fields, values, strict=False)) if fields else _outside(walk, name, values)


def _dispatch(walk: Walk, name: str, arguments: list[Fragment]) -> Symbol:
    """Note the dtypes that a dispatch macro accepts, and walk through its code.

    The dtypes come first, then the tensor's, then a name for messages, then the code.
    """
    outer, dtypes = walk.subject, dtypes_in(name)
    for argument in arguments:
        is_code = "[" in argument.words and "{" in argument.words
        if is_code:
            walk.notes.accept_dtypes(walk.subject, dtypes)
            aliases = [
                each.first for each in arguments if len(each) == 1 and each.first.endswith("_t")
            ]
            for alias in aliases or ["index_t" if "INDEX" in name else "scalar_t"]:
                walk.variables[alias] = walk.subject
        if argument.first.startswith('"'):
            continue
        value = walk.value(argument)
        if isinstance(value, Quantity) and not is_code:
            walk.subject = value
        elif isinstance(value, str) and argument.last[:1].isalpha() and len(argument) > 1:
            dtypes.append(value)
        elif argument.first.startswith("AT_"):
            dtypes += (dtype for word in argument.texts[:4] for dtype in dtypes_in(word))
    walk.notes.accept_dtypes(walk.subject, dtypes)
    walk.subject = outer
    return None


def _method(walk: Walk, callee: nodes.MemberExpr, arguments: list[Fragment]) -> Symbol:
    name, owner = callee.name.name, walk.value(callee.owner)
    values = [walk.value(argument) for argument in arguments]
    first = values[0] if values else None
    if outside.is_a("methods", "pointer", name) or outside.is_a("methods", "accessor", name):
        if isinstance(owner, Tensor):
            return _read(walk, owner, callee.name.arguments)
        if isinstance(owner, Pointer):
            return _read(walk, Tensor(owner.argument), callee.name.arguments, is_flat=True)
    if name == "build" and isinstance(owner, Pointer):
        return owner
    bindings = walk.shared.analysis.bindings
    if kernels := bindings.running(bindings.dispatched(callee, walk.routine), walk.shared.device):
        return _enter(walk, [kernel for kernel in kernels if kernel.takes(len(values))], values)
    if name == "compare":
        walk.notes.compare(as_term(owner), as_term(first))
    elif name in ("at", "find", "count") and isinstance(table := callee.owner, nodes.Name):
        for key in walk.shared.globals.values(table.name, walk.routine.function.source):
            walk.notes.compare(as_term(first), key)
    elif name in ("index_select", "slice", "narrow", "select") and isinstance(owner, Tensor):
        _note_slice(walk, owner, values, is_bound=name in ("slice", "narrow"))
    if owner is None:
        return _launch(walk, arguments, values)
    return method_of(owner, name, first, walk.notes)


def _note_slice(walk: Walk, tensor: Tensor, values: list[Symbol], *, is_bound: bool) -> None:
    if values[1:] and isinstance(values[0], int) and values[0] >= 0:
        index = values[1]
        index = Quantity(index.argument, Aspect.ELEMENT) if isinstance(index, Tensor) else index
        along = Pointer(tensor.argument, values[0] + 1, values[0])
        walk.note_index(along, counter(*values[1:3]) if is_bound else index)


def _read(
    walk: Walk, tensor: Tensor, template: Fragment | None, *, is_flat: bool = False
) -> Pointer:
    """Note the dtype and the rank that `data_ptr<T>` or `accessor<T, N>` demands."""
    name, listed = tensor.argument, template.split(is_type=True) if template else []
    dtype = walk.dtype(listed[0]) if listed and not tensor.is_converted else None
    own = Quantity(name, Aspect.DTYPE)
    if dtype and dtype != own:
        walk.demand(CompoundTerm("==", (own, dtype)))
    rank = walk.value(listed[1]) if listed[1:] and not is_flat else None
    if not isinstance(rank, int):
        return Pointer(name)
    walk.demand(CompoundTerm("==", (Quantity(name, Aspect.RANK), rank)))
    return Pointer(name, rank)


def _launch(walk: Walk, arguments: list[Fragment], values: list[Symbol]) -> Symbol:
    if any(isinstance(value, Pointer | dict) for value in values[1:]):
        lookup = walk.shared.analysis.lookup
        callables = partial(lookup.referents, caller=walk.routine)
        for kernel, start in lookup.launched(arguments, callables):
            _enter(walk, [kernel], values[start:])
    return None


def _enter(
    walk: Walk, overloads: Sequence[Routine], values: list[Symbol], template: Fragment | None = None
) -> Symbol:
    """Walk through a helper, once for each set of values that it is given."""
    shared, result = walk.shared, None
    if all(value is None or isinstance(value, Constant) for value in values):
        return None
    for routine in overloads[:_MAX_OVERLOADS]:
        variables: dict[str, Symbol] = {}
        for parameter, given in zip(
            routine.template_parameters, template.split() if template else (), strict=False
        ):
            variables[parameter.name] = walk.dtype(given) or walk.term(given)
        variables |= dict.fromkeys(parameter.name for parameter in routine.parameters)
        variables |= zip((parameter.name for parameter in routine.parameters), values, strict=False)
        key = routine, str([_flat(value) for value in variables.values()])
        if key not in shared.walked:
            shared.walked[key] = None
            inner = type(walk)(shared, routine, variables)
            inner.run(routine.body)
            shared.walked[key] = inner.result
        result = shared.walked[key] if result is None else result
    return result


def _flat(value: Symbol) -> object:
    if isinstance(value, dict):
        return [each for each in value.values() if not isinstance(each, dict)]
    return value
