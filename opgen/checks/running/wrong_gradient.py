from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op
from opgen.sources.text import Span
from opgen.sources.yaml.entry import comma_separated
from opgen.sources.yaml.tree import Table

_KINDS = (Kind.WRONG_GRADIENT, Kind.DROPS_GRADIENT, Kind.MISREADS_GRADIENT, Kind.BACKWARD_RAISES)


@rule("wrong-gradient", Severity.ERROR, Scope.RUN, *_KINDS)
def wrong_gradient(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A gradient differs from finite differences, or depends on strides, or is dropped.

    The model then trains on wrong numbers, with no error. This checks what a torch op has
    registered, and each formula under `derivatives` on the NumPy references, which needs no torch.
    A difference is a warning if it is slight, if the result jumps as that element changes, as a
    quantizer's does, or if it is the term of a factor that the forward pass detaches. So is a
    backward pass that raises on only some calls. An argument that never gets a gradient is a
    warning, and one that loses it on only some calls an error.

    Wrong:

    ```yaml
    - func: square(Tensor self) -> Tensor
      derivatives:
        self: square_backward(grad, result)
    - func: square_backward(Tensor grad, Tensor self) -> Tensor
    ```

    ```python
    def square_cpu(self):
        return self * self

    def square_backward_cpu(grad, self):
        return 2 * grad * self
    ```

    Right:

    ```yaml
    - func: square(Tensor self) -> Tensor
      derivatives:
        self: square_backward(grad, self)
    - func: square_backward(Tensor grad, Tensor self) -> Tensor
    ```
    """
    if not is_on_purpose("wrong-gradient", op.name):
        distinct: dict[str | None, Finding] = {}
        for found in sorted(_findings(op, seen), key=lambda found: found.is_excused):
            distinct.setdefault(found.argument, found)
        yield from (replace(found, span=_formula(op, name)) for name, found in distinct.items())


def _findings(op: Op, seen: OpResult) -> Iterator[Finding]:
    for name, evidence in seen.of(Kind.WRONG_GRADIENT):
        if name:
            advice = f"correct the {'formula' if _formula(op, None) else 'backward pass'}"
            yield Finding(op, name, f"has a wrong gradient for `{name}`", evidence, advice=advice)
        else:
            message = "ignores the gradient of a result that requires one"
            advice = "pass that result to `ctx.mark_non_differentiable`"
            yield Finding(op, None, message, evidence, advice=advice)
    for name, evidence in seen.of(Kind.DROPS_GRADIENT):
        advice = f"return it, or raise if `{name}` requires one"
        yield Finding(op, name, f"drops the gradient of `{name}`", evidence, advice=advice)
    for _, evidence in seen.of(Kind.MISREADS_GRADIENT):
        message = "takes its incoming gradient to be contiguous"
        advice = "make it contiguous first: that of `sum()` has strides of 0"
        yield Finding(op, None, message, evidence, advice=advice)
    for name, evidence in islice(seen.of(Kind.BACKWARD_RAISES), 1):
        advice = "support this call in the backward pass, or refuse it in the forward pass"
        yield Finding(op, name, "raises in the backward pass", evidence, advice=advice)


def _formula(op: Op, name: str | None) -> Span | None:
    """The line of `derivatives` for that argument, or with none named its first."""
    table = op.entry.table.values.get("derivatives") if op.entry else None
    if not op.entry or not isinstance(table, Table):
        return None
    keys = (key for key in table.keys if name is None or name in comma_separated(key))
    return next((op.entry.span(table.values[key]) for key in keys), None)
