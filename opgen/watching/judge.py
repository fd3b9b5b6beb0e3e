"""Apply lint's rules and the project's waivers to what was seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from opgen.checks.apply import running_findings, unwaived
from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding
from opgen.effects import ON_EMULATED_DEVICE, OpResult
from opgen.errors import OpgenError
from opgen.lint.request import Request
from opgen.report.model import OpRow, Report, counted
from opgen.sources.op import Op
from opgen.sources.project import Project
from opgen.sources.waivers import Waivers, read_waivers
from opgen.sources.workspace import default_paths, read_units
from opgen.watching.callers import span_of
from opgen.watching.ledger import Ledger, Occurrence, Tally
from opgen.watching.proof import confirmed


class Reporter:
    """Turns what a watch or `opgen.check` has seen into findings."""

    def __init__(self, project: Project | None) -> None:
        self.project = project
        # A fault in the settings should not wait for the program to end.
        request = Request().with_settings(project)
        self.rules, self.kinds = request.rules, request.kinds
        read_waivers(project)
        self._reproducers: dict[tuple[str, ...], str | None] = {}

    @cached_property
    def _waivers(self) -> Waivers:
        paths = [path for path in default_paths(self.project) if path.exists()]
        units = read_units(paths, self.project) if paths else []
        return read_waivers(self.project, (file for unit in units for file in unit.registry.files))

    def findings(self, op: Op, seen: OpResult) -> tuple[list[Finding], list[Finding]]:
        """All the findings about an op, and those that are not waived."""
        found = list(running_findings([(op, seen)], self.rules))
        return found, self._unwaived(found)

    def _unwaived(self, found: list[Finding]) -> list[Finding]:
        # The waivers in comments take a reading of the project's files.
        return unwaived(found, self._waivers) if found else []

    def report(self, ledger: Ledger, prove: bool = False) -> Report:
        """The report so far. With `prove` it has reproducers, which take seconds to try."""
        called = (tally for tally in ledger.tallies.values() if tally.was_called)
        tallies = sorted(called, key=lambda tally: tally.op.name)
        found: list[Finding] = []
        kept: list[tuple[Finding, Occurrence]] = []
        for tally in tallies:
            for effect, fault in sorted(tally.faults.items(), key=lambda item: item[0]):
                if effect.marginal and replace(effect, marginal=False) in tally.faults:
                    continue
                seen = OpResult(
                    tally.calls,
                    evidence={effect: fault.evidence},
                    tags=tally.op.tags,
                    composite=tally.composite,
                    differentiated=tally.differentiated,
                )
                every = list(running_findings([(tally.op, seen)], self.rules))
                found += every
                left = self._unwaived([each for each in every if not _is_on_purpose(each)])
                kept += ((finding, fault) for finding in left)
        notes = [*ledger.notes, *_notes(tallies, found)]
        if ledger.skipped_tests:
            tests = counted(ledger.skipped_tests, "test")
            notes.append(f"skipped {tests} that the emulated device cannot run")
        if prove:
            untried = [fault.drafts for _, fault in kept if fault.drafts not in self._reproducers]
            try:
                self._reproducers.update(zip(untried, confirmed(untried), strict=True))
            except OpgenError as error:  # The findings were seen, and stand without them.
                notes.append(str(error))
        findings = [self._completed(finding, fault) for finding, fault in kept]
        waived = len(found) - len(kept)
        return Report(findings, _rows(tallies), notes, waived=waived, stopped=ledger.stopped)

    def _completed(self, finding: Finding, fault: Occurrence) -> Finding:
        spans = list(map(span_of, fault.sites))
        elsewhere = f", also from {', '.join(map(str, spans[1:]))}" if spans[1:] else ""
        notes = [f"seen in {counted(fault.calls, 'call')}{elsewhere}"]
        if fault.began_at:
            notes.append(f"the backward pass began at {span_of(fault.began_at)}")
        return replace(
            finding,
            evidence=replace(fault.evidence, reproducer=self._reproducers.get(fault.drafts)),
            span=spans[0] if spans else None,
            tests=tuple(fault.tests),
            notes=tuple(notes),
        )


def _is_on_purpose(finding: Finding) -> bool:
    return is_on_purpose(finding.rule, finding.op_name or "")


def _rows(tallies: Sequence[Tally]) -> list[OpRow]:
    """One row for each op's name.

    Of two ops with one name, one whose check failed is shown first, and then one that was checked.
    """
    rows: dict[str, OpRow] = {}
    for tally in sorted(
        tallies, key=lambda t: (t.op.name, bool(t.failure or t.not_covered), t.checked)
    ):
        calls, failed = tally.calls - tally.blind, bool(tally.failure)
        seen = OpResult(calls, _why_unchecked(tally), is_internal_error=failed)
        if tally.is_emulated and not seen.reason:
            seen = replace(seen, cuda=ON_EMULATED_DEVICE)
        rows[tally.op.name] = OpRow.observed(tally.op.name, seen)
    return list(rows.values())


def _why_unchecked(tally: Tally) -> str | None:
    if tally.failure:
        return f"opgen itself failed on it: {tally.failure}"
    if tally.not_covered:
        return tally.not_covered
    if tally.checked:
        return None
    return tally.why_blind if tally.blind else "it was called only on empty tensors"


def _notes(tallies: Sequence[Tally], findings: Sequence[Finding]) -> Iterator[str]:
    if hidden := sum(tally.hidden_tensors for tally in tallies):
        calls = counted(sum(tally.blind for tally in tallies if tally.hidden_tensors), "call")
        yield f"{counted(hidden, 'tensor')} in {calls} could not be inspected"
    for tally in tallies:
        for task, error in tally.shortfalls.items():
            yield f"opgen itself failed to {task} {tally.op.name}: {error}"
    if names := [finding.op_name or "" for finding in findings if _is_on_purpose(finding)]:
        yield f"waived, since PyTorch hides the alias on purpose: {', '.join(names)}"
