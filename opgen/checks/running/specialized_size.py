from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("specialized-size", Severity.WARNING, Scope.RUN, Kind.FIXES_SIZE, Kind.NEEDS_SYMINT)
def specialized_size(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A size becomes a constant of the compiled graph, so each new value compiles it again.

    A fake kernel does that with `int(n)`, `len(x)` or `range(n)`, and in C++ with `size` for
    `sym_size`. A schema does it by declaring `int` what becomes the size of a result. A size is not
    reported if the kernel takes no other. PyTorch's own ops are left out.

    Wrong:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("ramp(Tensor x, int length) -> Tensor")
    library.impl("ramp", lambda x, length: torch.arange(float(length)), "CPU")
    library.impl("ramp", lambda x, length: x.new_empty(length, dtype=torch.float32), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("ramp(Tensor x, SymInt length) -> Tensor")
    library.impl("ramp", lambda x, length: torch.arange(float(length)), "CPU")
    library.impl("ramp", lambda x, length: x.new_empty(length, dtype=torch.float32), "Meta")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    for _, evidence in seen.of(Kind.FIXES_SIZE):
        advice = "keep sizes symbolic: `x.shape[0]` for `len(x)`, no `int(n)`, in C++ `sym_size`"
        message = "does not keep its sizes symbolic, so each new one compiles again"
        yield Finding(op, None, message, evidence, advice=advice)
    for name, evidence in seen.of(Kind.NEEDS_SYMINT):
        message = f"takes the size `{name}` as an `int`, so each value compiles again"
        yield Finding(op, name, message, evidence, advice="declare it `SymInt`")
