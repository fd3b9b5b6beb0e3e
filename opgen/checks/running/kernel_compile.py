from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("kernel-compile", Severity.ERROR, Scope.RUN, Kind.FAILS_TO_COMPILE)
def kernel_compile(op: Op, seen: OpResult) -> Iterator[Finding]:
    """NVRTC rejects the source of the CUDA kernel.

    CuPy compiles a kernel when it is first called on a GPU, which a CI without one never does. The
    message points at the line in your file.

    Wrong:

    ```yaml
    - func: one() -> Tensor
      dispatch: {CPU: one_cpu, CUDA: one_cuda}
    ```

    ```python
    import cupy
    import numpy as np

    ONE = cupy.RawKernel('extern "C" __global__ void one(float* x) { x[0] = unit; }', "one")

    def one_cpu():
        return np.ones(1, "float32")

    def one_cuda():
        result = cupy.empty(1, "float32")
        ONE((1,), (1,), (result,))
        return result
    ```

    Right:

    ```python
    import cupy
    import numpy as np

    ONE = cupy.RawKernel('extern "C" __global__ void one(float* x) { x[0] = 1; }', "one")

    def one_cpu():
        return np.ones(1, "float32")

    def one_cuda():
        result = cupy.empty(1, "float32")
        ONE((1,), (1,), (result,))
        return result
    ```
    """
    for _, evidence in seen.of(Kind.FAILS_TO_COMPILE):
        yield Finding(op, None, "has a CUDA kernel that does not compile", evidence)
