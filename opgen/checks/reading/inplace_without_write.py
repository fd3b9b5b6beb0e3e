from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("inplace-without-write", Severity.WARNING, Scope.OP)
def inplace_without_write(op: Op, registry: Registry) -> Iterator[Finding]:
    """An op is named as an in-place one, and its schema writes nothing.

    People read a trailing `_`, or a name such as `__ior__`, as "changes its first argument".
    Compilers read the `!`. If the name is right, they will reorder or drop the write.

    Wrong:

    ```yaml
    - func: halve_(Tensor self) -> Tensor
    ```

    Right:

    ```yaml
    - func: halve_(Tensor(a!) self) -> Tensor(a!)
    ```
    """
    if op.schema.is_inplace and not op.schema.written:
        first = next((argument for argument in op.schema.arguments if argument.is_tensor), None)
        if first:
            advice = f"mark `{first.name}` with `!` if the kernel writes it, or else rename the op"
            yield Finding(op, first.name, "is named as in-place, but writes nothing", advice=advice)
