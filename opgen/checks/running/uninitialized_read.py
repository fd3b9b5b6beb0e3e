from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("uninitialized-read", Severity.ERROR, Scope.RUN, Kind.READS_UNWRITTEN)
def uninitialized_read(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A CUDA kernel reads shared or newly allocated memory that nothing has written.

    Neither starts as zeros, though both often hold zeros in a short test. To add to an element,
    even with an atomic, is to read it. A read of shared memory whose value is dropped is no fault.

    Wrong:

    ```yaml
    - func: ones() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      y[threadIdx.x] += 1;
    }''', "k")

    def ones_cpu():
        return np.ones(64, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(64, "float32")
        KERNEL((1,), (64,), (y,))
        return y
    ```

    Right:

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      y[threadIdx.x] = 1;
    }''', "k")

    def ones_cpu():
        return np.ones(64, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(64, "float32")
        KERNEL((1,), (64,), (y,))
        return y
    ```
    """
    yield from cuda_fault(op, seen, Kind.READS_UNWRITTEN, "reads memory that nothing wrote")
