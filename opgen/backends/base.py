"""What the engine needs from an array library."""

from __future__ import annotations

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from opgen.backends.dialects import Dialect
from opgen.inputs.strides import Shape

if TYPE_CHECKING:
    from numpy.typing import NDArray

Arguments = Sequence[Any]
Keywords = Mapping[str, Any]
# An identity, an address and a size, as a `View` has them.
Buffer = tuple[int, int, int]
# A tensor's buffer, the bytes of its extent, and whatever else the backend has noted of it.
Footprint = tuple[Buffer, bytes, Any]

# Stands in for a call that a mode has seen: it gets the function to go on with, and its arguments.
Interceptor = Callable[[Callable[..., Any], Arguments, Keywords], Any]


class View(NamedTuple):
    """Where a dense tensor's elements lie. `size`, `offset` and `strides` count bytes.

    `identity` tells buffers apart where addresses cannot: every empty one is at address 0.
    """

    identity: int
    address: int
    size: int
    offset: int
    shape: Shape
    strides: Shape
    dtype: str
    itemsize: int
    device: str = "cpu"

    def extent(self) -> tuple[int, int]:
        """The range of the buffer from the lowest element to the end of the highest."""
        below, above = _reach(self.shape, self.strides, self.itemsize)
        return self.offset + below, self.offset + above

    def shares_buffer(self, other: View) -> bool:
        return self.identity == other.identity or (
            self.address < other.address + other.size
            and other.address < self.address + self.size
            and self.device == other.device
            and bool(self.size and other.size)
        )


@lru_cache(4096)
def _reach(shape: Shape, strides: Shape, itemsize: int) -> tuple[int, int]:
    if 0 in shape:
        return 0, 0
    steps = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(step for step in steps if step < 0), itemsize + sum(s for s in steps if s > 0)


class Part(NamedTuple):
    """A dense piece of a tensor, and the object that keeps its buffer alive."""

    view: View
    owner: Any


class UnreadableTensorError(Exception):
    """The library gives no values for this tensor, as for one of packed bits."""


class Backend(ABC):
    """An array library on one device."""

    dialect: Dialect
    dtypes: tuple[str, ...]
    device = "cpu"
    is_emulated = False
    resizes_out = False
    negative_strides = False

    @abstractmethod
    def encode(self, values: NDArray[Any], dtype: str) -> bytes:
        """The bytes of `values` after a cast to `dtype`."""

    @abstractmethod
    def decode(self, raw: bytes, dtype: str) -> Any:
        """One element, as a Python number."""

    @abstractmethod
    def tensor(self, image: bytes | memoryview, view: View) -> Any:
        """A tensor in a copy of `image`, or in its very memory if it is a memoryview."""

    @abstractmethod
    def is_tensor(self, value: object) -> bool: ...

    @abstractmethod
    def parts(self, tensor: Any) -> Sequence[Part]:
        """The memory of a tensor: one part if it is dense, none if it has no memory to read."""

    @abstractmethod
    def read(self, part: Part, start: int, stop: int) -> bytes:
        """A range of the part's buffer as it is now, cut short where the buffer ends."""

    @abstractmethod
    def describe(self, tensor: Any) -> tuple[Shape, str, str]:
        """The shape, dtype and layout of a tensor."""

    @abstractmethod
    def values(self, tensor: Any) -> NDArray[Any]:
        """A copy of the elements, in a dtype that holds them exactly."""

    @abstractmethod
    def constant(self, value: object) -> tuple[str, str] | None:
        """The kind and name under which `dialect.constants` spells a value, if it does."""

    @abstractmethod
    def seed(self) -> None:
        """Put the default generator in its starting state."""

    @abstractmethod
    def random_state(self, generator: Any = None) -> object:
        """The state of one of this library's generators, or of the default one; else None."""

    @abstractmethod
    def call(
        self, function: Any, args: Arguments, kwargs: Keywords, interceptor: Interceptor
    ) -> Any:
        """Call an op under a dispatch mode, which hands the call to `interceptor`."""

    # A shortcut for dense tensors on the host, which a backend need not offer.

    def footprint(self, tensor: Any, with_bytes: bool) -> Footprint | None:
        """What `parts` and `read` would tell, at less cost. None for any other value."""
        return None

    def buffer(self, tensor: Any) -> Buffer | None:
        return None

    def is_unchanged(self, tensor: Any, footprint: Footprint) -> bool:
        return False

    def part_of(self, footprint: Footprint) -> Part:
        """The tensor's memory as it was when the footprint was taken."""
        raise NotImplementedError

    def prepare(self) -> None:  # noqa: B027
        """Set up a new process that will call kernels."""

    def device_fault(self) -> str | None:
        """Wait for the device. Returns the error with which it fails every call from now on."""
        return None


# This process's memory by address. A slice costs less than a foreign call, and copies nothing.
MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0)).cast("B")


def read_memory(address: int, size: int, start: int, stop: int) -> bytes:
    """Bytes `start` to `stop` of a buffer in this process, cut short where it ends."""
    end = stop if stop < size else size
    return MEMORY[address + start : address + end].tobytes() if address else b""
