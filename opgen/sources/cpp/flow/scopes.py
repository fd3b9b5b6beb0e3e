"""The variables that hold the traced argument, as blocks open and close and paths meet."""

from collections.abc import Sequence
from typing import NamedTuple

from opgen.sources.cpp.flow.values import FlowValue, join

Variables = dict[str, FlowValue]

MAX_VARIABLES = 256  # That hold the argument at one time. Each branch copies them.


class Outer(NamedTuple):
    """What it takes to go back to the block round the present one."""

    shadowed: dict[str, FlowValue | None]
    returns: int


class Scopes:
    """`variables` hold the argument now. `returns` has them as they were on paths that returned.

    `is_crowded` says that there was no room for one more.
    """

    def __init__(self) -> None:
        self.variables: Variables = {}
        self.returns: list[Variables] = []
        self.is_crowded = False
        self._shadowed: dict[str, FlowValue | None] = {}

    def set(self, name: str, value: FlowValue | None) -> None:
        _set(self.variables, name, value)
        if value and name not in self.variables:
            self.is_crowded = True

    def declare(self, name: str, value: FlowValue | None) -> None:
        if name in self._shadowed:  # Each branch of an `#if` has declared it.
            value = join([self.variables.get(name), value])
        else:
            self._shadowed[name] = self.variables.get(name)
        self.set(name, value)

    def enter(self) -> Outer:
        """Open a block, and return the outer one for `leave`."""
        outer, self._shadowed = Outer(self._shadowed, len(self.returns)), {}
        return outer

    def leave(self, outer: Outer) -> None:
        if self._shadowed:
            for variables in (self.variables, *self.returns[outer.returns :]):
                for name, value in self._shadowed.items():
                    _set(variables, name, value)
        self._shadowed = outer.shadowed

    def gather_returns(self, start: int = 0) -> None:
        """At the end of a function or a lambda, meet the paths that have returned from it."""
        self.variables = merged([self.variables, *self.returns[start:]])
        del self.returns[start:]


def merged(paths: Sequence[Variables]) -> Variables:
    """What the variables may hold where paths meet. The first is changed to that."""
    result = paths[0]
    for path in paths[1:]:
        for name, value in path.items():
            if result.setdefault(name, value) is not value:
                result[name] = join([result[name], value]) or value
    return result


def _set(variables: Variables, name: str, value: FlowValue | None) -> None:
    variables.pop(name, None)
    if value and len(variables) < MAX_VARIABLES:
        variables[name] = value
