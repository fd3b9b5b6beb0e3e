from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("index-overflow", Severity.WARNING, Scope.RUN, Kind.OVERFLOWS_INDEX)
def index_overflow(op: Op, seen: OpResult) -> Iterator[Finding]:
    """An offset or a count in a device kernel wraps in 32 bits on large tensors.

    `tl.program_id` and `blockIdx` have 32 bits, and so does their product with a stride. Past 2^31
    elements the kernel then reads and writes the wrong memory, which no small test shows. opgen
    proves it on a call whose tensors fit in 80 GB and have no size of 2^31 or more, and names the
    sizes. It only maps those tensors, and runs only the corners of the grid. An op that refuses
    such sizes has no finding.

    Wrong:

    ```python
    # ops.py
    import triton
    import triton.language as tl

    @triton.jit
    def kernel(x, stride):
        tl.store(x + tl.program_id(0) * stride, 0)

    def clear_first_column(x):
        assert x.dim() == 2 and x.numel() > 0
        kernel[(len(x),)](x, x.stride(0))
    ```

    ```console
    $ opgen lint --function ops.py:clear_first_column --device emulated --select index-overflow
    ```

    Right:

    ```python
    # ops.py
    import triton
    import triton.language as tl

    @triton.jit
    def kernel(x, stride):
        tl.store(x + tl.program_id(0).to(tl.int64) * stride, 0)

    def clear_first_column(x):
        assert x.dim() == 2 and x.numel() > 0
        kernel[(len(x),)](x, x.stride(0))
    ```

    ```console
    $ opgen lint --function ops.py:clear_first_column --device emulated --select index-overflow
    ```
    """
    for _, evidence in list(seen.of(Kind.OVERFLOWS_INDEX))[:1]:
        advice = "widen the first factor of the offset to 64 bits, or refuse such sizes"
        yield Finding(op, None, "has an index that wraps in 32 bits", evidence, advice=advice)
