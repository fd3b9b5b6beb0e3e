from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import mismatch
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("backend-mismatch", Severity.ERROR, Scope.RUN, Kind.BACKEND_DIFFERS)
def backend_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The CUDA kernel gives another result than the NumPy reference.

    The reference says what the op means. Without a GPU the CUDA source runs on the host, so this
    holds in any CI. Values are compared within a tolerance for the dtype, which allows for fused
    multiply-adds, and random values by their distribution. As with `variant-mismatch`, a difference
    only at a tie, a rounding boundary, an infinity or a NaN is a warning. An exception on a call
    that the reference accepts counts too: a typo, a missing dtype, or NumPy called on a device
    array.

    Wrong:

    ```yaml
    - func: twice(Tensor self) -> Tensor
      dispatch: {CPU: twice_cpu, CUDA: twice_cuda}
    ```

    ```python
    import cupy

    def twice_cpu(self):
        return self * 2

    def twice_cuda(self):
        return cupy.asarray(self * 3)
    ```

    Right:

    ```python
    import cupy

    def twice_cpu(self):
        return self * 2

    def twice_cuda(self):
        return cupy.asarray(self * 2)
    ```
    """
    for found in seen.effects(Kind.BACKEND_DIFFERS)[:1]:
        yield mismatch(op, *found, "disagrees with its NumPy reference")
