from collections.abc import Iterator

from opgen.checks.reading.launches import launch_finding
from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.cpp import has_cpp_kernels
from opgen.sources.op import Op
from opgen.sources.registry import Registry


def _when_run(op: Op, seen: OpResult) -> Iterator[Finding]:
    for _, evidence in seen.of(Kind.LACKS_DEVICE_GUARD):
        repair = f"in Python, launch under `torch.cuda.device(...)`; in C++, {advice(op)}"
        yield Finding(op, None, "launches with no device guard", evidence, advice=repair)


@rule(
    "missing-device-guard",
    Severity.WARNING,
    Scope.REGISTRY,
    Kind.LACKS_DEVICE_GUARD,
    opt_in=True,
    when_run=_when_run,
)
def missing_device_guard(registry: Registry) -> Iterator[Finding]:
    """A launch goes to the current device, which need not be that of its tensors.

    With tensors on `cuda:1` and device 0 current, the kernel runs on device 0. It then faults, or
    races with the work on the tensors' own device. torch sets the device for its own ops, but not
    for those of an extension.

    Reading looks for a guard that is in scope, or a call that sets the device, on the way from the
    op to each launch. It does not see one in the Python that calls the op. On the emulated
    device, each op is also called with its tensors on `cuda:1`. The rule is opt-in, since a program
    with one process for each GPU never meets the fault.

    Wrong:

    ```cpp
    __global__ void clear_kernel(float* x) { x[threadIdx.x] = 0; }

    void clear(at::Tensor x) {
      clear_kernel<<<1, 32, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
    }

    TORCH_LIBRARY(demo, m) { m.def("clear(Tensor(a!) x) -> ()", &clear); }
    ```

    ```console
    $ opgen lint --static ops.cpp --extend-select missing-device-guard
    ```

    Right:

    ```cpp
    __global__ void clear_kernel(float* x) { x[threadIdx.x] = 0; }

    void clear(at::Tensor x) {
      const c10::cuda::CUDAGuard guard(x.device());
      clear_kernel<<<1, 32, 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
    }

    TORCH_LIBRARY(demo, m) { m.def("clear(Tensor(a!) x) -> ()", &clear); }
    ```

    ```console
    $ opgen lint --static ops.cpp --extend-select missing-device-guard
    ```
    """
    if has_cpp_kernels(registry):
        from opgen.sources.cpp.launches import unguarded

        for launch in unguarded(registry):
            yield launch_finding(launch, launch.steps[0], "with no device guard", advice(launch.op))


def advice(op: Op) -> str:
    tensors = [each for each in op.schema.arguments if each.is_tensor]
    plain = [each.name for each in tensors if not (each.is_list or each.is_optional)]
    device = f"{plain[0]}.device()" if plain else "device"
    return f"begin with `const c10::cuda::CUDAGuard guard({device});`"
