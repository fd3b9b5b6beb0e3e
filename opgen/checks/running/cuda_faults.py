"""The finding that the rules on a CUDA kernel's faults share."""

from collections.abc import Iterator

from opgen.checks.rule import Finding
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


def cuda_fault(op: Op, seen: OpResult, kind: Kind, predicate: str) -> Iterator[Finding]:
    """A fault in an argument shows in its contiguous copy too, which has no name."""
    found = list(seen.of(kind))
    for name, evidence in [each for each in found if each[0]] or found:
        yield Finding(op, name or None, f"has a CUDA kernel that {predicate}", evidence)
