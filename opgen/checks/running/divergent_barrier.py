from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("divergent-barrier", Severity.ERROR, Scope.RUN, Kind.DIVERGES)
def divergent_barrier(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The threads of a CUDA block wait at different barriers.

    CUDA leaves that undefined, and a device may hang or let threads through early. The same holds
    for a shuffle whose mask names a thread that waits elsewhere. A thread that has returned is not
    waited for, so an early `return` is no fault.

    Wrong:

    ```yaml
    - func: ones() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      if (threadIdx.x < 32) { y[threadIdx.x] = 1; __syncthreads(); }
      else { __syncthreads(); y[threadIdx.x] = y[threadIdx.x - 32]; }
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
      if (threadIdx.x < 32) y[threadIdx.x] = 1;
      __syncthreads();
      if (threadIdx.x >= 32) y[threadIdx.x] = y[threadIdx.x - 32];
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
    yield from cuda_fault(op, seen, Kind.DIVERGES, "has a divergent barrier")
