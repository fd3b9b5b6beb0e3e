"""The result of a run, as every format receives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from opgen.checks.rule import Finding, Severity
from opgen.effects import CudaStatus, Gap, OpResult
from opgen.errors import OpgenError
from opgen.sources.op import OpKind
from opgen.sources.text import Span
from opgen.sources.trace import Limit

_LISTED_TESTS = 3


class OpStatus(StrEnum):
    CHECKED = "checked"
    NOT_CHECKED = "not-checked"
    STATIC = "static"


class OpRow(NamedTuple):
    """How far one op was checked. `op` is its qualified name, and most else is as in `OpResult`.

    An op with no schema has `writes`: the arguments that it was seen, or traced, to write.
    """

    op: str
    status: OpStatus = OpStatus.STATIC
    calls: int = 0
    reason: str | None = None
    cuda: CudaStatus | None = None
    example: str | None = None
    sample: str | None = None
    is_own_fault: bool = False
    is_skipped: bool = False
    is_cached: bool = False
    writes: tuple[str, ...] | None = None
    kind: OpKind = OpKind.SCHEMA
    gaps: tuple[Gap, ...] = ()

    @classmethod
    def observed(cls, op: str, seen: OpResult) -> "OpRow":
        status = OpStatus.CHECKED if seen.reason is None else OpStatus.NOT_CHECKED
        fields = seen.reason, seen.cuda, seen.example, seen.sample
        flags = seen.is_internal_error, seen.is_skipped, seen.is_cached
        writes = None if seen.reason else seen.written
        return cls(op, status, seen.calls, *fields, *flags, writes, gaps=seen.gaps)

    @property
    def is_unfinished(self) -> bool:
        """Whether a check that could have been made was not."""
        return self.status is OpStatus.CHECKED and any(gap.fails_strict for gap in self.gaps)

    @property
    def cuda_not_run(self) -> bool:
        return self.cuda is not None and not self.cuda.was_run


class Gaps(NamedTuple):
    """The names of the ops that were not checked, and of those checked but for a CUDA kernel."""

    ops: frozenset[str] = frozenset()
    kernels: frozenset[str] = frozenset()

    @classmethod
    def of(cls, rows: Sequence[OpRow]) -> "Gaps":
        """The gaps among these rows. An op that the user asked to skip is none."""
        ops = frozenset(r.op for r in rows if r.status is OpStatus.NOT_CHECKED and not r.is_skipped)
        ops |= {row.op for row in rows if row.is_unfinished}
        return cls(ops, frozenset(row.op for row in rows if row.cuda_not_run) - ops)

    def exceeds(self, accepted: "Gaps") -> bool:
        """Whether some gap is not accepted. Accepting an op accepts its CUDA kernel too."""
        return bool(self.ops - accepted.ops or self.kernels - accepted.kernels - accepted.ops)


@dataclass(frozen=True)
class Report:
    """The findings of a run, and how far each op and each file was checked.

    `waived`, `baselined` and `fixed` count the findings that are left out. `unread` are the
    declarations whose schema could not be read without running the code. `skipped` gives the reason
    for each file that was not read whole, and `unaccepted` counts those of both that fail
    `--strict`. `unresolved` counts the bare names that have no schema. `excused` is what the
    baseline accepts of the ops that were not checked. `stopped` says why the run ended early, if it
    did. `limits` are the places where tracing stopped, which `unaccepted` counts too, and
    `unreached` the kernels that no op leads to.
    """

    findings: Sequence[Finding] = ()
    ops: Sequence[OpRow] = ()
    notes: Sequence[str] = ()
    unread: Sequence[Span] = ()
    unresolved: int = 0
    waived: int = 0
    baselined: int = 0
    fixed: int = 0
    excused: Gaps = field(default_factory=Gaps)
    skipped: Mapping[Path, str] = field(default_factory=dict)
    unaccepted: int = 0
    stopped: str | None = None
    limits: Sequence[Limit] = ()
    unreached: Sequence[Span] = ()

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for finding in self.findings)

    def with_status(self, status: OpStatus) -> list[OpRow]:
        return [row for row in self.ops if row.status is status]

    @property
    def checks_nothing(self) -> bool:
        """Whether kernels were to run, and none was checked. A baseline may accept that."""
        is_due = self.stopped or Gaps.of(self.ops).exceeds(self.excused)
        return bool(is_due) and not self.with_status(OpStatus.CHECKED)

    def fails(self, *, strict: bool = False) -> bool:
        if not strict:
            return self.count(Severity.ERROR) > 0 or self.checks_nothing
        has_gaps = self.unaccepted or self.stopped or Gaps.of(self.ops).exceeds(self.excused)
        return bool(self.findings or has_gaps or not self.ops)

    @property
    def own_faults(self) -> list[OpRow]:
        return [row for row in self.ops if row.is_own_fault]

    def require_no_own_fault(self) -> None:
        """Raise if opgen itself failed on some op, unless errors were found all the same."""
        names = ", ".join(row.op for row in self.own_faults)
        if names and not self.count(Severity.ERROR):
            raise OpgenError(
                f"a fault in opgen itself kept it from checking {names}. Please report it"
            )


def details(finding: Finding) -> list[str]:
    """The lines that follow a finding's headline: what was seen, and the repair."""
    lines = []
    if evidence := finding.evidence:
        condition = f"only when {evidence.condition}" if evidence.condition else ""
        lines.append(": ".join(filter(None, (condition, evidence.detail))))
    if finding.precondition:
        lines.append(f"a missing input check: it takes a call in which {finding.precondition}")
    lines += (f"{step.span}: {step.message}" for step in finding.trace)
    lines += finding.notes
    lines += (f"in {test}" for test in finding.tests[:_LISTED_TESTS])
    if more := len(finding.tests[_LISTED_TESTS:]):
        lines.append(f"and in {counted(more, 'more test')}")
    if repair := finding.advice or finding.fix:
        lines.append(f"fix: {repair}")
    return list(filter(None, lines))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], listed: int = 5) -> str:
    more = f" and {len(items) - listed:,} more" if len(items) > listed else ""
    return ", ".join(items[:listed]) + more
