from collections.abc import Iterator

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("uninitialized-result", Severity.ERROR, Scope.RUN, Kind.UNINITIALIZED)
def uninitialized_result(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A result depends on what freshly allocated memory held.

    The kernel takes memory from `empty` and leaves part of it unwritten. That is often zero in a
    test and a NaN in production. It is seen by filling new memory with other bytes, which needs
    glibc. Ops that mean it, such as `empty` itself, are left out.

    Wrong:

    ```yaml
    - func: shifted(Tensor self) -> Tensor
    ```

    ```python
    import numpy as np

    def shifted_cpu(self):
        result = np.empty_like(self)
        result[1:] = self[:-1]
        return result
    ```

    Right:

    ```python
    import numpy as np

    def shifted_cpu(self):
        result = np.zeros_like(self)
        result[1:] = self[:-1]
        return result
    ```
    """
    if not is_on_purpose("uninitialized-result", op.name):
        for _, evidence in seen.of(Kind.UNINITIALIZED):
            advice = "write every element, or allocate with `zeros`"
            yield Finding(op, None, "returns uninitialized memory", evidence, advice=advice)
