"""Frozen types for an operator schema. `str()` of each prints what the parser reads back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Alias:
    """An annotation such as `(a)`, `(a!)` or `(a -> *)`. The short form `!` has no sets."""

    sets: tuple[str, ...] = ()
    writes: bool = False
    after: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.sets:
            return "!"
        write = "!" if self.writes else ""
        after = f" -> {'|'.join(self.after)}" if self.after else ""
        return f"({'|'.join(self.sets)}{write}{after})"


@dataclass(frozen=True, slots=True)
class Named:
    """A named type: `Tensor`, a class, or a container such as `Dict(str, int)`, or a tuple."""

    name: str
    alias: Alias | None = None
    parameters: tuple[Type, ...] = ()

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.parameters))
        brackets = f"({listed})" if self.parameters or not self.name else ""
        return f"{self.name}{brackets}{self.alias or ''}"


@dataclass(frozen=True, slots=True)
class ListOf:
    """A list type: `T[]`, or `T[2]` with a size."""

    element: Type
    size: int | None = None
    alias: Alias | None = None

    def __str__(self) -> str:
        return f"{self.element}[{'' if self.size is None else self.size}]{self.alias or ''}"


@dataclass(frozen=True, slots=True)
class OptionalOf:
    """An optional type: `T?`."""

    element: Type

    def __str__(self) -> str:
        return f"{self.element}?"


Type = Named | ListOf | OptionalOf


def walk(type_: Type) -> Iterator[Type]:
    """The type and every type inside it."""
    yield type_
    for inner in type_.parameters if isinstance(type_, Named) else (type_.element,):
        yield from walk(inner)


def _aliases(type_: Type) -> tuple[Alias, ...]:
    if isinstance(type_, OptionalOf):
        return _aliases(type_.element)
    own = (type_.alias,) if type_.alias else ()
    if isinstance(type_, ListOf):
        return own + _aliases(type_.element)
    return sum(map(_aliases, type_.parameters), own) if type_.parameters else own


def innermost(type_: Type) -> Named:
    """What is left without `?` and `[]`: `Tensor(a!)` for `Tensor(a!)?[]`."""
    while not isinstance(type_, Named):
        type_ = type_.element
    return type_


def required(type_: Type) -> Type:
    """The type without its outer `?`."""
    while isinstance(type_, OptionalOf):
        type_ = type_.element
    return type_


def annotated(type_: Type, alias: Alias | None) -> Type:
    """The type with `alias` on its innermost element, and no annotation on a list."""
    if isinstance(type_, Named):
        return type_ if type_.alias == alias else Named(type_.name, alias, type_.parameters)
    if isinstance(type_, ListOf):
        return ListOf(annotated(type_.element, alias), type_.size)
    return OptionalOf(annotated(type_.element, alias))


@dataclass(frozen=True, slots=True)
class Symbol:
    """A default spelled as a bare word: `Mean`, `long`, `strided`, `contiguous_format`."""

    name: str


Constant = bool | int | float | complex | str | Symbol | None


@dataclass(frozen=True, slots=True)
class Default:
    """A default as written, and its value. `int[2] stride=1` has the value `(1, 1)`."""

    text: str
    value: Constant | tuple[Constant, ...]


@dataclass(frozen=True, init=False)
class Argument:
    """An argument or a result. A result may have no name.

    `start`, `type_end` and `end` are offsets into the parsed text: of the type, the end of the
    type, and the end of the name or default.
    """

    name: str
    type: Type
    default: Default | None = None
    keyword_only: bool = False
    start: int = field(default=0, compare=False, repr=False)
    type_end: int = field(default=0, compare=False, repr=False)
    end: int = field(default=0, compare=False, repr=False)
    # Every annotation in the type, outermost first, and whether one of them has a `!`.
    aliases: tuple[Alias, ...] = field(init=False, compare=False, repr=False)
    is_written: bool = field(init=False, compare=False, repr=False)

    def __init__(
        self,
        name: str,
        type: Type,
        default: Default | None = None,
        keyword_only: bool = False,
        start: int = 0,
        type_end: int = 0,
        end: int = 0,
    ) -> None:
        # A frozen class's own constructor is slow enough to show, on a file of 10,000 arguments.
        fields, aliases = self.__dict__, _aliases(type)
        fields["name"], fields["type"], fields["default"] = name, type, default
        fields["keyword_only"], fields["aliases"] = keyword_only, aliases
        fields["is_written"] = any(alias.writes for alias in aliases) if aliases else False
        fields["start"], fields["type_end"], fields["end"] = start, type_end, end

    def placed(self, offset: int, keyword_only: bool) -> Argument:
        """The item as it stands further on in a text, perhaps after a `*`."""
        item = object.__new__(Argument)
        fields = item.__dict__
        fields.update(self.__dict__)
        fields["keyword_only"], fields["start"] = keyword_only, self.start + offset
        fields["type_end"], fields["end"] = self.type_end + offset, self.end + offset
        return item

    @property
    def alias_sets(self) -> frozenset[str]:
        return frozenset([name for alias in self.aliases for name in alias.sets + alias.after])

    @property
    def is_tensor(self) -> bool:
        """A tensor, or an optional or a list of them."""
        return innermost(self.type).name == "Tensor"

    @property
    def is_list(self) -> bool:
        return isinstance(required(self.type), ListOf)

    @property
    def is_optional(self) -> bool:
        return isinstance(self.type, OptionalOf)

    @property
    def is_out(self) -> bool:
        """A destination of an out= form: written, and passed by keyword."""
        return self.keyword_only and self.is_written

    def __str__(self) -> str:
        name = f" {self.name}" if self.name else ""
        default = f"={self.default.text}" if self.default else ""
        return f"{self.type}{name}{default}"


@dataclass(frozen=True, slots=True)
class Schema:
    """An op's declaration.

    `namespace::name.overload(arguments) -> returns`. Absent parts are empty strings.
    """

    name: str
    overload: str = ""
    arguments: tuple[Argument, ...] = ()
    returns: tuple[Argument, ...] = ()
    namespace: str = ""
    varargs: bool = False
    varreturns: bool = False

    @property
    def full_name(self) -> str:
        """`name.overload`, without the namespace."""
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def written(self) -> tuple[Argument, ...]:
        return tuple([argument for argument in self.arguments if argument.is_written])

    @property
    def outs(self) -> tuple[Argument, ...]:
        return tuple([a for a in self.arguments if a.keyword_only and a.is_written])

    @property
    def base_name(self) -> str:
        """The name that all forms share: `add` for `add_`, `__or__` for `__ior__`."""
        name = self.name
        if name[-2:] != "__":
            return name.removesuffix("_").removesuffix("_functional")
        is_augmented = name.startswith("__i") and name[3:-2] in AUGMENTED_OPERATORS
        return f"__{name[3:]}" if is_augmented else name

    @property
    def is_inplace(self) -> bool:
        """Whether the op is named as an in-place form, such as `add_` or `__ior__`."""
        if self.name.endswith("__"):
            return self.base_name != self.name
        return self.name.endswith("_")

    def argument(self, name: str) -> Argument:
        for argument in self.arguments:
            if argument.name == name:
                return argument
        raise KeyError(name)

    def __str__(self) -> str:
        parts = [str(a) for a in self.arguments if not a.keyword_only]
        if keywords := [str(a) for a in self.arguments if a.keyword_only]:
            parts += ["*", *keywords]
        if self.varargs:
            parts.append("...")
        namespace = f"{self.namespace}::" if self.namespace else ""
        return f"{namespace}{self.full_name}({', '.join(parts)}) -> {self.printed_returns}"

    @property
    def printed_returns(self) -> str:
        parts = [*map(str, self.returns), *(["..."] if self.varreturns else [])]
        # A lone tuple keeps its brackets, or it would read back as several results.
        if len(parts) == 1 and not parts[0].startswith("("):
            return parts[0]
        return f"({', '.join(parts)})"


# The Python operators that have an augmented assignment.
AUGMENTED_OPERATORS = frozenset(
    {"add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow"}
    | {"and", "or", "xor", "lshift", "rshift"}
)
