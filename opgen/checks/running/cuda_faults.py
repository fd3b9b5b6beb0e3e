"""What the rules on a device kernel's faults share."""

from collections.abc import Iterator

from opgen.checks.rule import Finding
from opgen.effects import Effect, Evidence, Kind, OpResult
from opgen.sources.op import Op


def named_first(seen: OpResult, kind: Kind) -> list[tuple[Effect, Evidence]]:
    """A fault in an argument shows in its contiguous copy too, which has no name."""
    found = seen.effects(kind)
    named = [proof for effect, proof in found if effect.argument]
    return [
        (effect, proof)
        for effect, proof in found
        if effect.argument or all(other.precondition and not proof.precondition for other in named)
    ]


def cuda_fault(op: Op, seen: OpResult, kind: Kind, predicate: str) -> Iterator[Finding]:
    for effect, evidence in named_first(seen, kind):
        yield Finding(op, effect.argument or None, f"has a CUDA kernel that {predicate}", evidence)
