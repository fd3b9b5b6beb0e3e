"""How a new schema breaks the calls, and the saved programs, that an old one allowed."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from opgen.schema.model import (
    Argument,
    ListOf,
    Named,
    OptionalOf,
    Schema,
    Symbol,
    Type,
    annotated,
    innermost,
)
from opgen.schema.vocabulary import DTYPE_ALIASES, SYMBOLS

# The dispatcher holds each of these as a plain integer.
_ENUMS = frozenset({"ScalarType", "Layout", "MemoryFormat", "QScheme", "DeviceIndex"})
# For each type, the others whose every value it takes.
_WIDER = {
    "SymInt": {"int", "DeviceIndex"},
    "SymBool": {"bool"},
    "Scalar": {"int", "SymInt", "float", "complex", "bool"},
    "int": _ENUMS,
    **{name: {"int"} for name in _ENUMS},
}


class Break(NamedTuple):
    """One breaking change.

    `message` is a predicate of the op. `argument` is as the new schema names it, if it does.
    """

    argument: str | None
    message: str


def breaks(old: Schema, new: Schema) -> Iterator[Break]:
    """Each way in which `new` is not backward compatible with `old`."""
    renamed = _renamed(old, new)
    current = {argument.name: argument for argument in new.arguments}
    kept = []
    for before in old.arguments:
        after = current.get(renamed.get(before.name, before.name))
        if not after:
            yield Break(before.name, f"no longer has the argument `{before.name}`")
            continue
        if after.name != before.name:
            yield Break(after.name, f"renames `{before.name}` to `{after.name}`")
        kept.append(after)
        yield from (Break(after.name, message) for message in _argument_breaks(before, after))
    yield from _position_breaks(kept, new)
    if old.varargs and not new.varargs:
        yield Break(None, "no longer takes further arguments")
    if not _has_same_results(old, new, renamed):
        yield Break(None, f"returns `{new.printed_returns}`, and returned `{old.printed_returns}`")


def _renamed(old: Schema, new: Schema) -> dict[str, str]:
    """The new name of each argument whose place a new name of a compatible type has taken."""
    old_names, new_names = ({a.name for a in schema.arguments} for schema in (old, new))
    return {
        before.name: after.name
        for before, after in zip(old.arguments, new.arguments, strict=False)
        if before.name not in new_names
        and after.name not in old_names
        and accepts(after.type, before.type)
    }


def _argument_breaks(before: Argument, after: Argument) -> Iterator[str]:
    name = after.name
    if not accepts(after.type, before.type):
        was, now = annotated(before.type, None), annotated(after.type, None)
        yield f"changes the type of `{name}` from `{was}` to `{now}`"
    elif before.default and not after.default:
        yield f"no longer has a default for `{name}`"
    elif before.default and after.default and _default(before) != _default(after):
        yield f"changes the default of `{name}` from {before.default.text} to {after.default.text}"
    if after.keyword_only and not before.keyword_only:
        yield f"takes `{name}` only by keyword, and took it by position"
    if after.is_written and after.is_tensor and not before.is_written:
        yield f"writes `{name}`, which was read-only"


def _position_breaks(kept: list[Argument], new: Schema) -> Iterator[Break]:
    """The arguments that moved, or were added where an old call does not expect them.

    A saved program passes even keyword arguments by position, and its outs after the rest.
    """
    places = {argument.name: at for at, argument in enumerate(new.arguments)}
    for earlier, later in pairwise(kept):
        if places[earlier.name] > places[later.name]:
            yield Break(later.name, f"moves `{later.name}` before `{earlier.name}`")
    inputs = [argument for argument in kept if not argument.is_out]
    names = {argument.name for argument in kept}
    for at, added in enumerate(new.arguments):
        if added.name in names:
            continue
        if follower := next((a for a in inputs if places[a.name] > at), None):
            yield Break(added.name, f"inserts `{added.name}` before `{follower.name}`")
        elif not added.default:
            yield Break(added.name, f"has the new argument `{added.name}`, with no default")


def accepts(wide: Type, narrow: Type) -> bool:
    """Whether every value of `narrow` is one of `wide`, and means the same. Aliases are ignored."""
    match wide, narrow:
        case Named("Any"), _:
            return True
        case OptionalOf(element), OptionalOf(other):
            return accepts(element, other)
        case OptionalOf(element), _:
            return accepts(element, narrow)
        case ListOf(element, size), ListOf(other, other_size):
            # `int[2]` takes a lone number too, and repeats it.
            return other_size in (None, size) and accepts(element, other)
        case ListOf(element, 1), Named():
            return accepts(element, narrow)
        case Named("Union", _, members), Named(name, _, others):
            given = others if name == "Union" else (narrow,)
            return all(any(accepts(member, each) for member in members) for each in given)
        case Named(name, _, parameters), Named(other_name, _, others):
            if name != other_name and other_name not in _WIDER.get(name, ()):
                return False
            return len(parameters) == len(others) and all(map(accepts, parameters, others))
    return False


def _default(argument: Argument) -> object:
    """The default as a call sees it, however it is spelt."""
    assert argument.default
    value, name = argument.default.value, innermost(argument.type).name
    if isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, Symbol):
        word = DTYPE_ALIASES.get(value.name, value.name)
        return SYMBOLS.get(word, word)
    return (value, type(value)) if name == "Scalar" and type(value) is bool else value


def _has_same_results(old: Schema, new: Schema, renamed: dict[str, str]) -> bool:
    if len(old.returns) != len(new.returns) or old.varreturns != new.varreturns:
        return False
    for before, after in zip(old.returns, new.returns, strict=True):
        # Several named results are a named tuple. An integer may become symbolic.
        is_renamed = len(old.returns) > 1 and before.name and before.name != after.name
        types = (str(annotated(r.type, None)).replace("SymInt", "int") for r in (before, after))
        is_same_type = len(set(types)) == 1 or (
            before.is_optional and accepts(before.type, after.type)
        )
        aliased = {renamed.get(name, name) for name in _aliased(old, before)}
        if is_renamed or not is_same_type or aliased != _aliased(new, after):
            return False
    return True


def _aliased(schema: Schema, result: Argument) -> set[str]:
    sets = result.alias_sets - {"*"}
    return {argument.name for argument in schema.arguments if sets & argument.alias_sets}
