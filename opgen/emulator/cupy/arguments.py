"""Packs a launch's arguments as CuPy does, and refuses one that does not fit its parameter.

The driver copies as many bytes as a parameter has, and converts nothing.
"""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from opgen.emulator.cupy.array import DeviceArray
from opgen.emulator.faults import LaunchError
from opgen.emulator.memory import Allocation, MemoryPointer, address_of
from opgen.runtime.cuda.program import ON_HOST

_POINTER_BYTES = 8


class Category(IntEnum):
    POINTER = 0
    INTEGER = 1
    FLOATING = 2
    STRUCT = 3


class KernelParameter(ctypes.Structure):
    """A kernel's parameter, as entry.h describes it."""

    _fields_ = (("category", ctypes.c_int), ("size", ctypes.c_int))

    def __str__(self) -> str:
        if self.category == Category.POINTER:
            return "a pointer"
        if self.category == Category.FLOATING:
            return "a `float`" if self.size == 4 else "a `double`"
        noun = "an integer" if self.category == Category.INTEGER else "a struct"
        return f"{noun} of {self.size} {'bytes' if self.size > 1 else 'byte'}"


@dataclass(frozen=True)
class PackedArgument:
    """The bytes that a kernel is given, and the memory to which they point, if any."""

    packed: bytes
    memory: Allocation | None = None


def pack(
    kernel: str, parameters: Sequence[KernelParameter], values: Sequence[Any]
) -> list[PackedArgument]:
    """Pack each argument for its parameter. Further ones are ignored, as on a device."""
    if len(values) < len(parameters):
        raise LaunchError(f"{kernel} takes {len(parameters)} arguments, and is given {len(values)}")
    return [
        _packed(f"argument {position} of {kernel}", parameter, value)
        for position, (parameter, value) in enumerate(zip(parameters, values, strict=False), 1)
    ]


def _packed(where: str, parameter: KernelParameter, value: Any) -> PackedArgument:
    # Outside a CuPy kernel there is no other kind of array, so NumPy's are the device's.
    if isinstance(value, np.ndarray) and not value.dtype.names and not ON_HOST.get():
        memory = Allocation.around(value)
        value = MemoryPointer(memory, address_of(value) - memory.start)
    elif isinstance(value, DeviceArray):
        value = value.data
    if value is None or isinstance(value, MemoryPointer):
        if parameter.size != _POINTER_BYTES or parameter.category == Category.FLOATING:
            given = "None" if value is None else "an array, which is passed as a pointer"
            raise LaunchError(f"{where} is {given}, but its parameter is {parameter}")
        address = value.address if value else 0
        return PackedArgument(np.uintp(address).tobytes(), value.mem if value else None)
    if isinstance(value, np.ndarray) and (
        value.size != 1 or parameter.category == Category.POINTER
    ):
        raise LaunchError(f"{where} is a NumPy array, which is not on the device")
    if not isinstance(value, int | float | complex | np.generic | np.ndarray):
        raise LaunchError(f"{where} is a {type(value).__name__}, which CuPy cannot pass")
    number = np.asarray(value)
    if not _fits(number.dtype, parameter):
        given = f"a struct of {number.itemsize} bytes" if number.dtype.names else number.dtype.name
        if not isinstance(value, np.generic | np.ndarray):
            given = f"a Python {type(value).__name__}, which is passed as {given}"
        raise LaunchError(f"{where} is {given}, but its parameter is {parameter}")
    return PackedArgument(number.tobytes().ljust(parameter.size, b"\0"))


def _fits(dtype: np.dtype[Any], parameter: KernelParameter) -> bool:
    if parameter.category == Category.FLOATING:
        return dtype.kind == "f" and dtype.itemsize == parameter.size
    if dtype.kind in "biu":  # The low bytes come first, so a wider integer serves.
        return bool(dtype.itemsize >= parameter.size)
    if parameter.category != Category.STRUCT:
        return False
    if dtype.names:  # It may lack the padding at the struct's end.
        return bool(dtype.itemsize + -dtype.itemsize % _POINTER_BYTES >= parameter.size)
    return bool(dtype.itemsize == parameter.size)
