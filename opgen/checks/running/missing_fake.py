from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("missing-fake", Severity.WARNING, Scope.RUN, Kind.LACKS_FAKE)
def missing_fake(op: Op, seen: OpResult) -> Iterator[Finding]:
    """An op returns tensors and has no fake or meta kernel, so it cannot be compiled.

    `torch.compile` and `torch.export` run an op on tensors that have no data, and stop at one that
    cannot do that. A composite kernel needs no fake one while it only calls other ops. PyTorch's
    own ops are left out, since the compiler has other ways to trace them.

    Wrong:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("total(Tensor x) -> Tensor")
    library.impl("total", lambda x: x.float().sum(), "CPU")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("total(Tensor x) -> Tensor")
    library.impl("total", lambda x: x.float().sum(), "CPU")
    library.impl("total", lambda x: x.new_empty((), dtype=torch.float32), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    for _, evidence in seen.of(Kind.LACKS_FAKE):
        advice = "add one with `torch.library.register_fake`"
        if seen.composite:
            advice = f"register the kernel for its device and not as a composite, and {advice}"
        message = "has no fake kernel, so it cannot be compiled"
        yield Finding(op, None, message, evidence, advice=advice)
