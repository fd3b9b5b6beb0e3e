from collections.abc import Iterator

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("hidden-state", Severity.ERROR, Scope.RUN, Kind.HIDDEN_STATE)
def hidden_state(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A result depends on earlier calls, though the op declares no write and no randomness.

    Compilers merge, reorder and drop the calls of such an op. The usual cause is a cache whose key
    is a tensor's address, or lacks an argument. A cache that never changes a result is no fault.

    Wrong:

    ```yaml
    - func: powers(Tensor self, float base) -> Tensor
    ```

    ```python
    import numpy as np

    TABLES = {}

    def powers_cpu(self, base):
        table = TABLES.setdefault(self.size, base ** np.arange(self.size))
        return self * table.reshape(self.shape)
    ```

    Right:

    ```python
    import numpy as np

    TABLES = {}

    def powers_cpu(self, base):
        table = TABLES.setdefault((self.size, base), base ** np.arange(self.size))
        return self * table.reshape(self.shape)
    ```
    """
    if not is_on_purpose("hidden-state", op.name):
        for _, evidence in seen.of(Kind.HIDDEN_STATE):
            advice = (
                "key a cache by all that the result depends on, or pass the state as `Tensor(a!)`"
            )
            yield Finding(op, None, "depends on earlier calls", evidence, advice=advice)
