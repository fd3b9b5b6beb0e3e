"""`__opgen_function__`, by which a type takes over a call. The rules are those of NEP 18."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol, TypeAlias

from opgen.runtime.arrays import Array


class Overrider(Protocol):
    def __opgen_function__(self, op: Any, types: Any, args: Any, kwargs: Any, /) -> Any: ...


ArrayLike: TypeAlias = Array | Overrider


class DeclinedError(TypeError):
    """Every type that could have taken over a call returned NotImplemented."""


def overriders(values: Iterable[Any]) -> list[Any]:
    """The first value of each type with the method: subclasses first, then left to right."""
    found: list[Any] = []
    for value in _with_the_method(values):
        kind = type(value)
        if all(type(earlier) is not kind for earlier in found):
            bases = (i for i, earlier in enumerate(found) if issubclass(kind, type(earlier)))
            found.insert(next(bases, len(found)), value)
    return found


def _with_the_method(values: Iterable[Any]) -> Iterator[Any]:
    """A list or tuple is searched, unless it has the method itself, as a named tuple may."""
    for value in values:
        if getattr(type(value), "__opgen_function__", None) is not None:
            yield value
        elif isinstance(value, list | tuple):
            yield from _with_the_method(value)


def hand_over(
    op: Any, name: str, takers: list[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    types = tuple(map(type, takers))
    for taker in takers:
        result = taker.__opgen_function__(op, types, args, dict(kwargs))
        if result is not NotImplemented:
            return result
    names = ", ".join(kind.__qualname__ for kind in types)
    raise DeclinedError(f"{name}: `__opgen_function__` returned NotImplemented for {names}")
