"""Puts the parts of the emulated device into the running torch."""

from importlib.util import find_spec
from typing import Any

import torch

from opgen.emulator import journal
from opgen.emulator.extension import jit
from opgen.emulator.faults import NotCoveredError
from opgen.emulator.gpus import Gpu
from opgen.emulator.torch_device import bindings, cuda_only, library, older_torch, waits


def _on_host_wait(call: bytes) -> bool:
    return waits.note_wait(call.decode())


def _on_not_covered(construct: bytes) -> None:
    journal.record(NotCoveredError(construct.decode(), waits.calling_line()))


# The library holds only their addresses, so they must outlive `install`.
_CALLBACKS = library.OnHostWait(_on_host_wait), library.OnNotCovered(_on_not_covered)


def install(gpu: Gpu) -> None:
    _start_autograd()
    cuda_only.register()
    library.loaded().opgen_install(gpu.memory, *_CALLBACKS)
    bindings.install(gpu)
    older_torch.allow_cuda_generators()
    _compile_without_inductor()
    jit.install()
    if find_spec("triton"):
        from opgen.emulator.triton import driver

        driver.install(gpu)


def _start_autograd() -> None:
    """Its first pass starts a thread for each device, after which no forked child can use it."""
    with torch.inference_mode(False), torch.enable_grad():
        torch.ones((), requires_grad=True).backward()
    torch.autograd.set_multithreading_enabled(False)


def _compile_without_inductor() -> None:
    """Inductor loads the machine code of its CUDA kernels, so such a graph goes to `aot_eager`."""
    wrapper = torch._TorchCompileInductorWrapper
    inductor = wrapper.__call__

    def compile_graph(self: Any, graph: Any, inputs: list[Any], **options: Any) -> Any:
        values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
        if any(isinstance(value, torch.Tensor) and value.is_cuda for value in values):
            return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        return inductor(self, graph, inputs, **options)

    wrapper.__call__ = compile_graph
