from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("fake-mismatch", Severity.ERROR, Scope.RUN, Kind.FAKE_DIFFERS)
def fake_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The fake kernel or shape function predicts another shape or dtype than the real kernel gives.

    `torch.compile` and `torch.export` size their buffers and pick their kernels by the prediction.
    A prediction that depends on the data is not compared.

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
    for _, evidence in seen.of(Kind.FAKE_DIFFERS):
        yield Finding(op, None, "disagrees with its fake kernel", evidence)
