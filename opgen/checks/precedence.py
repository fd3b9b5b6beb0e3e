"""Several rules can report one undeclared write. Only the one with the best evidence is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgen.checks.rule import Finding, Severity
from opgen.sources.op import Op, OpKind

SUSPECTED, TRACED, PROVED = "no-effect", "likely-mutation", "undeclared-mutation"
PROVED_IN_BACKWARD = "backward-mutation"


def strongest(findings: Sequence[Finding]) -> list[Finding]:
    """The findings without those that another replaces, which that one then holds."""
    suspected = {found.op: found for found in findings if found.rule == SUSPECTED}
    explained = {found.op for found in findings if found.rule == TRACED}
    findings = [
        _replacing(found, suspected.get(found.op)) if found.rule == TRACED else found
        for found in findings
        if found.rule != SUSPECTED or found.op not in explained
    ]
    traced = {_write(found): found for found in findings if found.rule == TRACED}
    proved = {_write(found) for found in findings if _is_proof(found)}
    return [
        _replacing(found, traced.get(_write(found))) if _is_proof(found) else found
        for found in findings
        if found.rule != TRACED or _write(found) not in proved
    ]


def _is_proof(finding: Finding) -> bool:
    """A run cannot name a saved tensor that is no input, so that warning replaces nothing."""
    is_named = bool(finding.argument) or finding.severity is Severity.ERROR
    return finding.rule in (PROVED, PROVED_IN_BACKWARD) and is_named


def _write(finding: Finding) -> tuple[Op | str | None, str, str | None]:
    """Which write it is about. An op with no schema is read and run as two ops of one name."""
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
