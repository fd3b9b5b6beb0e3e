"""The finding that the two rules on differing values share."""

from opgen.checks.rule import Finding, Severity
from opgen.effects import Effect, Evidence
from opgen.sources.op import Op


def mismatch(op: Op, effect: Effect, evidence: Evidence, message: str) -> Finding:
    if effect.marginal:
        message += ", though only at a tie, a rounding boundary, an infinity or a NaN"
    severity = Severity.WARNING if effect.marginal else None
    return Finding(op, effect.argument or None, message, evidence, severity=severity)
