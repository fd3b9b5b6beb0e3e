"""Which op serves as which method or Python operator of a wrapper type."""

from collections.abc import Iterator
from dataclasses import dataclass

from opgen.codegen.catalogue import Catalogue, Family

# Each operator, and the op that serves it if the registry has none under the operator's own name.
_BINARY = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "matmul": "matmul",
    "pow": "pow",
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor"})
_COMPARISONS = ("lt", "le", "gt", "ge")
_UNARY = {"invert": "bitwise_not", "neg": "neg", "pos": "positive", "abs": "abs"}
# Python or opgen reads these from a class, and not as methods that stand for an op.
_CLASS_ATTRIBUTES = frozenset(
    {"__abstractmethods__", "__array_priority__", "__class_getitem__", "__classcell__", "__del__"}
    | {"__match_args__", "__opgen_function__", "__qualname__", "__slots__", "__weakref__"}
)


@dataclass(frozen=True)
class MixinMethod:
    """`name = maker(ops.NAME)`, where `maker` is a function of `opgen.runtime.methods`."""

    name: str
    maker: str
    family: Family
    commutes: bool = False


def members(catalogue: Catalogue) -> list[MixinMethod]:
    families = {family.name: family for family in catalogue.families if _has_receiver(family)}
    found = {member.name: member for member in _operators(families)}
    for family in families.values():
        is_mangled = family.name.startswith("__") and not family.name.endswith("__")
        if not is_mangled and family.name not in _CLASS_ATTRIBUTES:
            found.setdefault(family.attribute, MixinMethod(family.attribute, "method", family))
    return sorted(found.values(), key=lambda member: (member.name.startswith("__"), member.name))


def _operators(families: dict[str, Family]) -> Iterator[MixinMethod]:
    for operator, function in _BINARY.items():
        if family := families.get(f"__{operator}__") or families.get(function):
            yield MixinMethod(f"__{operator}__", "binary", family)
            if f"__r{operator}__" not in families:
                yield MixinMethod(f"__r{operator}__", "reflected", family, operator in _COMMUTATIVE)
        if family := families.get(f"__i{operator}__") or families.get(f"{function}_"):
            yield MixinMethod(f"__i{operator}__", "augmented", family)
    for operator in _COMPARISONS:
        if family := families.get(f"__{operator}__") or families.get(operator):
            yield MixinMethod(f"__{operator}__", "binary", family)
    for operator, function in _UNARY.items():
        if family := families.get(f"__{operator}__") or families.get(function):
            yield MixinMethod(f"__{operator}__", "method", family)


def _has_receiver(family: Family) -> bool:
    firsts = [overload.parameters[0] for overload in family.selectable if overload.parameters]
    return any(p.type == "Tensor" and not (p.keyword_only or p.destination) for p in firsts)
