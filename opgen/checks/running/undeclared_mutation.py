from collections.abc import Iterator

from opgen.checks.excuses import excuse
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.corrections import with_write
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op, OpKind


@rule("undeclared-mutation", Severity.ERROR, Scope.RUN, Kind.WRITES)
def undeclared_mutation(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel writes an argument that its schema declares read-only.

    A compiler takes the schema at its word: it moves reads of the argument across the call, merges
    equal calls, and deletes a call whose result is unused. The program then gives another number
    than it does eagerly, and no error. A change of shape, strides, offset or storage counts as a
    write.

    `--fix` annotates the argument in every form of the op, and adds the functional variant.

    An `autograd.Function` declares a write by `ctx.mark_dirty`. Without that, autograd goes on to
    differentiate the old value, and cannot tell that another node's saved tensor has changed. A
    write to a buffer, which gets no gradient, is a warning.

    Wrong:

    ```yaml
    - func: median(Tensor self) -> Tensor
    ```

    ```python
    def median_cpu(self):
        self.sort()
        return self[..., self.shape[-1] // 2].copy()
    ```

    Right:

    ```yaml
    - func: median(Tensor(a!) self) -> Tensor
      autogen: median.functional
    ```
    """
    for name, evidence in seen.of(Kind.WRITES):
        if op.kind is OpKind.AUTOGRAD_FUNCTION:
            message = f"writes `{name}`, and does not pass it to `ctx.mark_dirty`"
            advice = f"call `ctx.mark_dirty({name})` and return `{name}`, or write to a copy"
            severity = None if name in seen.differentiated else Severity.WARNING
            yield Finding(op, name, message, evidence, advice=advice, severity=severity)
            continue
        fixed = with_write(op.schema, name)
        message = f"writes `{name}`, which its schema declares read-only"
        message += excuse("undeclared-mutation", op, seen)
        yield Finding(op, name, message, evidence, str(fixed), str(fixed.argument(name)))
