from collections.abc import Iterator

from opgen.checks.excuses import is_on_purpose
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import named_first
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("out-of-bounds-read", Severity.ERROR, Scope.RUN, Kind.OUT_OF_BOUNDS_READ)
def out_of_bounds_read(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel reads memory beside or between an argument's elements.

    The result then depends on whatever lies there. If a CPU kernel drops what it has read, as one
    that loads whole blocks does, this is a warning: it faults only where the tensor ends at the end
    of a mapping. Ops that mean it, such as `as_strided`, are left out. In a CUDA kernel that is run
    on the host, any read outside an array or outside shared memory is an error.

    Wrong:

    ```yaml
    - func: total(Tensor self) -> Tensor
    ```

    ```python
    import numpy as np
    from numpy.lib.stride_tricks import as_strided

    def total_cpu(self):
        flat = np.ascontiguousarray(self)
        return np.array(as_strided(flat, [-(-flat.size // 8) * 8], [flat.itemsize]).sum())
    ```

    Right:

    ```python
    import numpy as np

    def total_cpu(self):
        return np.array(np.ascontiguousarray(self).sum())
    ```
    """
    if is_on_purpose("out-of-bounds-read", op.name):
        return
    for effect, evidence in named_first(seen, Kind.OUT_OF_BOUNDS_READ):
        message = f"reads outside the elements of `{effect.argument}`"
        if evidence.in_cuda or not effect.argument:
            message = "has a CUDA kernel that reads outside an array"
        elif effect.marginal and all(result.is_tensor for result in op.schema.returns):
            message += ", though the values go unused"
        advice = (
            "check the sizes and indices" if evidence.precondition else "stop at the last element"
        )
        yield Finding(op, effect.argument or None, message, evidence, advice=advice)
