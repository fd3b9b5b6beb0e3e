"""What is known of a value in a kernel: which arguments it aliases, and its constant."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from opgen.sources.python.classes import ClassDefinition
from opgen.sources.python.modules import Defined
from opgen.sources.python.tracing.guards import UNKNOWN_GUARD, Guard
from opgen.sources.trace import TraceStep

_MAX_STEPS = 24
_MAX_GUARDS = 8
_MAX_REFERENCES = 8
_MAX_NESTING = 2


class Holder(Enum):
    """What holds the memory."""

    TENSOR = auto()
    LIST = auto()
    POINTER = auto()


@dataclass(frozen=True)
class InputAlias:
    """A value that shares memory with the function's input number `origin`.

    `depth` is set if that holds on some paths only: it counts the conditions round the place where
    those paths met, and `guards` are what holds on those paths. An item of a NumPy array
    `may_be_scalar`, and a scalar is a copy. An input that `is_untyped` may be no tensor at all.

    What `contiguous` gives `may_be_copy`. A test can show that it `is_copy`, or that a tensor
    `is_strided`. That holds on one path only, so the alias stays for when the paths meet again.
    """

    origin: int
    holder: Holder = Holder.TENSOR
    is_view: bool = False
    is_dense: bool = True
    may_be_copy: bool = False
    is_copy: bool = False
    is_strided: bool = False
    is_numpy: bool = False
    may_be_scalar: bool = False
    is_untyped: bool = False
    depth: int | None = None
    guards: frozenset[Guard] = frozenset()
    steps: tuple[TraceStep, ...] = field(default=(), compare=False)
    variable: str = field(default="", compare=False)  # The first one that held it alone.

    def then(self, *steps: TraceStep) -> InputAlias:
        return replace(self, steps=(*self.steps, *steps)[-_MAX_STEPS:])

    def item(self) -> InputAlias:
        """What an integer index or a loop takes from it."""
        if self.holder is Holder.LIST:
            return replace(self, holder=Holder.TENSOR)
        return replace(self, is_view=True, is_strided=False, may_be_scalar=self.is_numpy)

    def only_if(self, guards: Iterable[Guard], depth: int) -> InputAlias:
        every = self.guards.union(guards)
        if len(every) > _MAX_GUARDS:
            every = frozenset({UNKNOWN_GUARD})
        return replace(self, depth=depth, guards=every)


@dataclass(frozen=True)
class Fact:
    """What is known of one value.

    `constant` holds the value, if it is known. `items` are those of a tuple that is spelt out, and
    `fields` those of a dictionary or a record. A value is taken not to be None unless `may_be_none`
    says so, which hides a write at worst. `references` are the functions, classes and global names
    that it may be. The `ctx` of a forward pass `is_context`.
    """

    aliases: tuple[InputAlias, ...] = ()
    constant: tuple[object] | None = None
    items: tuple[Fact, ...] | None = None
    fields: tuple[tuple[str, Fact], ...] | None = None
    may_be_none: bool = False
    is_integer: bool = False
    truth: bool | None = None
    references: tuple[Defined, ...] = ()
    instance_of: ClassDefinition | None = None
    is_context: bool = False

    @classmethod
    def of(cls, constant: object) -> Fact:
        return cls(
            constant=(constant,),
            may_be_none=constant is None,
            is_integer=type(constant) is int,
            truth=bool(constant),
        )

    @classmethod
    def of_items(cls, items: Iterable[Fact]) -> Fact:
        return cls(items=tuple(map(_shallow, items)))

    @classmethod
    def of_fields(cls, fields: Mapping[str, Fact]) -> Fact:
        return cls(fields=tuple((name, _shallow(fact)) for name, fact in fields.items()))

    @property
    def parts(self) -> tuple[Fact, ...]:
        return self.items or tuple(fact for _, fact in self.fields or ())

    @property
    def has_alias(self) -> bool:
        if self.items or self.fields:
            return any(part.has_alias for part in self.parts)
        return bool(self.aliases)

    @property
    def matters(self) -> bool:
        """Whether a call that is given the value has to be followed."""
        return self.has_alias or self.is_context or any(part.is_context for part in self.parts)

    @property
    def tensors(self) -> tuple[InputAlias, ...]:
        """The aliases of a tensor, or of all the tensors in a list."""
        return self.element().aliases if self.items else self.aliases

    def holds(self, holder: Holder) -> bool:
        return any(alias.holder is holder for alias in self.aliases)

    def field_named(self, name: object) -> Fact:
        return next((fact for key, fact in self.fields or () if key == name), UNKNOWN)

    def with_field(self, name: str, fact: Fact) -> Fact:
        return replace(self, fields=Fact.of_fields(dict(self.fields or ()) | {name: fact}).fields)

    def mapped(self, change: Callable[[InputAlias], InputAlias | None]) -> Fact:
        """The same value with each alias changed or dropped, in its parts too."""
        if not self.has_alias:
            return self
        return replace(
            self,
            aliases=tuple(filter(None, map(change, self.aliases))),
            items=self.items and tuple(item.mapped(change) for item in self.items),
            fields=self.fields and tuple((key, f.mapped(change)) for key, f in self.fields),
        )

    def named(self, variable: str) -> Fact:
        if not self.holds(Holder.TENSOR):
            return self
        return self.mapped(lambda alias: replace(alias, variable=alias.variable or variable))

    def within(self, other: Fact) -> Fact:
        """The same value, without the inputs that the other does not alias."""
        origins = other.origins()
        return self.mapped(lambda alias: alias if alias.origin in origins else None)

    def origins(self) -> set[int]:
        return {a.origin for a in self.aliases}.union(*(part.origins() for part in self.parts))

    def element(self) -> Fact:
        """Any one item of a list, or any one row of a tensor."""
        if self.items and len(self.items) == 1:
            return self.items[0]
        if self.items:
            return Fact(distinct(alias for item in self.items for alias in item.aliases))
        return Fact(tuple(alias.item() for alias in self.aliases), may_be_none=bool(self.aliases))


UNKNOWN, INTEGER = Fact(), Fact(is_integer=True)


class Side(NamedTuple):
    """One of the paths that meet: the guards that hold on it, and the inputs that are None."""

    guards: Collection[Guard] = (UNKNOWN_GUARD,)
    absent: Collection[int] = ()


ANY_SIDES = Side(), Side()


def distinct(aliases: Iterable[InputAlias]) -> tuple[InputAlias, ...]:
    """One alias of each input, so that no value grows beyond the number of inputs.

    It is the first, unless a test has told against that one, or another holds on more paths.
    """
    first: dict[int, InputAlias] = {}
    for alias in aliases:
        known = first.setdefault(alias.origin, alias)
        if alias is not known and _doubts(alias) < _doubts(known):
            first[alias.origin] = alias
    return tuple(first.values())


def merged(one: Fact, other: Fact, depth: int, sides: tuple[Side, Side] = ANY_SIDES) -> Fact:
    """The value after two paths meet."""
    if one is other or one == other:
        return one
    if one.items and other.items and len(one.items) == len(other.items):
        pairs = zip(one.items, other.items, strict=True)
        return Fact(items=tuple(merged(a, b, depth, sides) for a, b in pairs))
    if one.fields is not None and other.fields is not None:
        left, right = dict(one.fields), dict(other.fields)
        either = {
            name: merged(left.get(name, UNKNOWN), right.get(name, UNKNOWN), depth, sides)
            for name in left | right
        }
        return Fact.of_fields(either)
    aliases: list[InputAlias] = []
    for own, rival, side, opposite in zip(
        (one, other), (other, one), sides, sides[::-1], strict=True
    ):
        certain = {*opposite.absent, *(alias.origin for alias in rival.aliases)}
        aliases += (
            alias if alias.origin in certain else alias.only_if(side.guards, depth)
            for alias in own.aliases
        )
    return Fact(
        distinct(aliases),
        may_be_none=one.may_be_none or other.may_be_none,
        is_integer=one.is_integer and other.is_integer,
        references=tuple(dict.fromkeys(one.references + other.references))[:_MAX_REFERENCES],
    )


def _doubts(alias: InputAlias) -> tuple[bool, bool, int, bool]:
    return alias.is_copy, alias.is_strided, len(alias.guards), alias.is_untyped


def _nesting(fact: Fact) -> int:
    return 1 + max(map(_nesting, fact.parts)) if fact.items or fact.fields else 0


def _shallow(fact: Fact) -> Fact:
    """Forget a value that nests too deeply, so that `x = (x, x)` cannot double at each line."""
    return UNKNOWN if _nesting(fact) >= _MAX_NESTING else fact
