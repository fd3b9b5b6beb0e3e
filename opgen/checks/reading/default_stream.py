from collections.abc import Iterator

from opgen.checks.reading.launches import launch_finding
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op
from opgen.sources.registry import Registry

ADVICE = "give it the current stream, `at::cuda::getCurrentCUDAStream()`"


def _when_run(op: Op, seen: OpResult) -> Iterator[Finding]:
    for _, evidence in seen.of(Kind.IGNORES_STREAM):
        message = "launches on the default stream, whichever is current"
        yield Finding(op, None, message, evidence, advice=ADVICE)


@rule("default-stream", Severity.WARNING, Scope.REGISTRY, Kind.IGNORES_STREAM, when_run=_when_run)
def default_stream(registry: Registry) -> Iterator[Finding]:
    """A launch ignores the current stream.

    A launch that names no stream goes to the default one. PyTorch's other streams do not wait for
    that, so under `torch.cuda.stream(...)` the kernel races with the ops before and after it. A
    CUDA graph does not capture it either. The same holds for an asynchronous copy or fill.

    Reading follows the calls from each op and each pybind11 function to its launches, and a stream
    through variables and parameters. On the emulated device, each op is also called while another
    stream is current.

    Wrong:

    ```cpp
    __global__ void clear_kernel(float* x) { x[threadIdx.x] = 0; }

    void clear(at::Tensor x) { clear_kernel<<<1, 32>>>(x.data_ptr<float>()); }

    TORCH_LIBRARY(demo, m) { m.def("clear(Tensor(a!) x) -> ()", &clear); }
    ```

    Right:

    ```cpp
    __global__ void clear_kernel(float* x) { x[threadIdx.x] = 0; }

    void clear(at::Tensor x) {
      clear_kernel<<<1, 32, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
    }

    TORCH_LIBRARY(demo, m) { m.def("clear(Tensor(a!) x) -> ()", &clear); }
    ```
    """
    if has_cpp_kernels(registry):
        from opgen.sources.cpp.launches import on_default_stream

        for launch in on_default_stream(registry):
            fault = "on the default stream, whichever is current"
            yield launch_finding(launch, launch.steps[-1], fault, ADVICE)
