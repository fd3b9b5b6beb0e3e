"""PyTorch tensors, called through a `TorchDispatchMode`."""

import ctypes
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils._python_dispatch import TorchDispatchMode

from opgen.backends.base import (
    MEMORY,
    Arguments,
    Backend,
    Buffer,
    Footprint,
    Interceptor,
    Keywords,
    Part,
    UnreadableTensorError,
    View,
    read_memory,
)
from opgen.backends.dialects import torch_dialect
from opgen.dtypes import DTYPES
from opgen.emulator import torch_device
from opgen.emulator.torch_device.waits import unjournalled
from opgen.inputs.strides import Shape

_CONSTANT_KINDS = {torch.dtype: "ScalarType", torch.layout: "Layout"} | {
    torch.memory_format: "MemoryFormat",
    torch.qscheme: "QScheme",
}
_PLAIN = frozenset({torch.Tensor, torch.nn.Parameter})
_Layout = tuple[int, Shape, Shape, str, int]
_SPARSE_PARTS = {
    torch.sparse_coo: ("_values", "_indices"),
    torch.sparse_csr: ("values", "crow_indices", "col_indices"),
    torch.sparse_bsr: ("values", "crow_indices", "col_indices"),
    torch.sparse_csc: ("values", "ccol_indices", "row_indices"),
    torch.sparse_bsc: ("values", "ccol_indices", "row_indices"),
}
_LAZY_VIEW_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.Conjugate).add(
    torch._C.DispatchKey.Negative
)


class _InterceptingMode(TorchDispatchMode):  # type: ignore[misc]
    target: Any
    interceptor: Interceptor

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Nothing is compiled here, and the wrapper that hides a mode from Dynamo is slow.
        return False

    def __torch_dispatch__(
        self, func: Any, types: object, args: Arguments = (), kwargs: Keywords | None = None
    ) -> Any:
        if func is not self.target:
            return func(*args, **(kwargs or {}))
        # A mode runs with these switched off, so a kernel's own conjugate views would read wrong.
        keys = torch._C._dispatch_tls_local_exclude_set() - _LAZY_VIEW_KEYS
        with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), keys):
            return self.interceptor(func, args, kwargs or {})


