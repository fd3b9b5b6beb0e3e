"""Ops as the methods and operators of a type, and the tables of what a type can override."""

import inspect
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from opgen.runtime.operator import Dispatcher, Overloads, is_selectable
from opgen.runtime.overrides import DeclinedError
from opgen.runtime.signature import CallError

Function = Callable[..., Any]
Binary = Callable[[Any, Any], Any]


def method(op: Any) -> Function:
    """`x.name(...)` for `ops.name(x, ...)`."""
    return _like(op, lambda self, /, *args, **kwargs: op(self, *args, **kwargs))


def binary(op: Any) -> Binary:
    """`x | y`. If the op cannot take the operands, Python goes on to ask `y`."""
    return lambda self, other: _attempt(op, self, other)


def reflected(op: Any, *, commutes: bool = False) -> Binary:
    """`y | x`. The operands change places if they may, and the op only takes them that way."""

    def operator(self: Any, other: Any) -> Any:
        result = _attempt(op, other, self)
        return _attempt(op, self, other) if commutes and result is NotImplemented else result

    return operator


def augmented(op: Any) -> Binary:
    """`x |= y`, after which `x` names the same object, whatever its override returned."""
    return lambda self, other: (
        NotImplemented if _attempt(op, self, other) is NotImplemented else self
    )


def overridable_functions(ops: ModuleType) -> list[Function]:
    return [function for function, takes_tensors in _functions(ops) if takes_tensors]


def ignored_functions(ops: ModuleType) -> set[Function]:
    return {function for function, takes_tensors in _functions(ops) if not takes_tensors}


def dummy(op: Any) -> Function:
    """A function that takes what `op` takes, and returns -1."""

    def override(*args: Any, **kwargs: Any) -> int:
        inspect.signature(op).bind(*args, **kwargs)
        return -1

    return _like(op, override)


def _functions(ops: ModuleType) -> Iterator[tuple[Dispatcher, bool]]:
    for overloads in dict.fromkeys(v for v in vars(ops).values() if isinstance(v, Overloads)):
        yield overloads, any(op.signature.tensors for op in overloads if is_selectable(op.overload))
        yield from ((op, bool(op.signature.tensors)) for op in overloads)


def _attempt(op: Any, left: Any, right: Any) -> Any:
    try:
        return op(left, right)
    except (CallError, DeclinedError):
        return NotImplemented


def _like(op: Any, function: Function) -> Function:
    function.__name__ = function.__qualname__ = op.__name__
    function.__doc__ = op.__doc__
    vars(function)["__signature__"] = inspect.signature(op)
    return function
