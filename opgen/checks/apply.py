"""Apply rules to a registry, and to what was seen of its ops."""

from collections.abc import Iterable, Iterator, Sequence

from opgen.checks.rule import Finding, Rule, Scope
from opgen.effects import OpResult
from opgen.sources.op import Op
from opgen.sources.registry import Registry


def reading_findings(registry: Registry, rules: Iterable[Rule]) -> Iterator[Finding]:
    # The schema of an op that a file only names is not that file's to get right.
    declared = [op for op in registry.ops if not op.named_at]
    for rule in rules:
        if rule.scope is Scope.REGISTRY:
            yield from rule.findings(registry)
        elif rule.scope is Scope.OP:
            for op in declared:
                yield from rule.findings(op, registry)


def running_findings(
    observed: Sequence[tuple[Op, OpResult]], rules: Iterable[Rule]
) -> Iterator[Finding]:
    for rule in rules:
        if rule.scope is Scope.RUN:
            for op, seen in observed:
                yield from rule.findings(op, seen)
