from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule(
    "unsafe-overlap", Severity.WARNING, Scope.RUN, Kind.BREAKS_ON_OVERLAP, Kind.BREAKS_ON_EXPANDED
)
def unsafe_overlap(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A destination overlaps another tensor or itself, and the result is silently wrong.

    `f(x, out=x)` is a common way to save memory. A kernel that cannot do it should refuse, or
    compute into a temporary as generated out= forms do. An op of PyTorch must also refuse one
    tensor as two destinations, and an in-place form a `self` that was made by `expand`.

    Wrong:

    ```yaml
    - func: flip(Tensor self) -> Tensor
    - func: flip.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
      dispatch: {CPU: flip_into}
    ```

    ```python
    def flip_cpu(self):
        return self[::-1].copy()

    def flip_into(self, *, out):
        for row in range(len(self)):
            out[row] = self[-1 - row]
        return out
    ```

    Right:

    ```yaml
    - func: flip(Tensor self) -> Tensor
      autogen: flip.out
    ```
    """
    for name, evidence in seen.of(Kind.BREAKS_ON_OVERLAP):
        which = "another" if op.schema.argument(name).is_out else "its"
        message = f"is silently wrong when `{name}` is also passed as {which} destination"
        yield Finding(op, name, message, evidence, advice="refuse the overlap, or use a temporary")
    for name, evidence in seen.of(Kind.BREAKS_ON_EXPANDED):
        message = f"is silently wrong when `{name}` is expanded"
        advice = f"refuse a `{name}` whose elements share memory"
        yield Finding(op, name, message, evidence, advice=advice)
