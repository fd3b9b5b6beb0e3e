"""What a CUDA build adds to `torch._C`. With it, the Python in `torch.cuda` runs as it is."""

import importlib
import uuid
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from opgen.emulator import journal
from opgen.emulator.gpus import Gpu
from opgen.emulator.limits import MAX_THREADS
from opgen.emulator.torch_device import allocator, library, waits
from opgen.emulator.torch_device.streams import CUDA, EventBase, StreamBase
from opgen.runtime.cuda.program import DEFAULT_SHARED_BYTES

_CUDA_VERSION = 12, 9


def install(gpu: Gpu) -> None:
    functions = _devices_and_streams(gpu) | allocator.bindings(gpu)
    for name, function in functions.items():
        setattr(torch._C, name, function)
    torch._C._has_cuda = True
    torch._C._CudaStreamBase, torch._C._CudaEventBase = StreamBase, EventBase
    torch._C._CudaDeviceProperties = SimpleNamespace
    torch.version.cuda = "{}.{}".format(*_CUDA_VERSION)

    # `torch.cuda` took these from `torch._C` when it was imported.
    cuda, streams = torch.cuda, importlib.reload(torch.cuda.streams)
    cuda.Stream, cuda.ExternalStream = streams.Stream, streams.ExternalStream
    cuda.Event = streams.Event
    cuda._exchange_device = torch._C._cuda_exchangeDevice
    cuda._maybe_exchange_device = torch._C._cuda_maybeExchangeDevice
    cuda._get_device_properties = lambda index: _properties(gpu, index)
    cuda._cudart = _runtime(gpu)
    cuda.nvtx._nvtx = _Ignored()
    cuda.graphs._cuda_isCurrentStreamCapturing = lambda: False
    cuda.graphs._graph_pool_handle = _refusal("CUDA graphs")
    cuda.CUDAGraph.__new__ = _refusal("CUDA graphs")
    cuda.default_generators = tuple(
        torch.ops._opgen.default_generator(index).manual_seed(torch.initial_seed())
        for index in range(library.DEVICE_COUNT)
    )
    cuda._cached_device_count = library.DEVICE_COUNT
    cuda._initialized = True
    cuda._CudaDeviceProperties = SimpleNamespace
    allocator.allow_cuda_storages()
    _allow_legacy_constructors()
    _profile_the_host_alone()


def _devices_and_streams(gpu: Gpu) -> dict[str, Callable[..., Any]]:
    def set_stream(stream_id: int, device_index: int, device_type: int) -> None:
        library.exchange_device(device_index)
        library.loaded().opgen_set_stream(device_index, stream_id)

    def stream(index: int, handle: Callable[[int], int]) -> tuple[int, int, int]:
        index = library.current_device() if index < 0 else index
        return handle(index), index, CUDA

    return {
        "_cuda_init": _nothing,
        "_cuda_getDeviceCount": lambda: library.DEVICE_COUNT,
        "_cuda_getDevice": library.current_device,
        # Dynamo tells these apart by identity.
        "_cuda_setDevice": lambda index: library.exchange_device(index),
        "_cuda_exchangeDevice": lambda index: library.exchange_device(index),
        "_cuda_maybeExchangeDevice": lambda index: library.exchange_device(index),
        "_cuda_hasPrimaryContext": lambda index: True,
        "_cuda_canDeviceAccessPeer": lambda index, peer: index != peer,
        "_cuda_getArchFlags": lambda: "sm_{}{}".format(*gpu.capability),
        "_cuda_getCompiledVersion": lambda: _CUDA_VERSION[0] * 1000 + _CUDA_VERSION[1] * 10,
        "_cuda_getCurrentStream": lambda index: stream(index, library.current_stream),
        "_cuda_getDefaultStream": lambda index: stream(index, lambda _: journal.DEFAULT_STREAM),
        "_cuda_getStreamFromExternal": lambda handle, index: stream(index, lambda _: handle),
        "_cuda_getCurrentRawStream": library.current_stream,
        "_cuda_setStream": set_stream,
        "_cuda_isCurrentStreamCapturing": lambda: False,
        "_cuda_synchronize": lambda: waits.host_waits("synchronize()"),
        "_cuda_get_sync_debug_mode": waits.sync_debug_mode,
        "_cuda_set_sync_debug_mode": waits.set_sync_debug_mode,
        "_cuda_sleep": _nothing,
        "_cuda_clearCublasWorkspaces": _nothing,
        "_cuda_tunableop_is_enabled": lambda: False,
        **dict.fromkeys(("_scatter", "_broadcast_coalesced", "_gather"), _refusal("DataParallel")),
        "_cuda_getCurrentBlasHandle": _refusal("cuBLAS"),
        "_cuda_jiterator_compile_and_launch_kernel": _refusal("the jiterator"),
    }


