from collections.abc import Iterator

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op, OpKind


@rule("backward-mutation", Severity.ERROR, Scope.RUN, Kind.BACKWARD_WRITES)
def backward_mutation(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The backward pass writes the incoming gradient or a saved input.

    Autograd hands one gradient to both branches of a residual connection, and other nodes may have
    saved the same input, so their gradients come out wrong. Overwriting another saved tensor, such
    as a result, is a warning: it harms only a second backward pass, or a caller who reads it later.

    Wrong:

    ```python
    # ops.py
    import torch

    @torch.library.custom_op("example::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    doubled.register_autograd(lambda ctx, grad: grad.mul_(2))
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    @torch.library.custom_op("example::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    doubled.register_autograd(lambda ctx, grad: grad * 2)
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    if is_on_purpose("backward-mutation", op.name):
        return
    for effect, evidence in seen.effects(Kind.BACKWARD_WRITES):
        if effect.argument:
            what = f"`{effect.argument}`"
        elif effect.marginal:
            what = "a saved tensor" if op.kind is OpKind.AUTOGRAD_FUNCTION else "its result"
        else:
            what = "its incoming gradient"
        yield Finding(
            op,
            effect.argument or None,
            f"writes {what} in the backward pass",
            evidence,
            advice="compute the gradient in a new tensor",
        )
