"""The record of what the emulated device did during one call.

    with Journal.of(x=x, out=out) as seen:
        op(x, out)
    seen.faults, seen.not_covered, seen.launches, seen.written()

The front ends write to it through `record`, `launched` and `stored`. Journals nest, and each one
that is open gets every entry, whichever thread makes it.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

from opgen.emulator import huge
from opgen.emulator.faults import FaultKind, KernelFault, SourceLine, UnavailableError

if TYPE_CHECKING:
    from opgen.emulator.triton.taint import Taint

DEFAULT_STREAM = 0

_Error = TypeVar("_Error", bound=KernelFault | UnavailableError)
_OPEN: list[Journal] = []


@dataclass(frozen=True)
class NamedTensor:
    """Where an argument of the call lies. `strides` count elements, as torch's do."""

    name: str
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def of(cls, name: str, array: Any) -> NamedTensor:
        """Describe a strided torch tensor or a NumPy array."""
        shape = tuple(array.shape)
        if hasattr(array, "data_ptr"):
            return cls(name, array.data_ptr(), shape, tuple(array.stride()), array.element_size())
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls(name, array.__array_interface__["data"][0], shape, strides, array.itemsize)

    def holds(self, address: int) -> bool:
        """Whether the byte belongs to an element, and not to a gap between two."""
        if 0 in self.shape:
            return False
        dims = list(zip(self.strides, self.shape, strict=True))
        lowest = sum(stride * (size - 1) for stride, size in dims if stride < 0)
        rest = (address - self.address) // self.itemsize - lowest
        for step, size in sorted(((abs(stride), size) for stride, size in dims), reverse=True):
            if step and rest > 0:
                rest -= min(rest // step, size - 1) * step
        return rest == 0


@dataclass(frozen=True)
class JournalEntry:
    """One launch: the device and the stream to which it went, and the line that made it."""

    kernel: str
    grid: tuple[int, ...]
    device: int = 0
    stream: int = DEFAULT_STREAM
    line: SourceLine | None = None


@dataclass(frozen=True)
class Store:
    """Stores to one array. The kernel wrote the bytes at `first` and `last`, and none beyond."""

    first: int
    last: int
    kernel: str
    line: SourceLine | None = None


@dataclass(frozen=True)
class Tuning:
    """A launch of an autotuned kernel: how many configurations it has, and which one ran."""

    kernel: str
    count: int
    winner: str
    line: SourceLine | None = None


@dataclass(eq=False)
class Journal:
    """It holds plain data, which can be pickled: no tensor, and no traceback.

    `was_stopped` says that a fault ended a launch, where C++ turns it into an error of its own.
    """

    tensors: tuple[NamedTensor, ...] = ()
    faults: list[KernelFault] = field(default_factory=list)
    not_covered: list[UnavailableError] = field(default_factory=list)
    launches: list[JournalEntry] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    tunings: list[Tuning] = field(default_factory=list)
    taints: list[Taint] = field(default_factory=list)
    was_stopped: bool = False

    @classmethod
    def of(cls, /, **arrays: Any) -> Journal:
        return cls(tuple(NamedTensor.of(name, array) for name, array in arrays.items()))

    def __enter__(self) -> Self:
        _OPEN.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _OPEN.remove(self)

    def written(self) -> dict[str, Store]:
        """The first store to each named tensor, even if it left the same value there."""
        found: dict[str, Store] = {}
        for store in self.stores:
            for tensor in self.tensors:
                if tensor.holds(store.first) or tensor.holds(store.last):
                    found.setdefault(tensor.name, store)
        return found

    def returned(self, results: Iterable[NamedTensor]) -> None:
        """Make a fault of each taint that is in a result or an argument, which must be alive."""
        outputs = (*results, *self.tensors)
        for fault in dict.fromkeys(taint.fault for taint in self.taints if taint.reaches(outputs)):
            self.add_error(fault)

    def tensor_at(self, address: int) -> NamedTensor | None:
        """The tensor that starts at `address`, or else one that has an element there."""
        starting = (tensor for tensor in self.tensors if tensor.address == address)
        holding = (tensor for tensor in self.tensors if tensor.holds(address))
        return next(starting, None) or next(holding, None)

    def with_argument(self, fault: KernelFault) -> KernelFault:
        """A copy of the fault that names its tensor as this journal does."""
        fault = copy.copy(fault)
        if self.tensors and fault.address is not None:
            tensor = self.tensor_at(fault.address)
            fault.argument = tensor.name if tensor else None
        return fault

    def add_error(self, error: KernelFault | UnavailableError) -> None:
        if isinstance(error, UnavailableError):
            self.not_covered.append(copy.copy(error))
        else:
            self.faults.append(self.with_argument(error))

    def add_launch(self, launch: JournalEntry) -> None:
        self.launches.append(launch)


def is_open() -> bool:
    """Whether anyone is listening. If not, a front end may skip the work behind a warning."""
    return bool(_OPEN)


def abandon_all() -> None:
    """For a forked process, whose launches are no part of what its parent was listening to."""
    _OPEN.clear()


def named_tensors() -> tuple[NamedTensor, ...]:
    """The arguments of the innermost call."""
    return _OPEN[-1].tensors if _OPEN else ()


def tensor_at(address: int) -> NamedTensor | None:
    """The argument of the innermost call that lies at `address`."""
    return _OPEN[-1].tensor_at(address) if _OPEN else None


def record(error: _Error) -> _Error:
    """Note a fault, or a gap in the emulator. To stop the launch too, `raise record(error)`."""
    for journal in _OPEN:
        journal.add_error(error)
    return error


def launched(
    launch: JournalEntry, current_stream: int = DEFAULT_STREAM, memory_devices: Iterable[int] = ()
) -> None:
    """Note a launch, and whether it went to the wrong stream or the wrong device.

    `current_stream` is that of the launch's device, and `memory_devices` hold its arguments.
    """
    huge.take_step()
    for journal in _OPEN:
        journal.add_launch(launch)
    if launch.stream == DEFAULT_STREAM and current_stream != DEFAULT_STREAM:
        summary = f"{launch.kernel} is launched on the default stream while another is current"
        record(KernelFault(FaultKind.DEFAULT_STREAM, summary, line=launch.line))
    devices = set(memory_devices)
    if devices and launch.device not in devices:
        summary = f"{launch.kernel} is launched on cuda:{launch.device}, "
        summary += f"and its tensors are on cuda:{min(devices)}"
        record(KernelFault(FaultKind.MISSING_DEVICE_GUARD, summary, line=launch.line))


def stopped() -> None:
    for journal in _OPEN:
        journal.was_stopped = True


def stored(store: Store) -> None:
    for journal in _OPEN:
        journal.stores.append(store)


def taints() -> list[Taint]:
    """Those that the launches of the innermost call have made so far."""
    return _OPEN[-1].taints if _OPEN else []


def tainted(taint: Taint) -> None:
    for journal in _OPEN:
        journal.taints.append(taint)


def tuned(tuning: Tuning) -> None:
    for journal in _OPEN:
        journal.tunings.append(tuning)
