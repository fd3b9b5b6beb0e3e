from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("missing-version-bump", Severity.WARNING, Scope.RUN, Kind.KEEPS_VERSION, opt_in=True)
def missing_version_bump(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A declared write does not increment the version counter, so autograd cannot notice it.

    A backward pass that has saved the tensor then runs on its new values, where it should raise.
    `custom_op` bumps the counter, and a kernel that writes through a pointer does not. A library
    for inference is not harmed, so this runs only with `--extend-select missing-version-bump`.

    Wrong:

    ```python
    # ops.py
    import torch

    def clear_(x):
        x.data.zero_()

    library = torch.library.Library("example", "DEF")
    library.define("clear_(Tensor(a!) x) -> ()")
    library.impl("clear_", clear_, "CPU")
    ```

    ```console
    $ opgen lint --import ops.py --torch example --select missing-version-bump
    ```

    Right:

    ```python
    # ops.py
    import torch

    def clear_(x):
        x.data.zero_()
        if not x.is_inference():
            torch.autograd.graph.increment_version(x)

    library = torch.library.Library("example", "DEF")
    library.define("clear_(Tensor(a!) x) -> ()")
    library.impl("clear_", clear_, "CPU")
    ```

    ```console
    $ opgen lint --import ops.py --torch example --select missing-version-bump
    ```
    """
    for name, evidence in seen.of(Kind.KEEPS_VERSION):
        advice = (
            "call `torch.autograd.graph.increment_version`,"
            " or in C++ `torch::autograd::impl::bump_version`"
        )
        message = f"writes `{name}` and leaves its version counter"
        yield Finding(op, name, message, evidence, advice=advice)
