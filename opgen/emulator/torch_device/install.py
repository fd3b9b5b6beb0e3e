"""Puts the parts of the emulated device into the running torch."""

import torch

from opgen.emulator import journal
from opgen.emulator.faults import NotCoveredError
from opgen.emulator.gpus import Gpu
from opgen.emulator.torch_device import bindings, library, waits


@library.OnHostWait
def _on_host_wait(call: bytes) -> bool:
    return waits.note_wait(call.decode())


@library.OnNotCovered
def _on_not_covered(construct: bytes) -> None:
    journal.record(NotCoveredError(construct.decode(), waits.calling_line()))


def install(gpu: Gpu) -> None:
    _start_autograd()
    library.loaded().opgen_install(gpu.memory, _on_host_wait, _on_not_covered)
    bindings.install(gpu)


def _start_autograd() -> None:
    """Its first pass starts a thread for each device, after which no forked child can use it."""
    with torch.inference_mode(False), torch.enable_grad():
        torch.ones((), requires_grad=True).backward()
    torch.autograd.set_multithreading_enabled(False)
