from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("transient-write", Severity.WARNING, Scope.RUN, Kind.TOUCHES)
def transient_write(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel writes a read-only argument, and leaves it as it found it.

    Storing the same value, or restoring the old one, races with any other thread or stream that
    reads the tensor, and faults on read-only memory such as mapped weights. It is seen through
    copy-on-write pages, so on Linux and the CPU only.

    Wrong:

    ```yaml
    - func: negated(Tensor self) -> Tensor
    ```

    ```python
    import numpy as np

    def negated_cpu(self):
        result = np.invert(self, out=self).copy()
        np.invert(self, out=self)
        return result
    ```

    Right:

    ```python
    import numpy as np

    def negated_cpu(self):
        return np.array(np.invert(self))
    ```
    """
    for name, evidence in seen.of(Kind.TOUCHES):
        message = f"writes `{name}`, which is read-only, though no call left it changed"
        yield Finding(op, name, message, evidence, advice=f"work on a copy of `{name}`")
