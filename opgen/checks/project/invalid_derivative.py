from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.sources.op import Op
from opgen.sources.registry import Registry


@rule("invalid-derivative", Severity.ERROR, Scope.OP)
def invalid_derivative(op: Op, registry: Registry) -> Iterator[Finding]:
    """A formula or `output_differentiability` cannot be read, or does not fit its op.

    A formula gives one gradient for each argument before the colon. It is made of arithmetic, calls
    of the registry's ops that write nothing, literals and names: the op's arguments, its results,
    and `grad` or `grad_NAME` for their gradients.

    Wrong:

    ```yaml
    - func: scale(Tensor self, float by) -> Tensor
      derivatives:
        self: grad * factor
    ```

    Right:

    ```yaml
    - func: scale(Tensor self, float by) -> Tensor
      derivatives:
        self: grad * by
    ```
    """
    if not (op.entry and op.entry.table.keys.keys() & {"derivatives", "output_differentiability"}):
        return
    # Only now, since it brings in NumPy.
    from opgen.codegen.derivatives import read_derivatives

    for error in read_derivatives(op, registry).errors:
        yield Finding(None, None, error.message, span=error.span, about=op.name)
