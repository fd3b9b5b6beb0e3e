from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("kernel-crash", Severity.WARNING, Scope.RUN, Kind.CRASHES)
def kernel_crash(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel crashed, hung or ran out of memory.

    A kernel should refuse bad input with an exception. This is a warning, because the input may be
    one that no caller gives. A call may take `--timeout` seconds and 1 GiB.

    Wrong:

    ```yaml
    - func: checked(Tensor self) -> Tensor
    ```

    ```python
    import os

    def checked_cpu(self):
        if self.size == 0:
            os.abort()
        return self.copy()
    ```

    Right:

    ```python
    def checked_cpu(self):
        if self.size == 0:
            raise ValueError("self is empty")
        return self.copy()
    ```
    """
    for _, evidence in seen.of(Kind.CRASHES):
        yield Finding(op, None, evidence.detail.removeprefix("the process "), evidence)
