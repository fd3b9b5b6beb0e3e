from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.probe.effects import Kind, Observations
from opgen.sources.op import Op


@rule("variant-mismatch", Severity.ERROR, Scope.RUN)
def variant_mismatch(op: Op, seen: Observations) -> Iterator[Finding]:
    """An out= or in-place form gives another result than the functional form.

    Compilers turn one form into another freely. The result of an out= form must also be the same
    whatever the strides and the old content of `out`. Values are compared within a tolerance for
    the dtype, on arguments that do not overlap. Of a random result only the shape is compared, and
    that it was filled.

    Wrong:

    ```yaml
    - func: twice(Tensor self) -> Tensor
    - func: twice.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
      dispatch: {CPU: twice_into}
    ```

    ```python
    def twice_cpu(self):
        return self * 2

    def twice_into(self, *, out):
        out += self * 2
        return out
    ```

    Right:

    ```yaml
    - func: twice(Tensor self) -> Tensor
      autogen: twice.out
    ```
    """
    for name, witness in list(seen.of(Kind.DIFFERS))[:1]:
        message = (
            "disagrees with its functional form"
            if seen.has_twin
            else f"depends on the old content or the layout of `{name}`"
        )
        yield Finding(op, name or None, message, witness)