def _runtime(gpu: Gpu) -> SimpleNamespace:
    """What `torch.cuda.cudart()` returns."""
    return SimpleNamespace(
        cudaError=SimpleNamespace(success=0),
        cudaMemGetInfo=lambda index: allocator.free_and_total(gpu, index),
        cudaProfilerStart=lambda: 0,
        cudaProfilerStop=lambda: 0,
    )


def _properties(gpu: Gpu, index: int) -> SimpleNamespace:
    # From capability 8.0 on, the driver keeps 1 KiB of a multiprocessor's shared memory.
    reserved = 1024 if gpu.capability >= (8, 0) else 0
    return SimpleNamespace(
        name=gpu.name,
        gcnArchName=gpu.name,
        major=gpu.capability[0],
        minor=gpu.capability[1],
        total_memory=gpu.memory,
        L2_cache_size=gpu.l2_cache,
        multi_processor_count=gpu.multiprocessors,
        max_threads_per_multi_processor=gpu.threads_per_multiprocessor,
        max_threads_per_block=MAX_THREADS,
        regs_per_multiprocessor=1 << 16,
        warp_size=32,
        shared_memory_per_block=DEFAULT_SHARED_BYTES,
        shared_memory_per_block_optin=gpu.shared_memory,
        shared_memory_per_multiprocessor=gpu.shared_memory + reserved,
        is_integrated=0,
        is_multi_gpu_board=0,
        uuid=uuid.UUID(int=index),
        pci_bus_id=index,
        pci_device_id=0,
        pci_domain_id=0,
    )


class _LegacyType(type):
    """The type of `torch.cuda.FloatTensor` and its like, which a CPU build refuses to call."""

    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device=device or "cuda").new(*args)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.is_cuda and value.dtype == cls.dtype


def _allow_legacy_constructors() -> None:
    for name, old in list(vars(torch.cuda).items()):
        if type(old) is type(torch.FloatTensor):
            # `Tensor.type()` knows such a class by its full name.
            fields = {"dtype": old.dtype, "layout": old.layout, "is_cuda": True, "is_sparse": False}
            setattr(torch.cuda, name, _LegacyType(f"torch.cuda.{name}", (), fields))


def _profile_the_host_alone() -> None:
    """Asked to time the device, a CPU build prints a stack trace for each op."""
    profile = torch.autograd.profiler.profile
    start = profile.__init__

    def on_host(self: Any, *args: Any, **options: Any) -> None:
        start(self, *args, **options | {"use_cuda": False, "use_device": None, "use_cpu": True})

    profile.__init__ = on_host


class _Ignored:
    """Stands for NVTX, whose marks only a profiler sees."""

    def __getattr__(self, name: str) -> Callable[..., int]:
        return lambda *args: 0


def _nothing(*args: Any) -> None:
    pass


def _refusal(construct: str) -> Callable[..., NoReturn]:
    return lambda *args, **kwargs: waits.not_covered(construct)
