"""The part of a lint run that `--against` adds."""

from collections.abc import Iterator, Sequence

from opgen.checks.rule import Finding, Scope
from opgen.errors import OpgenError
from opgen.lint.request import Request
from opgen.report.model import counted
from opgen.sources.comparison import Comparison
from opgen.sources.history import Earlier
from opgen.sources.workspace import Unit


def compare(
    earlier: Earlier, units: Sequence[Unit], request: Request
) -> tuple[list[Finding], list[str]]:
    """The breaking changes, and notes on what could not be compared."""
    if not request.paths and not any(unit.inputs for unit in units):
        raise OpgenError("--against compares files, so it needs paths to read")
    comparison = Comparison(earlier, units)
    findings = [
        finding
        for rule in request.rules
        if rule.scope is Scope.HISTORY
        for pair in comparison.pairs
        if request.selects(pair.name)
        for finding in rule.findings(pair)
    ]
    return findings, list(_notes(comparison, request))


def _notes(comparison: Comparison, request: Request) -> Iterator[str]:
    earlier = comparison.earlier
    if not any(unit.ops for unit in earlier.units):
        yield f"{earlier.label} declares no ops in these paths, so nothing was compared"
    if names := list(filter(request.selects, comparison.uncertain)):
        yield f"not compared, since today's declaration may be unreadable: {', '.join(names)}"
    files = [contents for unit in earlier.units for contents in unit.registry.files]
    if unread := sum(len(contents.unread) for contents in files):
        yield f"{counted(unread, 'declaration')} in {earlier.label} not readable, so not compared"
    for contents in files:
        if contents.skipped:
            path = earlier.path_today(contents.file.path)
            yield f"{path} in {earlier.label} was not read: {contents.skipped}"
