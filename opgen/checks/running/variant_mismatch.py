from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.mismatches import gravest, mismatch
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("variant-mismatch", Severity.ERROR, Scope.RUN, Kind.DIFFERS, Kind.RESTRIDES, Kind.GROWS)
def variant_mismatch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """An out= or in-place form gives another result than the functional form.

    Compilers turn one form into another freely. The result of an out= form must also be the same
    whatever the strides and the old content of `out`. Values are compared within a tolerance for
    the dtype, on arguments that do not overlap. Of a random result only the shape is compared, and
    that it was filled. This is a warning if the forms differ only where two right algorithms may:
    at a tie, at a rounding boundary, or in how far an infinity or a NaN spreads.

    In PyTorch an `out` of the right size must also keep its strides: it may be a view, and the
    result then lands on other elements of its base. An in-place form that broadcasts `self` to a
    larger shape, where it should refuse, gives a warning.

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
    yield from gravest(_mismatches(op, seen))


def _mismatches(op: Op, seen: OpResult) -> Iterator[Finding]:
    for name, evidence in seen.of(Kind.GROWS):
        message = f"enlarges `{name}`, which an in-place form must not"
        advice = f"refuse a `{name}` that does not have the shape of the result"
        yield Finding(op, name, message, evidence, advice=advice)
    for effect, evidence in seen.effects(Kind.DIFFERS):
        message = (
            "disagrees with its functional form"
            if seen.has_twin
            else f"depends on the old content or the layout of `{effect.argument}`"
        )
        yield mismatch(op, effect, evidence, message)
    for name, evidence in seen.of(Kind.RESTRIDES):
        message = f"changes the strides of `{name}`, which had the right size"
        advice = f"compute into a temporary, and copy that into `{name}`"
        yield Finding(op, name, message, evidence, advice=advice)
