from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.probe.effects import Kind, Observations
from opgen.sources.op import Op


@rule("fake-mismatch", Severity.ERROR, Scope.RUN)
def fake_mismatch(op: Op, seen: Observations) -> Iterator[Finding]:
    """The fake kernel or shape function predicts another shape or dtype than the real kernel gives.

    `torch.compile` and `torch.export` size their buffers and pick their kernels by the prediction.
    A prediction that depends on the data, or that raises, is not compared.

    Wrong:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("flat(Tensor x) -> Tensor")
    library.impl("flat", lambda x: x.flatten().clone(), "CPU")
    library.impl("flat", lambda x: x.new_empty(x.shape), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("flat(Tensor x) -> Tensor")
    library.impl("flat", lambda x: x.flatten().clone(), "CPU")
    library.impl("flat", lambda x: x.new_empty(x.numel()), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    for _, witness in seen.of(Kind.FAKE_DIFFERS):
        yield Finding(op, None, "returns another shape or dtype than its fake kernel", witness)
