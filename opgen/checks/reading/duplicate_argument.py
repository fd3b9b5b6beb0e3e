from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("duplicate-argument", Severity.ERROR, Scope.OP)
def duplicate_argument(op: Op, registry: Registry) -> Iterator[Finding]:
    """Two arguments, or two results, have one name.

    The runtime accepts this in silence. A call by keyword then gives both arguments one value,
    and every tool that looks an argument up by its name finds only one of them.

    Wrong:

    ```yaml
    - func: blend(Tensor x, Tensor x, float weight) -> Tensor
    ```

    Right:

    ```yaml
    - func: blend(Tensor x, Tensor y, float weight) -> Tensor
    ```
    """
    for kind, items in (("arguments", op.schema.arguments), ("results", op.schema.returns)):
        seen: set[str] = set()
        for item in items:
            if item.name and item.name in seen:
                message = f"has two {kind} named `{item.name}`"
                yield Finding(op, item.name, message, span=op.span_of(item))
            seen.add(item.name)
