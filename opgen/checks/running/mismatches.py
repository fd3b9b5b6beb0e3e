"""What the rules on differing results share."""

from opgen.checks.rule import Finding, Severity
from opgen.effects import Effect, Evidence
from opgen.sources.op import Op


def mismatch(op: Op, effect: Effect, evidence: Evidence, message: str) -> Finding:
    if effect.marginal:
        message += ", though only at a tie, a rounding boundary, an infinity or a NaN"
    return Finding(op, effect.argument or None, message, evidence, severity=severity_of(effect))


def severity_of(effect: Effect) -> Severity | None:
    return Severity.WARNING if effect.marginal else None


def is_excused(finding: Finding) -> bool:
    """Whether it is a warning, though its rule gives errors."""
    return bool(finding.oddity) or finding.severity is Severity.WARNING