class TorchBackend(Backend):
    dtypes = tuple(name for name in DTYPES if hasattr(torch, name))
    resizes_out = True

    def __init__(self, device: str = "cpu") -> None:
        self.device = device
        self.is_emulated = device != "cpu" and torch_device.is_enabled()
        self.dialect = torch_dialect(device)
        self._mode = _InterceptingMode()

    def prepare(self) -> None:
        torch.set_num_threads(1)

    def encode(self, values: NDArray[Any], dtype: str) -> bytes:
        cast = torch.from_numpy(values.copy()).to(getattr(torch, dtype))
        return read_memory(cast.data_ptr(), cast.nbytes, 0, cast.nbytes)

    def decode(self, raw: bytes, dtype: str) -> Any:
        if dtype not in self.dtypes:
            return int.from_bytes(raw, "little")
        return self.values(torch.frombuffer(bytearray(raw), dtype=getattr(torch, dtype)))[0].item()

    def tensor(self, image: bytes | memoryview, view: View) -> Any:
        dtype, itemsize = getattr(torch, view.dtype), view.itemsize
        if isinstance(image, memoryview):
            buffer = torch.frombuffer(image, dtype=dtype)
        else:
            # torch's own allocation, because a kernel may resize it.
            device = self.device if self.is_emulated else "cpu"
            buffer = torch.empty(len(image) // itemsize, dtype=dtype, device=device)
            ctypes.memmove(buffer.data_ptr(), image, len(image))
            if device != self.device:
                buffer = buffer.to(self.device)
        strides = [stride // itemsize for stride in view.strides]
        return buffer.as_strided_(view.shape, strides, view.offset // itemsize)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def parts(self, tensor: Any) -> Sequence[Part]:
        try:
            if type(tensor) in _PLAIN:
                return self._parts(tensor)
            # A subclass that handles its own dispatch may have no memory behind its storage.
            if torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python):
                return ()
            with torch._C.DisableTorchFunction():
                return self._parts(tensor)
        except RuntimeError:  # It has no storage, or one that will not give its address.
            return ()

    def _parts(self, tensor: Any) -> Sequence[Part]:
        if tensor.is_nested:
            return self.parts(tensor.values())
        if tensor.layout is not torch.strided:
            getters = _SPARSE_PARTS.get(tensor.layout, ())
            return [part for name in getters for part in self.parts(getattr(tensor, name)())]
        device = "cpu" if _is_in_host_memory(tensor) else str(tensor.device)
        if device != "cpu" and not _is_readable(tensor):
            return ()
        storage = tensor.untyped_storage()
        buffer = _, address, size = storage._cdata, storage.data_ptr(), storage.nbytes()
        if size and not address:  # Such as the zeros that autograd never allocates.
            return ()
        geometry = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
        return (Part(View._make((*buffer, *_in_bytes(geometry)[0], device)), storage),)

    def buffer(self, tensor: Any) -> Buffer | None:
        if type(tensor) not in _PLAIN or not _is_in_host_memory(tensor):
            return None
        try:
            storage = tensor.untyped_storage()
            return storage._cdata, storage.data_ptr(), storage.nbytes()
        except RuntimeError:
            return None

    def footprint(self, tensor: Any, with_bytes: bool) -> Footprint | None:
        if type(tensor) not in _PLAIN or not _is_in_host_memory(tensor):
            return None
        try:
            storage = tensor.untyped_storage()
            address, size = storage.data_ptr(), storage.nbytes()
            geometry = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
        except RuntimeError:  # It is sparse, nested or opaque.
            return None
        _, start, stop = _in_bytes(geometry)
        if stop > size or (size and not address):
            return None
        memory = MEMORY[address + start : address + stop]
        image = memory.tobytes() if with_bytes else b""
        return (storage._cdata, address, size), image, (geometry, memory, storage)

    def is_unchanged(self, tensor: Any, footprint: Footprint) -> bool:
        buffer, image, (geometry, memory, _) = footprint
        storage = tensor.untyped_storage()
        return (
            buffer == (storage._cdata, storage.data_ptr(), storage.nbytes())
            and geometry == (tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype)
            # It is where it was, so it can be read. Unlike `==`, this compares it as one block.
            and (not image or image.startswith(memory))
        )

    def part_of(self, footprint: Footprint) -> Part:
        buffer, _, (geometry, _, storage) = footprint
        return Part(View._make((*buffer, *_in_bytes(geometry)[0], "cpu")), storage)

    def read(self, part: Part, start: int, stop: int) -> bytes:
        storage = part.owner
        if part.view.device == "cpu":
            return read_memory(storage.data_ptr(), storage.nbytes(), start, stop)
        whole = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        return bytes(whole[start:stop].cpu().numpy())

    def describe(self, tensor: Any) -> tuple[Shape, str, str]:
        dtype = _bare(tensor.dtype)
        if tensor.is_nested:
            return (), dtype, "nested"
        if tensor.is_quantized:
            return tuple(tensor.shape), "float32", dtype
        layout = "dense" if tensor.layout is torch.strided else _bare(tensor.layout).lstrip("_")
        return tuple(tensor.shape), dtype, layout

    def values(self, tensor: Any) -> NDArray[Any]:
        try:
            with unjournalled():
                return self._values(tensor)
        except (RuntimeError, TypeError, IndexError, ValueError) as error:
            raise UnreadableTensorError(str(error)) from error

    def _values(self, tensor: Any) -> NDArray[Any]:
        if tensor.is_nested:
            tensor = tensor.values()
        elif tensor.is_quantized:
            tensor = tensor.dequantize()
        elif tensor.layout is not torch.strided:
            tensor = tensor.to_dense()
        if tensor.is_complex():
            tensor = tensor.to(torch.complex128)
        elif tensor.is_floating_point():
            tensor = tensor.to(torch.float64)
        return np.array(tensor.numpy(force=True))

    def constant(self, value: Any) -> tuple[str, str] | None:
        if isinstance(value, torch.Generator):
            return "Generator", ""
        if isinstance(value, torch.device):
            return "Device", ""
        kind = _CONSTANT_KINDS.get(type(value))
        return (kind, _bare(value)) if kind else None

    def seed(self) -> None:
        torch.default_generator.manual_seed(0)
        if self.device != "cpu":
            torch.cuda.manual_seed_all(0)

    def random_state(self, generator: Any = None) -> object:
        if generator is None:
            state = self.random_state(torch.default_generator)
            return state if self.device == "cpu" else (state, torch.cuda.get_rng_state().tolist())
        if isinstance(generator, torch.Generator):
            raw = generator.get_state()
            return ctypes.string_at(raw.data_ptr(), raw.nbytes)
        return None

    def device_fault(self) -> str | None:
        try:
            if self.device != "cpu" and not self.is_emulated:
                torch.cuda.synchronize()
        except RuntimeError as error:
            return str(error).strip().partition("\n")[0]
        return None

    def call(
        self, function: Any, args: Arguments, kwargs: Keywords, interceptor: Interceptor
    ) -> Any:
        self._mode.target, self._mode.interceptor = function, interceptor
        with self._mode:
            return function(*args, **kwargs)


@lru_cache(4096)
def _in_bytes(geometry: tuple[int, Shape, Shape, Any]) -> tuple[_Layout, int, int]:
    """An offset, shape, strides and dtype as a `View` has them, and their extent."""
    offset, shape, strides, dtype = geometry
    size = dtype.itemsize
    layout = offset * size, tuple(shape), tuple(s * size for s in strides), _bare(dtype), size
    return layout, *View(0, 0, 0, *layout).extent()


def _is_in_host_memory(tensor: Any) -> bool:
    return bool(tensor.is_cpu or (tensor.is_cuda and torch_device.is_enabled()))


def _is_readable(tensor: Any) -> bool:
    """A copy to the host would break the capture of a CUDA graph."""
    return not (tensor.is_meta or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()))


@cache
def _bare(constant: object) -> str:
    return str(constant).removeprefix("torch.")
