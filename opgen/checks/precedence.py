"""One fault can be found in several ways. Only the finding with the best evidence is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgen.checks.rule import Finding, Severity
from opgen.sources.op import Op, OpKind

SUSPECTED, TRACED, PROVED = "no-effect", "likely-mutation", "undeclared-mutation"
PROVED_IN_BACKWARD = "backward-mutation"
_READ_AND_RUN = ("default-stream", "missing-device-guard")


def strongest(findings: Sequence[Finding]) -> list[Finding]:
    """The findings without those that another replaces, which that one then holds."""
    findings = _with_launches_merged(findings)
    suspected = {found.op: found for found in findings if found.rule == SUSPECTED}
    explained = {found.op for found in findings if found.rule == TRACED}
    findings = [
        _replacing(found, suspected.get(found.op)) if found.rule == TRACED else found
        for found in findings
        if found.rule != SUSPECTED or found.op not in explained
    ]
    traced = {_fault(found): found for found in findings if found.rule == TRACED}
    proved = {_fault(found) for found in findings if _is_proof(found)}
    return [
        _replacing(found, traced.get(_fault(found))) if _is_proof(found) else found
        for found in findings
        if found.rule != TRACED or _fault(found) not in proved
    ]


def _with_launches_merged(findings: Sequence[Finding]) -> list[Finding]:
    """A run's finding takes the place of the read one, which is where a waiver would stand."""
    launches = [found for found in findings if found.rule in _READ_AND_RUN]
    read = {_fault(found): found for found in launches if not found.evidence}
    proved = {_fault(found) for found in launches if found.evidence}
    kept = []
    for found in findings:
        place = read.get(_fault(found))
        if not place or _fault(found) not in proved:
            kept.append(found)
        elif found.evidence:
            kept.append(replace(found, span=place.span, trace=place.trace, notes=place.notes))
    return kept


def _is_proof(finding: Finding) -> bool:
    """A run cannot name a saved tensor that is no input, so that warning replaces nothing."""
    is_named = bool(finding.argument) or finding.severity is Severity.ERROR
    return finding.rule in (PROVED, PROVED_IN_BACKWARD) and is_named


def _fault(finding: Finding) -> tuple[Op | str | None, str, str | None]:
    """Which fault it is about. An op with no schema is read and run as two ops of one name."""
    op = finding.op if finding.op and finding.op.kind is OpKind.SCHEMA else finding.op_name
    return op, *(finding.stands_for or (finding.rule, finding.argument))


def accepted_as(finding: Finding) -> list[tuple[str, str | None]]:
    """Each rule and argument whose waiver or baseline entry covers the finding, its own first."""
    names = [(finding.rule, finding.argument)]
    if finding.stands_for:
        names += [finding.stands_for, *replaced_by(finding)]
    return names


def replaced_by(finding: Finding) -> Iterator[tuple[str, str | None]]:
    """The rule and argument of each finding that is left out in favour of this one."""
    while finding.replaces:
        finding = finding.replaces
        yield finding.rule, finding.argument


def _replacing(finding: Finding, weaker: Finding | None) -> Finding:
    return replace(finding, replaces=weaker)
