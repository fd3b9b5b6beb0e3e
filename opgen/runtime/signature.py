"""Matching a call's arguments to one schema."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opgen.runtime.arrays import Backend, is_cupy, leaves
from opgen.runtime.overrides import overriders
from opgen.runtime.parameters import (
    MISMATCH,
    REQUIRED,
    Parameter,
    generator_library,
    python_names,
)

Values = dict[str, Any]
# The `progress` of a call that fails before any type is compared. After that it is a position.
_TOO_MANY, _UNKNOWN_KEYWORD, _WRONG_COUNT = -3, -2, -1


class CallError(TypeError):
    """The arguments of a call fit no overload of the op."""


@dataclass(frozen=True)
class Misfit:
    """Why a call does not fit. The more arguments fit before it, the likelier it is the cause."""

    reason: str
    progress: int = _WRONG_COUNT


class Signature:
    """The parameters of one op, which matches and converts the arguments of a call."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.positional = tuple(p.name for p in parameters if not p.keyword_only)
        self.keywords = tuple(p.name for p in parameters if p.keyword_only)
        self.tensors = tuple(p.name for p in parameters if p.is_tensor)
        self.written = tuple(p.name for p in parameters if p.is_tensor and p.written)
        self.generators = tuple(p.name for p in parameters if p.type.rstrip("?") == "Generator")
        self.python_names = python_names(p.name for p in parameters)
        self._spellings = {name: name for name in self.python_names}
        self._spellings.update({python: name for name, python in self.python_names.items()})

    def assign(self, args: Sequence[Any], kwargs: Values) -> Values | Misfit:
        """The given arguments by name, whatever their types."""
        if len(args) > len(self.positional):
            reason = f"takes at most {len(self.positional)} positional argument(s), got {len(args)}"
            return Misfit(reason, _TOO_MANY)
        given = dict(zip(self.positional, args, strict=False))
        for key, value in kwargs.items():
            name = self._spellings.get(key)
            if name is None and key == "out" and value is None:
                continue
            if name is None:
                return Misfit(f"has no argument `{key}`", _UNKNOWN_KEYWORD)
            if name in given:
                return Misfit(f"got `{name}` twice")
            given[name] = value
        for parameter in self.parameters:
            if parameter.default is REQUIRED and parameter.name not in given:
                return Misfit(f"needs the argument `{parameter.name}`")
        return given

    def convert(self, given: Values, *, loose: bool, overridable: bool = False) -> Values | Misfit:
        """Every argument as the kernel gets it. `overridable` lets overriding types pass."""
        values = {}
        for position, parameter in enumerate(self.parameters):
            name = parameter.name
            if name not in given:
                values[name] = parameter.fresh_default()
                continue
            value = values[name] = parameter.convert(given[name], loose)
            if value is not MISMATCH:
                continue
            if not (overridable and parameter.is_tensor and overriders([given[name]])):
                got = _describe(given[name])
                return Misfit(f"`{name}` must be {parameter.type}, got {got}", position)
        return values

    def split(self, values: Values) -> tuple[tuple[Any, ...], Values]:
        """The positional arguments in order, and the keyword-only ones by name."""
        args = tuple(map(values.__getitem__, self.positional))
        return args, {name: values[name] for name in self.keywords}

    def join(self, args: Sequence[Any], kwargs: Values) -> Values:
        """The reverse of `split`."""
        values = dict(zip(self.positional, args, strict=True))
        values.update({self._spellings[key]: value for key, value in kwargs.items()})
        return values

    def backend(self, op: str, values: Values) -> Backend:
        """The library of the arrays and generators, or else the one that `device` names."""
        owners: dict[bool, str] = {}
        device = None
        for parameter in self.parameters:
            if parameter.is_tensor:
                for array in leaves(values[parameter.name]):
                    owners.setdefault(is_cupy(array), parameter.name)
            elif parameter.element == "Generator":
                for generator in leaves(values[parameter.name]):
                    owners.setdefault(generator_library(generator) == "cupy", parameter.name)
            elif parameter.type in ("Device", "Device?") and values[parameter.name]:
                device = parameter.name
        if device and not any(leaves(values[name]) for name in self.tensors):
            owners.setdefault(values[device] != "cpu", device)
        if len(owners) > 1:
            raise TypeError(
                f"{op}: cannot mix devices: `{owners[False]}` is for NumPy (cpu), "
                f"and `{owners[True]}` is for CuPy (cuda)"
            )
        return "cuda" if True in owners else "cpu"

    def as_python(self) -> inspect.Signature:
        kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return inspect.Signature(
            [
                inspect.Parameter(self.python_names[p.name], kinds[p.keyword_only], default=default)
                for p, default in zip(self.parameters, self.python_defaults(), strict=True)
            ]
        )

    def python_defaults(self) -> list[Any]:
        """The defaults that Python can state: none before a positional argument that has none."""
        required = [p.default is REQUIRED and not p.keyword_only for p in self.parameters]
        return [REQUIRED if any(required[i:]) else p.default for i, p in enumerate(self.parameters)]


def _describe(value: object) -> str:
    if isinstance(value, list | tuple) and value:
        kinds = dict.fromkeys(type(item).__name__ for item in value)
        return f"a {type(value).__name__} of {' and '.join(kinds)}"
    return repr(value) if value is None or isinstance(value, str) else type(value).__name__
