from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import named_first
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("out-of-bounds-write", Severity.ERROR, Scope.RUN, Kind.OUT_OF_BOUNDS_WRITE)
def out_of_bounds_write(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel writes memory beside or between an argument's elements.

    That memory belongs to other views of the same buffer, or to the allocator. The usual cause is a
    kernel that takes a strided tensor to be contiguous. No annotation allows it. In a CUDA kernel
    that is run on the host, the same holds for results, temporaries and shared memory.

    Wrong:

    ```yaml
    - func: clear_(Tensor(a!) self) -> Tensor(a!)
    ```

    ```python
    from numpy.lib.stride_tricks import as_strided

    def clear__cpu(self):
        as_strided(self, [self.size], [self.itemsize])[:] = 0
        return self
    ```

    Right:

    ```python
    def clear__cpu(self):
        self[...] = 0
        return self
    ```
    """
    for effect, evidence in named_first(seen, Kind.OUT_OF_BOUNDS_WRITE):
        message = f"writes outside the elements of `{effect.argument}`"
        if evidence.in_cuda or not effect.argument:
            message = "has a CUDA kernel that writes outside an array"
        yield Finding(op, effect.argument or None, message, evidence)
