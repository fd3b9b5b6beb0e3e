from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("invalid-launch", Severity.ERROR, Scope.RUN, Kind.CANNOT_LAUNCH)
def invalid_launch(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A CUDA kernel is launched beyond a device's limits, or with an argument that does not fit.

    A block has at most 1,024 threads, and 48 KiB of shared memory unless the kernel sets
    `max_dynamic_shared_size_bytes`. CuPy converts no argument: a Python `float` is passed as a
    `double`, and a parameter that is wider than its argument gets stray bytes. A wider integer is
    no fault.

    Wrong:

    ```yaml
    - func: ones() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y, float value) {
      y[threadIdx.x] = value;
    }''', "k")

    def ones_cpu():
        return np.ones(64, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(64, "float32")
        KERNEL((1,), (64,), (y, 1.0))
        return y
    ```

    Right:

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y, float value) {
      y[threadIdx.x] = value;
    }''', "k")

    def ones_cpu():
        return np.ones(64, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(64, "float32")
        KERNEL((1,), (64,), (y, np.float32(1)))
        return y
    ```
    """
    yield from cuda_fault(op, seen, Kind.CANNOT_LAUNCH, "is launched wrongly")
