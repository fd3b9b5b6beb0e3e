"""The variables on one path. A branch costs as much as it changes, however many there are."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.sources.python.tracing.facts import Fact, Side, merged
from opgen.sources.python.tracing.guards import UNKNOWN_GUARD, Guard


class Mark(NamedTuple):
    """A moment to which a state can go back."""

    changes: int
    absent: frozenset[int]


@dataclass
class FlowState:
    """The variables, and the inputs that are None. `_log` has what each change replaced."""

    _variables: dict[str, Fact]
    absent: frozenset[int] = frozenset()
    _log: list[tuple[str, Fact | None]] = field(default_factory=list)

    def get(self, name: str) -> Fact | None:
        return self._variables.get(name)

    def set(self, name: str, fact: Fact | None) -> None:
        """Bind the variable, or with None unbind it."""
        old = self._variables.pop(name, None)
        if old is not fact:
            self._log.append((name, old))
        if fact:
            self._variables[name] = fact

    def update(self, facts: Mapping[str, Fact | None]) -> None:
        for name, fact in facts.items():
            self.set(name, fact)

    def mark(self) -> Mark:
        return Mark(len(self._log), self.absent)

    def changed_since(self, mark: Mark) -> dict[str, Fact | None]:
        """The variables that have changed, each with the value that it had at the mark."""
        return dict(reversed(self._log[mark.changes :]))

    def restore(self, mark: Mark) -> None:
        self.update(self.changed_since(mark))
        self.absent = mark.absent


class Meeting:
    """A place where paths meet: the end of a branch or of a loop."""

    def __init__(self, state: FlowState, depth: int) -> None:
        self.state, self.depth = state, depth
        self._last: Mark | None = None
        self._side = Side()
        self._merged: dict[str, Fact | None] = {}

    def arrive(self, guards: Collection[Guard] = (UNKNOWN_GUARD,)) -> None:
        """Add the path that the state is on now."""
        state, side = self.state, Side(guards, self.state.absent)
        if self._last:
            for name, old in state.changed_since(self._last).items():
                one, other = self._merged.get(name, old), state.get(name)
                if one and other:
                    self._merged[name] = merged(one, other, self.depth, (self._side, side))
                else:
                    self._merged[name] = one or other
            side = Side(absent=state.absent.intersection(self._side.absent))
        self._last, self._side = state.mark(), side

    def leave(self) -> bool:
        """Go on with what all the paths have in common, and say whether any has arrived."""
        if self._last:
            self.state.restore(self._last)
            self.state.update(self._merged)
            self.state.absent = frozenset(self._side.absent)
        return self._last is not None
