"""The finding that the rules on a CUDA kernel's faults share."""

from collections.abc import Iterator

from opgen.checks.rule import Finding
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


def cuda_fault(op: Op, seen: OpResult, kind: Kind, predicate: str) -> Iterator[Finding]:
    for name, evidence in seen.of(kind):
        yield Finding(op, name or None, f"has a CUDA kernel that {predicate}", evidence)
