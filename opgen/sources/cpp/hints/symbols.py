"""The values of the walk through a kernel, and what aten's methods give for them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from opgen.schema.model import Argument
from opgen.sources.cpp import outside
from opgen.sources.cpp.hints.literals import dtypes_in
from opgen.sources.hints.model import Aspect, CompoundTerm, Constant, Quantity, Term, quantities
from opgen.sources.hints.notes import Notes

_ASPECTS = {
    **dict.fromkeys(("numel", "sym_numel"), Aspect.NUMEL),
    **dict.fromkeys(("dim", "ndimension"), Aspect.RANK),
    **dict.fromkeys(("sizes", "sym_sizes"), Aspect.SHAPE),
    **dict.fromkeys(("scalar_type", "dtype", "type"), Aspect.DTYPE),
    **dict.fromkeys(("size", "sym_size"), Aspect.SIZE),
    **dict.fromkeys(("has_value", "defined"), Aspect.PRESENT),
    "stride": Aspect.STRIDE,
    "item": Aspect.ELEMENT,
}
# The methods whose result has the values and the sizes of their receiver.
_KEEPING = frozenset(
    {"value", "value_or", "contiguous", "expect_contiguous", "detach", "clone", "cpu", "cuda"}
    | {"guard_int", "expect_int", "as_int_unchecked", "toInt", "toDouble", "toFloat"}
    | {"vec", "c_str", "get"}
)


@dataclass(frozen=True, slots=True)
class Tensor:
    """An argument. With `is_converted` it is a copy, whose dtype says nothing of the argument's."""

    argument: str
    is_converted: bool = False


@dataclass(frozen=True, slots=True)
class Pointer:
    """A pointer into an argument. An accessor has a `rank`, and is indexed up to `dimension`."""

    argument: str
    rank: int | None = None
    dimension: int = 0


@dataclass(frozen=True, slots=True)
class ListItems:
    """A list argument."""

    argument: str
    are_tensors: bool


@dataclass(frozen=True, slots=True)
class Counter:
    """A loop's variable that runs between the values of these tensors."""

    bounds: tuple[str, ...]


# A struct or a tuple is a dictionary of its fields, which a callee fills in place.
Symbol = Term | Tensor | Pointer | ListItems | Counter | dict[str, "Symbol"]


def symbol_for(argument: Argument) -> Symbol:
    if argument.is_list:
        return ListItems(argument.name, argument.is_tensor)
    return Tensor(argument.name) if argument.is_tensor else Quantity(argument.name)


def as_term(symbol: Symbol) -> Term:
    """The symbol as a part of a condition. A tensor there asks whether an optional is given."""
    if isinstance(symbol, Tensor):
        return Quantity(symbol.argument, Aspect.PRESENT)
    return symbol if isinstance(symbol, Quantity | CompoundTerm | Constant) else None


def item_of(owner: Symbol, index: Symbol, notes: Notes) -> Symbol:
    """The value of `owner[index]`."""
    at = index if isinstance(index, int) else None
    match owner:
        case Pointer(name, rank, dimension) if rank and dimension + 1 < rank:
            return Pointer(name, rank, dimension + 1)
        case Pointer(name) if index in (Quantity(name, Aspect.NUMEL), None) or at is not None:
            return Quantity(name, Aspect.ELEMENT, at)
        case Pointer(name):
            sizes = (Quantity(name, Aspect.NUMEL), Quantity(name, Aspect.SIZE, 0))
            is_last = any(index == CompoundTerm("-", (size, 1)) for size in sizes)
            return Quantity(name, Aspect.ELEMENT, -1 if is_last else None)
        case ListItems(name, True):
            return Tensor(name)
        case ListItems(name):
            return Quantity(name, Aspect.ELEMENT, at)
        case Tensor(name):
            return Quantity(name, Aspect.ELEMENT, at)
        case Quantity(name, Aspect.SHAPE) if at is not None:
            notes.use_dimension(name, at)
            return Quantity(name, Aspect.SIZE, at)
        case dict():
            return owner.get(str(at))
    return None


def method_of(owner: Symbol, name: str, first: Symbol, notes: Notes) -> Symbol:
    """What a method gives, other than a pointer. `first` is its first argument."""
    if name in _KEEPING:
        return owner
    match owner:
        case ListItems(argument) | Quantity(argument, Aspect.VALUE) if name in ("size", "length"):
            return Quantity(argument, Aspect.LENGTH)
        case ListItems(argument) | Quantity(argument, Aspect.VALUE) if name == "has_value":
            return Quantity(argument, Aspect.PRESENT)
        case ListItems(argument) if name == "empty":
            return CompoundTerm("==", (Quantity(argument, Aspect.LENGTH), 0))
        case Quantity(argument, Aspect.SHAPE) if name == "size":
            return Quantity(argument, Aspect.RANK)
        case ListItems() | Quantity(_, Aspect.SHAPE) if name in ("at", "front", "back"):
            return item_of(owner, {"front": 0, "back": -1}.get(name, first), notes)
        case Quantity(_, Aspect.SHAPE) if name == "equals":
            return CompoundTerm("==", (owner, as_term(first)))
        case Quantity() if name in ("item", "to", "scalarType"):
            return owner
        case Pointer(argument) if name == "data":
            return Pointer(argument)
        case Tensor(argument) | Pointer(argument) if name in _ASPECTS:
            return _aspect(owner, argument, _ASPECTS[name], first, notes)
        case Tensor(argument) if name in ("is_same_size", "is_floating_point", "is_complex"):
            if isinstance(first, Tensor):
                shapes = (Quantity(each, Aspect.SHAPE) for each in (argument, first.argument))
                return CompoundTerm("==", tuple(shapes))
            notes.accept_dtypes(Quantity(argument, Aspect.DTYPE), dtypes_in(name))
        case Tensor() if name in ("to", "toType"):
            return replace(owner, is_converted=True)
        case Tensor(argument) if name in ("max", "min"):
            return Quantity(argument, Aspect.ELEMENT)
        case Tensor(argument) if outside.is_a("methods", "view", name):
            return Pointer(argument)  # Its values are the argument's, and its sizes are not.
    return None


def _aspect(owner: Symbol, argument: str, aspect: Aspect, first: Symbol, notes: Notes) -> Term:
    if isinstance(owner, Pointer) and not owner.rank and aspect is not Aspect.DTYPE:
        return None
    if aspect not in (Aspect.SIZE, Aspect.STRIDE):
        is_lost = aspect is Aspect.DTYPE and isinstance(owner, Tensor) and owner.is_converted
        return None if is_lost else Quantity(argument, aspect)
    if isinstance(first, CompoundTerm) and first.operands[0] == Quantity(argument, Aspect.RANK):
        back = first.operands[-1]
        first = -back if first.operator == "-" and isinstance(back, int) else None
    if not isinstance(first, int):
        return None
    dimension = first + (owner.dimension if isinstance(owner, Pointer) else 0)
    notes.use_dimension(argument, dimension)
    return Quantity(argument, aspect, dimension)


def counter(*ends: Symbol) -> Counter | None:
    bounds = tuple(dict.fromkeys(name for end in ends for name in elements(end)))
    return Counter(bounds) if bounds else None


def elements(symbol: Symbol) -> list[str]:
    return [each.argument for each in quantities(symbol) if each.aspect is Aspect.ELEMENT]
