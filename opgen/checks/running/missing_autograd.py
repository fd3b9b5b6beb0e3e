import re
from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op

_BACKWARD = re.compile(r"(^|_)(backward|bwd|grad)(_|$)")


@rule("missing-autograd", Severity.WARNING, Scope.RUN, Kind.LACKS_GRADIENT, opt_in=True)
def missing_autograd(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A torch op has floating inputs and results, and no gradient.

    A backward pass that reaches it raises, or goes on without the gradient. A library for inference
    needs none, so this runs only with `--extend-select missing-autograd`. An op that is named as
    the backward pass of another is left out.

    Wrong:

    ```python
    # ops.py
    import torch

    @torch.library.custom_op("example::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return x * 2
    ```

    ```console
    $ opgen lint --import ops.py --torch example --select missing-autograd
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
    $ opgen lint --import ops.py --torch example --select missing-autograd
    ```
    """
    if not _BACKWARD.search(op.schema.name):
        for _, evidence in seen.of(Kind.LACKS_GRADIENT):
            advice = "give it one with `torch.library.register_autograd`"
            yield Finding(op, None, "has no gradient", evidence, advice=advice)
