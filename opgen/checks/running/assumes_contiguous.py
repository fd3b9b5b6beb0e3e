from collections.abc import Iterator

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("assumes-contiguous", Severity.WARNING, Scope.RUN, Kind.IGNORES_STRIDES)
def assumes_contiguous(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel accepts the same values with other strides, and gives another result.

    A slice or a transpose then gives wrong numbers and no error, and a compiler may choose such
    strides by itself. The tag `needs_contiguous_strides`, which asks the compiler for contiguous
    input, excuses it. Ops that are about strides, such as `as_strided`, are left out.

    Wrong:

    ```yaml
    - func: doubled(Tensor self) -> Tensor
    ```

    ```python
    def doubled_cpu(self):
        return (self.ravel(order="K") * 2).reshape(self.shape)
    ```

    Right:

    ```python
    def doubled_cpu(self):
        return (self.ravel() * 2).reshape(self.shape)
    ```
    """
    if is_on_purpose("assumes-contiguous", op.name):
        return
    for name, evidence in seen.of(Kind.IGNORES_STRIDES):
        advice = f"follow the strides of `{name}`, or refuse it unless it is contiguous"
        yield Finding(op, name, f"takes `{name}` to be contiguous", evidence, advice=advice)
