"""The result of a run, as every format receives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from opgen.checks.rule import Finding, Severity
from opgen.probe.effects import Observations
from opgen.sources.text import Span

_LISTED_TESTS = 3


class Status(StrEnum):
    CHECKED = "checked"
    NOT_CHECKED = "not-checked"
    STATIC = "static"


@dataclass(frozen=True)
class OpRow:
    """How far one op was checked. `op` is its qualified name."""

    op: str
    status: Status = Status.STATIC
    calls: int = 0
    reason: str | None = None
    cuda: str | None = None

    @classmethod
    def observed(cls, op: str, seen: Observations) -> "OpRow":
        status = Status.CHECKED if seen.reason is None else Status.NOT_CHECKED
        return cls(op, status, seen.calls, seen.reason, seen.cuda)


@dataclass(frozen=True)
class Report:
    """The counts are of the findings that are left out.

    `unread` are the declarations whose schema could not be read without running the code.
    `excused` are the unchecked ops that the baseline accepts.
    """

    findings: Sequence[Finding] = ()
    ops: Sequence[OpRow] = ()
    notes: Sequence[str] = ()
    unread: Sequence[Span] = ()
    waived: int = 0
    baselined: int = 0
    fixed: int = 0
    excused: frozenset[str] = frozenset()

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)

    def with_status(self, status: Status) -> list[OpRow]:
        return [row for row in self.ops if row.status is status]

    def fails(self, *, strict: bool = False) -> bool:
        if not strict:
            return self.count(Severity.ERROR) > 0
        unchecked = {row.op for row in self.with_status(Status.NOT_CHECKED)}
        return bool(self.findings or unchecked - self.excused)


def details(finding: Finding) -> list[str]:
    """The lines that follow a finding's headline: what was seen, and the repair."""
    lines = []
    if witness := finding.witness:
        condition = f"only when {witness.condition}" if witness.condition else ""
        lines.append(": ".join(filter(None, (condition, witness.detail))))
    lines += finding.notes
    lines += (f"in {test}" for test in finding.tests[:_LISTED_TESTS])
    if more := len(finding.tests[_LISTED_TESTS:]):
        lines.append(f"and in {counted(more, 'more test')}")
    if repair := finding.advice or finding.fix:
        lines.append(f"fix: {repair}")
    return list(filter(None, lines))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
