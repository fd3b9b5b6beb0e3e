from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("unsafe-overlap", Severity.WARNING, Scope.RUN, Kind.BREAKS_ON_OVERLAP)
def unsafe_overlap(op: Op, seen: OpResult) -> Iterator[Finding]:
    """With one tensor as both an input and `out`, the result is wrong and no error is raised.

    `f(x, out=x)` is a common way to save memory. A kernel that cannot do it should refuse, or
    compute into a temporary as generated out= forms do.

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
        message = f"is silently wrong when `{name}` is also passed as its destination"
        yield Finding(op, name, message, evidence, advice="refuse the overlap, or use a temporary")
