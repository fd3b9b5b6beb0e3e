from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("device-fault", Severity.ERROR, Scope.RUN, Kind.FAULTS_DEVICE)
def device_fault(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A CUDA kernel fails an assertion, or on a GPU uses an illegal or misaligned address.

    A device reports that late, and then fails every call until the process ends. The host run sees
    failed assertions, and has other rules for addresses. With `--device cuda`, opgen waits for the
    device after each call, and starts a new process after a fault.

    Wrong:

    ```yaml
    - func: ones() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      assert(threadIdx.x < 32);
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

    Right:

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      assert(threadIdx.x < 64);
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
    yield from cuda_fault(op, seen, Kind.FAULTS_DEVICE, "faults on the device")
