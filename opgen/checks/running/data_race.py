from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("data-race", Severity.ERROR, Scope.RUN, Kind.RACES)
def data_race(op: Op, seen: OpResult) -> Iterator[Finding]:
    """Two CUDA threads access the same memory without synchronization, and one writes it.

    The result then depends on the device's schedule, and is often right in a test. Threads of a
    block are ordered by `__syncthreads`, those of a warp also by `__syncwarp`, and blocks only by a
    `__threadfence` before an atomic. Atomics do not race with each other, and a store of the value
    that is there already is no race.

    Wrong:

    ```yaml
    - func: countdown() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      __shared__ float s[64];
      s[threadIdx.x] = threadIdx.x;
      y[threadIdx.x] = s[63 - threadIdx.x];
    }''', "k")

    def countdown_cpu():
        return np.arange(64, dtype="float32")[::-1].copy()

    def countdown_cuda():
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
      __shared__ float s[64];
      s[threadIdx.x] = threadIdx.x;
      __syncthreads();
      y[threadIdx.x] = s[63 - threadIdx.x];
    }''', "k")

    def countdown_cpu():
        return np.arange(64, dtype="float32")[::-1].copy()

    def countdown_cuda():
        import cupy
        y = cupy.empty(64, "float32")
        KERNEL((1,), (64,), (y,))
        return y
    ```
    """
    yield from cuda_fault(op, seen, Kind.RACES, "has a data race")
