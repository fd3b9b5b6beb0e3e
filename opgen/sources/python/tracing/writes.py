"""The writes that one function makes, each with the tests on which it depends."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from opgen.sources.python.tracing.facts import InputAlias
from opgen.sources.python.tracing.guards import Guard
from opgen.sources.python.tracing.usage import FunctionFacts
from opgen.sources.trace import TraceStep

Tests = frozenset[ast.expr | None]


class Write(NamedTuple):
    """The path to a write, and the tests that decide whether it happens. None is an unknown one."""

    steps: tuple[TraceStep, ...]
    tests: Tests = frozenset()
    variable: str = ""


class WriteLog:
    """Collects, for each input, the write that depends on the fewest tests.

    `branches` has the guards of each branch that is open.
    """

    def __init__(self, usage: FunctionFacts) -> None:
        self.usage = usage
        self.found: dict[int, Write] = {}
        self.branches: list[Sequence[Guard]] = []
        self._outside: list[tuple[dict[int, Write], int]] = []
        # The guards that hold, in order: of open branches, and of those whose other side has ended.
        self._holding: dict[Guard, None] = {}

    def add(self, alias: InputAlias, write: Write) -> None:
        if alias.is_copy or (alias.depth is not None and self._may_exclude(alias, write)):
            return
        tests = write.tests.union(guard.test for guard in alias.guards)
        steps = alias.then(*write.steps).steps
        self._keep(alias.origin, Write(steps, tests, alias.variable or write.variable))

    def assume(self, guards: Sequence[Guard]) -> None:
        self._holding.update(dict.fromkeys(guard for guard in guards if guard.test))

    def every(self) -> dict[int, Write]:
        """All the writes. If tracing was cut short, some branches are still open."""
        while self._outside:
            self.join([self.close(), {}], None)
        return self.found

    def open(self, guards: Sequence[Guard]) -> None:
        """Enter one side of a branch."""
        self._outside.append((self.found, len(self._holding)))
        self.found = {}
        self.branches.append(guards)
        self.assume(guards)

    def close(self) -> dict[int, Write]:
        """Leave the side, and give its writes."""
        inside, (self.found, count) = self.found, self._outside.pop()
        self.branches.pop()
        while len(self._holding) > count:
            self._holding.popitem()
        return inside

    def join(self, sides: Sequence[dict[int, Write]], test: ast.expr | None) -> None:
        """Add the writes of a branch. One that every side makes does not depend on its test."""
        for side in sides:
            for origin, write in side.items():
                if all(origin in other for other in sides):
                    tests = write.tests.union(*(other[origin].tests for other in sides))
                else:
                    tests = write.tests | {test}
                self._keep(origin, write._replace(tests=tests))

    def _keep(self, origin: int, write: Write) -> None:
        known = self.found.get(origin)
        if not known or _doubts(write) < _doubts(known):
            self.found[origin] = write

    def _may_exclude(self, alias: InputAlias, write: Write) -> bool:
        """Whether the condition on an alias may exclude the condition on its write.

        Launchers often pass any tensor at hand for a pointer that a flag then leaves unused.
        """
        if any(guard.opposite in self._holding for guard in alias.guards):
            return True
        opened = (guard for guards in self.branches[alias.depth :] for guard in guards)
        tests = write.tests.union(g.test for g in opened if not (g.test and g in alias.guards))
        return any(self.usage.are_related(test, g.test) for test in tests for g in alias.guards)


def _doubts(write: Write) -> tuple[bool, int]:
    return None in write.tests, len(write.tests)
