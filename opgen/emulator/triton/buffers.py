"""The tensors that a launch is given, as ranges of host memory."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opgen.emulator import journal
from opgen.emulator.torch_device import library
from opgen.emulator.triton.dataflow import Access
from opgen.runtime.arrays import Array
from opgen.runtime.dtypes import DType


@dataclass(eq=False)
class Storage:
    """One allocation. `original` is a copy from before the launch first changed it."""

    start: int
    size: int
    original: Array | None = None
    _views: dict[DType, Array] = field(default_factory=dict)

    @cached_property
    def bytes(self) -> Array:
        memory: Any = (ctypes.c_char * self.size).from_address(self.start)
        return np.frombuffer(memory, np.uint8)

    def view(self, dtype: DType) -> Array:
        if dtype not in self._views:
            self._views[dtype] = self.typed(self.bytes, dtype)
        return self._views[dtype]

    def typed(self, contents: Array, dtype: DType) -> Array:
        """The whole elements in `contents`, which are this memory's bytes or a copy of them."""
        return contents[: self.size - self.size % dtype.itemsize].view(dtype)

    def indices(self, addresses: Array, dtype: DType) -> Array:
        indices: Array = addresses - self.start
        indices >>= dtype.itemsize.bit_length() - 1
        return indices

    def holds(self, addresses: Array, width: int) -> Array:
        inside: Array = (addresses >= self.start) & (addresses <= self.start + self.size - width)
        return inside


@dataclass(eq=False)
class Buffer:
    """What a pointer that is passed to a kernel may reach: the elements of its tensor."""

    parameter: str
    storage: Storage
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    def __post_init__(self) -> None:
        self.has_gaps, reach = False, 0 if 0 in self.shape else 1
        for stride, size in sorted(zip(self.strides, self.shape, strict=True)):
            if size > 1 and reach:
                self.has_gaps |= stride > reach
                reach += stride * (size - 1)
        self.end = self.address + reach * self.itemsize

    @classmethod
    def over(cls, storage: Storage, parameter: str = "") -> Buffer:
        """All of an allocation, for a pointer that came as a number."""
        return cls(parameter, storage, storage.start, (storage.size,), (1,), 1)

    def holds_all(self, addresses: Array, width: int) -> bool:
        if self.has_gaps:
            return bool(self.holds(addresses, width).all())
        return bool(self.address <= addresses.min() and addresses.max() <= self.end - width)

    def spans(self, addresses: Array, width: int) -> Array:
        inside: Array = (addresses >= self.address) & (addresses <= self.end - width)
        return inside

    def holds(self, addresses: Array, width: int) -> Array:
        inside = self.spans(addresses, width)
        if self.has_gaps:
            for byte in range(0, width, self.itemsize):
                places = (addresses + (byte - self.address)) // self.itemsize
                inside &= self._is_element.take(places, mode="clip")
        return inside

    def distance(self, address: int) -> int:
        return max(self.address - address, address - self.end + 1, 0)

    @cached_property
    def _is_element(self) -> Array:
        flags = np.zeros((self.end - self.address) // self.itemsize, bool)
        as_strided(flags, self.shape, self.strides)[...] = True
        return flags

    @property
    def name(self) -> str:
        """The op's own name for the tensor, if it has one."""
        tensor = journal.tensor_at(self.address)
        if tensor and tensor.address == self.address:
            return f"`{tensor.name}`"
        if tensor:
            return f"a view of `{tensor.name}`"
        return f"the kernel's `{self.parameter}`" if self.parameter else "a tensor"

    def inside(self, address: int) -> str:
        unit = "element" if self.parameter else "byte"
        return f"{unit} {(address - self.address) // self.itemsize} of {self.name}"

    def outside(self, address: int) -> str:
        offset = (address - self.address) // self.itemsize
        layout = f"shape {list(self.shape)}"
        if self.has_gaps or 0 in self.strides:
            layout += f" and strides {list(self.strides)}"
        if self.has_gaps and self.address <= address < self.end:
            return f"a gap at offset {offset} of {self.name}, which has {layout}"
        return f"offset {offset} of {self.name}, which has {layout}"


class Reach:
    """The buffers of one launch, and which of them each access may touch."""

    def __init__(self) -> None:
        self.passed: dict[int, Buffer] = {}
        self.devices: set[int] = set()
        self.storages: dict[int, Storage] = {}
        self._loose: dict[Storage, Buffer] = {}

    def add(self, position: int, parameter: str, pointer: Any) -> int:
        """Take a tensor, or whatever else Triton accepts for a pointer, and give its address."""
        address = pointer if isinstance(pointer, int) else int(pointer.data_ptr())
        storage = self._storage_at(address) if address else Storage(0, 0)
        if storage is None:
            raise ValueError(
                f"Pointer argument `{parameter}` cannot be accessed from Triton (cpu tensor?)"
            )
        if hasattr(pointer, "stride"):
            layout = tuple(pointer.shape), tuple(pointer.stride()), pointer.element_size()
            self.passed[position] = Buffer(parameter, storage, address, *layout)
        else:
            self.passed[position] = Buffer.over(storage, parameter)
        return address

    def candidates(self, access: Access, addresses: Array | None = None) -> list[Buffer]:
        """A pointer that was made from a number may reach any live allocation."""
        if access.roots is not None:
            return [self.passed[position] for position in access.roots]
        found = []
        while addresses is not None and len(addresses):
            storage = self._storage_at(int(addresses[0]))
            if storage is None:
                break
            found.append(self._loose.setdefault(storage, Buffer.over(storage)))
            addresses = addresses[1:][~storage.holds(addresses[1:], 1)]
        return found

    def may(self, access: Access, storage: Storage) -> bool:
        return access.roots is None or any(x.storage is storage for x in self.candidates(access))

    def _storage_at(self, address: int) -> Storage | None:
        block = library.block_at(address)
        if block is None:
            return None
        if block.device != library.PINNED:
            self.devices.add(block.device)
        return self.storages.setdefault(block.start, Storage(block.start, block.size))
