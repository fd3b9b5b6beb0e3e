"""Three rules can report one undeclared write. Only the one with the best evidence is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgen.checks.rule import Finding

SUSPECTED, TRACED, PROVED = "no-effect", "likely-mutation", "undeclared-mutation"


def strongest(findings: Sequence[Finding]) -> list[Finding]:
    """The findings without those that another replaces, which that one then holds."""
    suspected = {found.op: found for found in findings if found.rule == SUSPECTED}
    traced = {
        (found.op, found.argument): _replacing(found, suspected.get(found.op))
        for found in findings
        if found.rule == TRACED
    }
    explained = {op for op, _ in traced}
    proved = {(found.op, found.argument) for found in findings if found.rule == PROVED}
    kept = []
    for found in findings:
        key = found.op, found.argument
        if found.rule == PROVED:
            kept.append(_replacing(found, traced.get(key)))
        elif found.rule == TRACED:
            if key not in proved:
                kept.append(_replacing(found, suspected.get(found.op)))
        elif found.rule != SUSPECTED or found.op not in explained:
            kept.append(found)
    return kept


def accepted_as(finding: Finding) -> list[tuple[str, str | None]]:
    """Each rule and argument whose waiver or baseline entry covers the finding, its own first."""
    names = [(finding.rule, finding.argument)]
    if finding.rule == TRACED:
        names += [(PROVED, finding.argument), *replaced_by(finding)]
    return names


def replaced_by(finding: Finding) -> Iterator[tuple[str, str | None]]:
    """The rule and argument of each finding that is left out in favour of this one."""
    while finding.replaces:
        finding = finding.replaces
        yield finding.rule, finding.argument


def _replacing(finding: Finding, weaker: Finding | None) -> Finding:
    return replace(finding, replaces=weaker)
