from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("invalid-derivative", Severity.ERROR, Scope.OP)
def invalid_derivative(op: Op, registry: Registry) -> Iterator[Finding]:
    """A formula under `derivatives` cannot be read, or does not fit the op that it calls.

    A formula is one call of an op of the registry, which writes nothing and returns one gradient
    for each argument before the colon. Its arguments are literals and names: the op's arguments,
    its results, and `grad` or `grad_NAME` for their gradients.

    Wrong:

    ```yaml
    - func: scale(Tensor self, float by) -> Tensor
      derivatives:
        self: grad * by
    ```

    Right:

    ```yaml
    - func: scale(Tensor self, float by) -> Tensor
      derivatives:
        self: scale(grad, by)
    ```
    """
    if not (op.entry and "derivatives" in op.entry.table.keys):
        return
    # Only now, since it brings in NumPy.
    from opgen.codegen.derivatives import FormulaError, read_derivatives

    for item in read_derivatives(op, registry):
        if isinstance(item, FormulaError):
            yield Finding(None, None, item.message, span=item.span, about=op.name)
