from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import gravest
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule(
    "compile-mismatch",
    Severity.ERROR,
    Scope.RUN,
    Kind.COMPILED_DIFFERS,
    Kind.COMPILED_RAISES,
    Kind.COMPILED_BACKWARD_RAISES,
)
def compile_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """Results or writes differ between eager mode and `torch.compile`.

    A few calls of each op are compiled with the `aot_eager` backend and dynamic shapes. The usual
    cause is a declared write that resizes its argument: the graph copies the new values into the
    old shape. This is a warning if the compiled call only raises, or if the kernel resized a
    destination that did not suit its other tensors. So is a backward pass that
    cannot be traced. PyTorch's own ops are left out.

    Wrong:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("keep_first(Tensor(a!) x) -> ()")

    @torch.library.impl(library, "keep_first", "CPU")
    def keep_first(x):
        x.set_(x.flatten()[:1].clone())
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```

    Right:

    ```python
    # ops.py
    import torch

    library = torch.library.Library("example", "DEF")
    library.define("first(Tensor x) -> Tensor")
    library.impl("first", lambda x: x.flatten()[:1].clone(), "CompositeImplicitAutograd")
    ```

    ```console
    $ opgen lint --import ops.py --torch example
    ```
    """
    advice = "keep the shape of a written argument, and return a tensor whose shape is new"
    if any(result.aliases for result in op.schema.returns):
        advice = "return no alias: outside aten, torch.compile refuses a result that is annotated"
    elif not op.schema.written:
        advice = "have the fake and composite kernels do what the real one does"
    elif any(argument.name == "mode" for argument in op.schema.arguments):
        advice += "; and rename `mode`, which clashes with a parameter of torch's functionalization"
    differing = (proof for _, proof in seen.of(Kind.COMPILED_DIFFERS))
    findings = [Finding(op, None, "differs when compiled", p, advice=advice) for p in differing]
    for _, proof in seen.of(Kind.COMPILED_RAISES):
        findings.append(Finding(op, None, "cannot be compiled", proof, advice=advice))
    for _, proof in seen.of(Kind.COMPILED_BACKWARD_RAISES):
        advice = "move what needs the data of a tensor into a backward op that has a fake kernel"
        findings.append(Finding(op, None, "cannot be compiled for training", proof, advice=advice))
    yield from gravest(findings)
