"""Apply rules to a registry and to what was seen of its ops, and waivers to what they find."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from opgen.checks.precedence import accepted_as, replaced_by
from opgen.checks.rule import Finding, Rule, Scope
from opgen.effects import OpResult
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.waivers import Waivers


def reading_findings(registry: Registry, rules: Iterable[Rule]) -> Iterator[Finding]:
    # The schema of an op that a file only names is not that file's to get right.
    declared = [op for op in registry.ops if not op.named_at]
    for rule in rules:
        if rule.scope is Scope.REGISTRY:
            yield from rule.findings(registry)
        elif rule.scope is Scope.OP:
            found = chain.from_iterable(rule.check(op, registry) for op in declared)
            yield from map(rule.completed, found)


def running_findings(
    observed: Sequence[tuple[Op, OpResult]], rules: Iterable[Rule]
) -> Iterator[Finding]:
    results: dict[Op | None, OpResult] = dict(observed)
    observed = [(op, _own(seen, results.get(op.derived_from))) for op, seen in observed]
    for rule in rules:
        check = rule.check if rule.scope is Scope.RUN else rule.when_run
        if check:
            running = replace(rule, check=check)
            for op, seen in observed:
                yield from running.findings(op, seen)


def unwaived(findings: Iterable[Finding], waivers: Waivers) -> list[Finding]:
    """The findings that no waiver accepts, for lint, watch and `opgen.check` alike.

    The waiver of a finding that was replaced counts as used, since another run may need it.
    """
    kept = []
    for found in findings:
        waived = {
            (rule, argument)
            for rule, argument in (*accepted_as(found), *replaced_by(found))
            if waivers.waives(rule, found.op_name, argument, found.span)
        }
        if waived.isdisjoint(accepted_as(found)):
            kept.append(found)
    return kept


def _own(variant: OpResult, source: OpResult | None) -> OpResult:
    """A variant's result without the faults of its source's CUDA kernel, reported there."""
    if not source:
        return variant
    known = {effect.kind for effect, proof in source.evidence.items() if proof.in_cuda}
    evidence = variant.evidence.items()
    return replace(
        variant, evidence={e: p for e, p in evidence if not (p.in_cuda and e.kind in known)}
    )
