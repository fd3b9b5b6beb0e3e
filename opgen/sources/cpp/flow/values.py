"""What an expression has to do with the one argument that is being traced."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from opgen.sources.cpp.syntax.declarations import ARITHMETIC
from opgen.sources.cpp.syntax.nodes import Type
from opgen.sources.cpp.syntax.tokens import Fragment

ITEMS = "[]"  # The field of a record that stands for any of its items.
EARLIER = "[earlier]"  # The same, for any but the last. A field such as `[0]` is for one item.
RESULT = "()"  # The field of a closure that stands for what it returns.
DESCRIBED = "the tensor"  # The field of a TMA descriptor for the memory that it describes.
METHOD = "a method"  # The type of the value that makes a call of a sibling method worth a look.
_MAX_SIZE = 1024
_MAX_STEPS = 40
_ADDRESSES = frozenset({"int64_t", "uint64_t", "long", "size_t"})


class ValueKind(IntEnum):
    TENSOR = auto()  # The argument itself.
    VIEW = auto()  # Another tensor on its storage.
    POINTER = auto()  # A pointer or an accessor into its storage.
    ELEMENT = auto()  # A place in its storage, which can be assigned to.
    RECORD = auto()  # A struct, container or closure that holds one of these.


class Trail(NamedTuple):
    """The path of the traced argument since it came in as parameter number `origin`.

    Each step is a place and a message.
    """

    origin: int = 0
    steps: tuple[tuple[int, str], ...] = ()

    def after(self, inputs: Sequence[FlowValue | None]) -> Trail:
        """The trail as the caller sees it, who passed these values."""
        given = inputs[self.origin]
        assert given
        return given.trail.then(*self.steps)

    def then(self, *steps: tuple[int, str]) -> Trail:
        every = self.steps + steps
        if len(every) > _MAX_STEPS:  # The first step and the latest ones say the most.
            every = every[:1] + every[1 - _MAX_STEPS :]
        return Trail(self.origin, every)


# Never changed once made, but not frozen, which would make it several times slower to create.
@dataclass(slots=True, unsafe_hash=True)
class FlowValue:
    """How an expression refers to the traced argument. One that does not has None instead.

    `rank` is how many indices take a pointer to an element, or the length of a record of numbered
    items. `type` is a record's class.
    """

    kind: ValueKind
    trail: Trail = field(compare=False)
    rank: int = 1
    fields: tuple[tuple[str, FlowValue], ...] = ()
    type: str = ""
    size: int = field(default=1, compare=False)

    @property
    def is_tensor(self) -> bool:
        return self.kind in (ValueKind.TENSOR, ValueKind.VIEW)

    @property
    def is_numbered(self) -> bool:
        """Whether it is a tuple, or a list in braces whose items have no names yet."""
        return bool(self.fields) and self.fields[0][0].isdigit()

    def becomes(self, kind: ValueKind, rank: int = 1) -> FlowValue:
        return FlowValue(kind, self.trail, rank)

    def along(self, trail: Trail) -> FlowValue:
        return FlowValue(self.kind, trail, self.rank, self.fields, self.type, self.size)

    def noting(self, place: int, message: str) -> FlowValue:
        return self.along(self.trail.then((place, message)))

    def get(self, name: str) -> FlowValue | None:
        found = next((value for key, value in self.fields if key == name), None)
        return found and found.along(self.trail)

    def item(self, position: str = "") -> FlowValue | None:
        """An item of a container or a tuple. With no position, it is any of them."""
        if self.type:
            return None
        keys = [
            key
            for key, _ in self.fields
            if key in (ITEMS, EARLIER, position, f"[{position}]")
            or (not position and _is_item(key))
        ]
        return join(map(self.get, keys))

    @property
    def pointee(self) -> FlowValue | None:
        """What it points to, if it stands for a pointer to a variable or to an array."""
        return join([self.get(key) for key, _ in self.fields if key.startswith("[")])

    def with_items_as(self, key: str) -> FlowValue | None:
        """The container, with all its items under one key."""
        items = self.item()
        others = {name: self.get(name) for name, _ in self.fields if not _is_item(name)}
        return record(others | {key: items}) if items else self

    def with_item(self, position: str, item: FlowValue | None) -> FlowValue | None:
        """The container, with another item at a position that is a literal."""
        return with_field(self, position if self.get(position) else f"[{position}]", item)

    def items(self) -> list[FlowValue | None]:
        """The items of a numbered record, in order."""
        return [self.get(str(at)) for at in range(self.rank)]

    def leaves(self) -> list[FlowValue]:
        if self.kind is not ValueKind.RECORD:
            return [self]
        return [leaf.along(self.trail) for _, value in self.fields for leaf in value.leaves()]


def _is_item(key: str) -> bool:
    return key.isdigit() or key.startswith("[")


class Written(Exception):
    """Ends the tracing of a function at the first write."""

    def __init__(self, trail: Trail) -> None:
        self.trail = trail


def record(
    fields: Mapping[str, FlowValue | None], type_: str = "", rank: int = 1
) -> FlowValue | None:
    """A struct with these fields, or None if none of them holds the argument."""
    held = [
        (key, value)
        for key, value in fields.items()
        if value and value.kind is not ValueKind.ELEMENT
    ]
    # A level of nesting counts double, which bounds the depth as well.
    size = 1 + sum(value.size * (2 if value.fields else 1) for _, value in held)
    if not held or size > _MAX_SIZE:
        return None
    return FlowValue(
        ValueKind.RECORD,
        held[0][1].trail,
        rank,
        tuple(sorted(held, key=lambda f: f[0])),
        type_,
        size,
    )


def numbered(items: Sequence[FlowValue | None], type_: str = "") -> FlowValue | None:
    """A tuple of these items, or None if none of them holds the argument."""
    return record({str(at): item for at, item in enumerate(items) if item}, type_, len(items))


def with_field(owner: FlowValue | None, name: str, value: FlowValue | None) -> FlowValue | None:
    if not owner or owner.kind is not ValueKind.RECORD:
        return owner or record({name: value})
    fields: dict[str, FlowValue | None] = {key: owner.get(key) for key, _ in owner.fields}
    return record(fields | {name: value}, owner.type, owner.rank)


def join(values: Iterable[FlowValue | None]) -> FlowValue | None:
    """What a variable may hold where paths meet."""
    result = None
    for value in filter(None, values):
        if result is None:
            result = value
        elif result.kind is value.kind is ValueKind.RECORD and result != value:
            for key, _ in value.fields:
                result = with_field(result, key, join([result.get(key), value.get(key)])) or result
    return result


def described(address: FlowValue | None) -> FlowValue | None:
    """The memory at an address, or that which the TMA descriptor at that address describes."""
    holder = address and (address.pointee or address)
    return (holder and holder.get(DESCRIBED)) or address


def converted(value: FlowValue | None, type_: Type) -> FlowValue | None:
    """The value once it is given to a variable or a parameter, or cast."""
    if value is None:
        return None
    if value.kind is ValueKind.ELEMENT:
        return value if type_.is_reference and not type_.is_pointer else None
    if "Accessor" in type_.name and not (value.kind is ValueKind.RECORD and value.item()):
        # Whatever wraps the tensor on the way, it arrives as an accessor.
        return value.becomes(ValueKind.POINTER, accessor_rank(type_.arguments))
    if type_.name in ARITHMETIC and not type_.is_pointer:
        return value if type_.name in _ADDRESSES and not value.is_tensor else None
    return value


def accessor_rank(arguments: Fragment | None) -> int:
    """The `N` of `<T, N>`, or 1 if it is not a number."""
    listed = arguments.split(is_type=True) if arguments else []
    rank = listed[1].first if len(listed) > 1 else ""
    return int(rank) if rank in tuple("123456789") else 1
