"""What the rules on differing results share."""

from collections.abc import Iterable

from opgen.checks.rule import Finding
from opgen.effects import Effect, Evidence
from opgen.sources.op import Op


def mismatch(op: Op, effect: Effect, evidence: Evidence, message: str) -> Finding:
    if effect.marginal:
        message += ", though only at a tie, a rounding boundary, an infinity or a NaN"
    return Finding(op, effect.argument or None, message, evidence)


def gravest(findings: Iterable[Finding]) -> list[Finding]:
    """The first error, or else the first warning: one mistake shows in many ways."""
    return sorted(findings, key=lambda finding: finding.is_excused)[:1]
