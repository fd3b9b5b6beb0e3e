"""What torch asks of its caching allocator. This one keeps nothing that has been freed."""

from collections.abc import Callable
from typing import Any

import torch

from opgen.emulator.gpus import Gpu
from opgen.emulator.torch_device import library

_BYTES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_UNCOUNTED = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_EVENTS = ("num_alloc_retries", "num_ooms", "num_device_alloc", "num_device_free")
_WITHOUT_EFFECT = (
    *("_cuda_emptyCache", "_cuda_ipc_collect", "_cuda_setMemoryFraction", "_host_emptyCache"),
    *("_cuda_record_memory_history", "_cuda_record_memory_history_legacy"),
    *("_set_cached_tensors_enabled", "_accelerator_emptyCache", "_accelerator_emptyHostCache"),
)


def bindings(gpu: Gpu) -> dict[str, Callable[..., Any]]:
    return {
        **dict.fromkeys(_WITHOUT_EFFECT, lambda *args: None),
        "_cuda_memoryStats": _statistics,
        "_cuda_resetPeakMemoryStats": _reset_peak,
        "_cuda_resetAccumulatedMemoryStats": _reset_accumulated,
        "_cuda_memorySnapshot": lambda *args: {"segments": [], "device_traces": []},
        "_cuda_getMemoryFraction": lambda index: 1.0,
        "_cuda_getAllocatorBackend": lambda: "native",
        "_cuda_CUDAAllocator_AllocatorState": object,
        "_accelerator_isAllocatorInitialized": lambda: True,
        "_accelerator_getDeviceStats": _statistics,
        "_accelerator_resetPeakStats": _reset_peak,
        "_accelerator_resetAccumulatedStats": _reset_accumulated,
        "_accelerator_getMemoryInfo": lambda index: free_and_total(gpu, index),
    }


def free_and_total(gpu: Gpu, index: int) -> tuple[int, int]:
    return gpu.memory - library.usage(index).current, gpu.memory


def _statistics(index: int) -> dict[str, Any]:
    """Every key that torch reads is there, though only bytes are counted."""
    usage = library.usage(index)
    used = {"current": usage.current, "peak": usage.peak, "allocated": usage.allocated}
    used["freed"] = usage.allocated - usage.current
    none = dict.fromkeys(used, 0)
    return {
        **{key: {"all": used, "large_pool": used, "small_pool": none} for key in _BYTES},
        **{key: {"all": none, "large_pool": none, "small_pool": none} for key in _UNCOUNTED},
        **dict.fromkeys(("oversize_allocations", "oversize_segments"), none),
        **dict.fromkeys(_EVENTS, 0),
    }


def _reset_peak(index: int) -> None:
    library.usage(index).peak = library.usage(index).current


def _reset_accumulated(index: int) -> None:
    library.usage(index).allocated = library.usage(index).current


def allow_cuda_storages() -> None:
    """`deepcopy` and `torch.load` make a storage by itself, which a CPU build refuses for CUDA."""
    storage_class = torch.UntypedStorage
    create, resize = storage_class.__new__, storage_class.resize_

    def new(cls: type, *args: Any, **kwargs: Any) -> Any:
        device = kwargs.get("device")
        if device is None or torch.device(device).type != "cuda":
            return create(cls, *args, **kwargs)
        content = args[0] if args else 0
        make = torch.empty if isinstance(content, int) else torch.tensor
        with torch._C._DisableTorchDispatch():
            return make(content, dtype=torch.uint8, device=device).untyped_storage()

    def resize_(self: Any, size: int) -> Any:
        if self.device.type != "cuda" or not self.resizable():
            return resize(self, size)
        if not library.loaded().opgen_resize_storage(self._cdata, size):
            raise torch.cuda.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes")
        return self

    storage_class.__new__, storage_class.resize_ = staticmethod(new), resize_
