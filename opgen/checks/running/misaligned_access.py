from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.checks.running.cuda_faults import cuda_fault
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("misaligned-access", Severity.ERROR, Scope.RUN, Kind.MISALIGNS)
def misaligned_access(op: Op, seen: OpResult) -> Iterator[Finding]:
    """A CUDA kernel uses a type at an address that is no multiple of the type's alignment.

    A device stops the kernel, and fails every later call of the process. The usual cause is a
    `float4` or `half2` load from a slice such as `x[1:]`, which is contiguous and yet not aligned.
    Test the address, and fall back to single elements.

    Wrong:

    ```yaml
    - func: ones() -> Tensor
    ```

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      y[0] = 1;
      *(float4*)(y + 1) = make_float4(1, 1, 1, 1);
    }''', "k")

    def ones_cpu():
        return np.ones(5, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(5, "float32")
        KERNEL((1,), (1,), (y,))
        return y
    ```

    Right:

    ```python
    import numpy as np
    from opgen.runtime import RawKernel

    KERNEL = RawKernel('''
    extern "C" __global__ void k(float* y) {
      *(float4*)y = make_float4(1, 1, 1, 1);
      y[4] = 1;
    }''', "k")

    def ones_cpu():
        return np.ones(5, "float32")

    def ones_cuda():
        import cupy
        y = cupy.empty(5, "float32")
        KERNEL((1,), (1,), (y,))
        return y
    ```
    """
    yield from cuda_fault(op, seen, Kind.MISALIGNS, "makes a misaligned access")
