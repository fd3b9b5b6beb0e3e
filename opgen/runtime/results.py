"""Tuples of results that carry the names from their schema."""

from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from opgen.runtime.parameters import python_names


def with_names(kernel: Callable[..., Any], names: Sequence[str]) -> Callable[..., Any]:
    """The kernel, made to return a named tuple. It stays as it is unless several have names."""
    if len(names) < 2 or not any(names):
        return kernel
    make = _tuple_type(tuple(names))._make
    return lambda *args, **kwargs: make(kernel(*args, **kwargs))


@cache
def _tuple_type(names: tuple[str, ...]) -> Any:
    spelled = python_names(names)
    fields = namedtuple("fields", [spelled[name] for name in names], rename=True)  # type: ignore[misc]

    class Results(fields):
        __slots__ = ()

        def __reduce__(self) -> tuple[Any, ...]:
            """The type is made at run time, so pickle cannot find it by name."""
            return _restore, (names, tuple(self))

    return Results


def _restore(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return _tuple_type(names)._make(values)
