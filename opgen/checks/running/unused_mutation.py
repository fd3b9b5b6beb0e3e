from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.corrections import without_write
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("unused-mutation", Severity.WARNING, Scope.RUN, Kind.LEAVES)
def unused_mutation(op: Op, seen: OpResult) -> Iterator[Finding]:
    """An argument that is declared written was never seen written.

    A needless `!` makes a compiler copy the tensor and keeps it from reordering the call. It may
    also be on the wrong argument. This is a warning, because the write may need an input that was
    not tried.

    Wrong:

    ```yaml
    - func: doubled(Tensor(a!) self) -> Tensor
    ```

    ```python
    def doubled_cpu(self):
        return self * 2
    ```

    Right:

    ```yaml
    - func: doubled(Tensor self) -> Tensor
    ```
    """
    for name, evidence in seen.of(Kind.LEAVES):
        fixed = without_write(op.schema, name)
        message = f"declares that it writes `{name}`, and was never seen to"
        yield Finding(op, name, message, evidence, str(fixed) if fixed else None)
