"""What is known of a value in a kernel: which arguments it aliases, and its constant."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from opgen.sources.trace import Step

_MAX_STEPS = 24


class Kind(Enum):
    TENSOR = auto()
    LIST = auto()
    POINTER = auto()


@dataclass(frozen=True)
class Alias:
    """A value that shares memory with the function's input number `origin`.

    `depth` is set if that holds on some paths only: it counts the conditions round the place where
    those paths met. An item of a NumPy array `may_be_scalar`, and a scalar is a copy.

    What `contiguous` gives `may_be_copy`. A test can show that it `is_copy`, or that a tensor
    `is_strided`. That holds on one path only, so the alias stays for when the paths meet again.
    """

    origin: int
    kind: Kind = Kind.TENSOR
    is_view: bool = False
    is_dense: bool = True
    may_be_copy: bool = False
    is_copy: bool = False
    is_strided: bool = False
    is_numpy: bool = False
    may_be_scalar: bool = False
    depth: int | None = None
    steps: tuple[Step, ...] = field(default=(), compare=False)

    def then(self, *steps: Step) -> Alias:
        return replace(self, steps=(*self.steps, *steps)[-_MAX_STEPS:])

    def item(self) -> Alias:
        """What an integer index or a loop takes from it."""
        if self.kind is Kind.LIST:
            return replace(self, kind=Kind.TENSOR)
        return replace(self, is_view=True, is_strided=False, may_be_scalar=self.is_numpy)


@dataclass(frozen=True)
class Fact:
    """What is known of one value.

    `constant` holds the value, if it is known. `items` are those of a tuple that is spelt out. A
    value is taken not to be None unless `may_be_none` says so, which hides a write at worst.
    """

    aliases: tuple[Alias, ...] = ()
    constant: tuple[object] | None = None
    items: tuple[Fact, ...] | None = None
    may_be_none: bool = False
    is_integer: bool = False
    truth: bool | None = None

    @classmethod
    def of(cls, constant: object) -> Fact:
        return cls(
            constant=(constant,),
            may_be_none=constant is None,
            is_integer=type(constant) is int,
            truth=bool(constant),
        )

    @property
    def has_alias(self) -> bool:
        return bool(self.aliases) or any(item.has_alias for item in self.items or ())

    def holds(self, kind: Kind) -> bool:
        return any(alias.kind is kind for alias in self.aliases)

    def mapped(self, change: Callable[[Alias], Alias | None]) -> Fact:
        """The same value with each alias changed or dropped, in its items too."""
        if not self.has_alias:
            return self
        items = self.items and tuple(item.mapped(change) for item in self.items)
        return replace(self, aliases=tuple(filter(None, map(change, self.aliases))), items=items)

    def within(self, other: Fact) -> Fact:
        """The same value, without the inputs that the other does not alias."""
        origins = other.origins()
        return self.mapped(lambda alias: alias if alias.origin in origins else None)

    def origins(self) -> set[int]:
        return {a.origin for a in self.aliases}.union(*(i.origins() for i in self.items or ()))

    def element(self) -> Fact:
        """Any one item of a list, or any one row of a tensor."""
        if self.items and len(self.items) == 1:
            return self.items[0]
        if self.items:
            return Fact(distinct(alias for item in self.items for alias in item.aliases))
        return Fact(tuple(alias.item() for alias in self.aliases), may_be_none=bool(self.aliases))


@dataclass
class State:
    """The variables on one path, and the inputs that are None on it."""

    variables: dict[str, Fact]
    absent: frozenset[int] = frozenset()

    def copy(self) -> State:
        return State(dict(self.variables), self.absent)


UNKNOWN, INTEGER = Fact(), Fact(is_integer=True)


def distinct(aliases: Iterable[Alias]) -> tuple[Alias, ...]:
    """One alias of each input, so that no value grows beyond the number of inputs.

    It is the first, unless a test has told against that one.
    """
    first: dict[int, Alias] = {}
    for alias in aliases:
        known = first.setdefault(alias.origin, alias)
        if (alias.is_copy, alias.is_strided) < (known.is_copy, known.is_strided):
            first[alias.origin] = alias
    return tuple(first.values())


def merged(
    one: Fact, other: Fact, depth: int, absent: tuple[Collection[int], Collection[int]] = ((), ())
) -> Fact:
    """The value after two paths meet. `absent` are the inputs that are None on each path."""
    if one is other or one == other:
        return one
    if one.items and other.items and len(one.items) == len(other.items):
        pairs = zip(one.items, other.items, strict=True)
        return Fact(items=tuple(merged(a, b, depth, absent) for a, b in pairs))
    aliases: list[Alias] = []
    for own, rival, missing in ((one, other, absent[1]), (other, one, absent[0])):
        certain = {*missing, *(alias.origin for alias in rival.aliases)}
        aliases += (a if a.origin in certain else replace(a, depth=depth) for a in own.aliases)
    return Fact(
        distinct(aliases),
        may_be_none=one.may_be_none or other.may_be_none,
        is_integer=one.is_integer and other.is_integer,
    )


def joined(states: Sequence[State], depth: int) -> State:
    """The state after paths meet. The last of them is changed into it."""
    *others, last = states
    for state in reversed(others):
        absent = state.absent, last.absent
        for name, fact in state.variables.items():
            last.variables[name] = merged(fact, last.variables.get(name, fact), depth, absent)
        last.absent &= state.absent
    return last
