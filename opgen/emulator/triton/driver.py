"""Makes Triton launch its kernels on the emulated device."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import triton
from triton.backends.compiler import GPUTarget

from opgen.emulator import journal
from opgen.emulator.faults import NotCoveredError
from opgen.emulator.gpus import Gpu
from opgen.emulator.torch_device import library
from opgen.emulator.torch_device.waits import calling_line

_WARP_SIZE = 32
_OLDEST = 3, 5


class EmulatedDriver:
    """What Triton and its users ask of `triton.runtime.driver.active`."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.utils = SimpleNamespace(get_device_properties=self._properties)
        self.get_current_device = library.current_device
        self.get_current_stream = library.current_stream
        self.set_current_device = torch.cuda.set_device
        self.get_device_capability = torch.cuda.get_device_capability

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        major, minor = self._gpu.capability
        return GPUTarget("cuda", 10 * major + minor, _WARP_SIZE)

    def get_active_torch_device(self) -> Any:
        return torch.device("cuda", library.current_device())

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _run_once

    def get_empty_cache_for_benchmark(self) -> Any:
        return torch.empty(0, device="cuda")

    def clear_cache(self, cache: Any) -> None:
        """Time on the host says nothing of a GPU's, with or without a cold cache."""

    def _properties(self, device: int) -> dict[str, int]:
        return {
            "max_shared_mem": self._gpu.shared_memory,
            "multiprocessor_count": self._gpu.multiprocessors,
            "max_num_regs": 1 << 16,
            "warpSize": _WARP_SIZE,
            # Only models of performance read these. They are an H100's, in kHz and bits.
            "sm_clock_rate": 1_980_000,
            "mem_clock_rate": 2_619_000,
            "mem_bus_width": 5120,
        }


def _run_once(launch: Callable[[], None], quantiles: Sequence[float], **_: Any) -> list[float]:
    launch()
    return [1.0] * len(quantiles)


def _compile(*arguments: Any, **options: Any) -> Any:
    from opgen.emulator.triton.compiler import compile_kernel

    return compile_kernel(*arguments, **options)


def _refuse_old_release(*arguments: Any, **options: Any) -> NoReturn:
    needed = ".".join(map(str, _OLDEST))
    construct = f"Triton {triton.__version__} (install {needed} or later)"
    raise journal.record(NotCoveredError(construct, calling_line()))


def install(gpu: Gpu) -> None:
    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST:
        triton.runtime.driver.set_active(EmulatedDriver(gpu))
        triton.JITFunction.run = _refuse_old_release
        return
    from opgen.emulator.triton import autotune

    # Triton's interpreter would run the kernels past the sanitizer.
    triton.knobs.runtime.interpret = False
    triton.runtime.driver.set_active(EmulatedDriver(gpu))
    triton.compile = triton.compiler.compile = _compile
    autotune.install()
