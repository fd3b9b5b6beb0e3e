from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import mismatch
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("variant-mismatch", Severity.ERROR, Scope.RUN, Kind.DIFFERS)
def variant_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """An out= or in-place form gives another result than the functional form.

    Compilers turn one form into another freely. The result of an out= form must also be the same
    whatever the strides and the old content of `out`. Values are compared within a tolerance for
    the dtype, on arguments that do not overlap. Of a random result only the shape is compared, and
    that it was filled. This is a warning if the forms differ only where two right algorithms may:
    at a tie, at a rounding boundary, or in how far an infinity or a NaN spreads.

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
    for effect, evidence in seen.effects(Kind.DIFFERS)[:1]:
        message = (
            "disagrees with its functional form"
            if seen.has_twin
            else f"depends on the old content or the layout of `{effect.argument}`"
        )
        yield mismatch(op, effect, evidence, message)
