"""What a watch has seen. It holds no tensor, so it can be sent, and does not grow with the run."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from opgen.effects import Effect, Evidence
from opgen.inputs.case import Case
from opgen.sources.op import Op
from opgen.watching.selection import Selection

_MOST_SITES, _MOST_TESTS = 5, 1000


class UserSite(NamedTuple):
    """A call in the user's source. Columns count bytes from 0; `end` is None if it runs on."""

    path: str
    line: int
    column: int = 0
    end: int | None = None


@dataclass
class Occurrence:
    """An effect as its first call showed it. `drafts` are reproducers that have yet to be tried.

    `began_at` is the call that started the backward pass in which it was seen.
    """

    evidence: Evidence
    drafts: tuple[str, ...] = ()
    began_at: UserSite | None = None
    calls: int = 0
    sites: dict[UserSite, None] = field(default_factory=dict)
    tests: dict[str, None] = field(default_factory=dict)

    def count(self, calls: int, sites: list[UserSite], tests: list[str]) -> None:
        self.calls += calls
        self.sites |= dict.fromkeys(sites[: _MOST_SITES - len(self.sites)])
        self.tests |= dict.fromkeys(tests[: _MOST_TESTS - len(self.tests)])


@dataclass
class Tally:
    """One op's calls that returned. The `blind` ones had a tensor that could not be inspected.

    `failure` is the first exception that opgen raised while it checked one of them, and
    `shortfalls` has the first for each other task. `differentiated` are the arguments that required
    a gradient in a call that wrote them. `not_covered` is the first thing that the emulated device
    could not run, and `is_emulated` says that some call was made there.
    """

    op: Op
    composite: bool = False
    calls: int = 0
    blind: int = 0
    hidden_tensors: int = 0
    checked: bool = False
    is_emulated: bool = False
    why_blind: str = "its tensors have no memory that opgen can read"
    failure: str | None = None
    not_covered: str | None = None
    shortfalls: dict[str, str] = field(default_factory=dict)
    faults: dict[Effect, Occurrence] = field(default_factory=dict)
    differentiated: frozenset[str] = frozenset()
    recorded: Selection = field(default_factory=Selection)

    @property
    def key(self) -> tuple[str, str]:
        return self.op.name, str(self.op.schema)

    @property
    def device(self) -> str:
        """Where a reproducer has its tensors."""
        return "cuda" if self.is_emulated else "cpu"

    @property
    def was_called(self) -> bool:
        """A call that raises is not counted, though its kernel may have been at fault."""
        return bool(self.calls or self.faults or self.not_covered)

    @property
    def milestones(self) -> Hashable:
        """It changes whenever the report would, in more than a count."""
        found = len(self.faults), len(self.differentiated), len(self.recorded.kept)
        return bool(self.calls), self.checked, self.failure, self.not_covered, found

    def absorb(self, other: Tally) -> None:
        self.calls += other.calls
        self.blind += other.blind
        self.hidden_tensors += other.hidden_tensors
        self.checked |= other.checked
        self.is_emulated |= other.is_emulated
        self.failure = self.failure or other.failure
        self.not_covered = self.not_covered or other.not_covered
        self.shortfalls = other.shortfalls | self.shortfalls
        self.differentiated |= other.differentiated
        self.recorded.absorb(other.recorded)
        for effect, fault in other.faults.items():
            first = Occurrence(fault.evidence, fault.drafts, fault.began_at)
            ours = self.faults.setdefault(effect, first)
            ours.count(fault.calls, list(fault.sites), list(fault.tests))


@dataclass
class Ledger:
    """The tally of each op, by its name and schema, since a test may define an op anew.

    `stopped` says why the program or the tests did not run to their end. `skipped_tests` counts
    those that the emulated device could not run.
    """

    tallies: dict[tuple[str, str], Tally] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    stopped: str | None = None
    skipped_tests: int = 0

    def tally(self, op: Op, composite: bool = False) -> Tally:
        fresh = Tally(op, composite)
        return self.tallies.setdefault(fresh.key, fresh)

    def restart_counts(self) -> None:
        """In a forked process, leave the calls so far for its parent to count."""
        self.notes.clear()
        for tally in self.tallies.values():
            tally.calls = tally.blind = tally.hidden_tensors = 0
            for fault in tally.faults.values():
                fault.calls = 0

    def absorb(self, other: Ledger) -> None:
        self.notes += other.notes
        self.skipped_tests += other.skipped_tests
        for theirs in other.tallies.values():
            ours = self.tally(theirs.op, theirs.composite)
            ours.why_blind = theirs.why_blind
            ours.absorb(theirs)

    def recorded(self) -> dict[str, list[Case]]:
        return {t.op.name: t.recorded.cases for t in self.tallies.values() if t.recorded.kept}
