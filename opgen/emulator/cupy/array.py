"""An array in NumPy's memory that does what `cupy.ndarray` does, and refuses what it refuses."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opgen.emulator import huge
from opgen.emulator.cupy.device import Device
from opgen.emulator.cupy.installed import cupy_lacks
from opgen.emulator.cupy.numerics import cast_as_on_device, flushed, flushed_operands
from opgen.emulator.cupy.restrictions import DELEGATING, check_call, check_ufunc
from opgen.emulator.cupy.skipping import called, refuse_if_large
from opgen.emulator.faults import UnavailableError
from opgen.emulator.memory import Allocation, MemoryPointer, address_of, allocate
from opgen.runtime.arrays import Array, leaves

# The public attributes of `cupy.ndarray`, by how the stand-in serves them.
_PLAIN = {"dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"}
_PLAIN |= {"dump", "dumps", "tobytes", "tofile", "tolist"}
_VIEWS = {"T", "imag", "mT", "real"}
_VIEW_METHODS = {"diagonal", "ravel", "reshape", "squeeze", "swapaxes", "transpose", "view"}
_METHODS = {
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "astype", "byteswap", "choose"),
    *("clip", "compress", "conj", "conjugate", "copy", "cumprod", "cumsum", "dot", "fill"),
    *("flatten", "max", "mean", "min", "nonzero", "partition", "prod", "ptp", "put", "repeat"),
    *("round", "searchsorted", "sort", "std", "sum", "take", "trace", "var"),
}
_DEVICE_ONLY = {
    *("cstruct", "mdspan", "reduced_view", "scatter_add", "scatter_max", "scatter_min"),
    *("toDlpack", "__cuda_array_interface__", "__dlpack__", "__dlpack_device__"),
}
_CASTING = {"array", "asanyarray", "asarray", "ascontiguousarray", "asfortranarray", "astype"}
# A new array of CuPy's is in C order, unless it comes from one of these or an `order` is given.
_KEEPS_ORDER = {
    *("array", "asanyarray", "asarray", "asfortranarray", "astype", "copy", "full_like", "ones"),
    *("ones_like", "require", "zeros", "zeros_like"),
}


class DeviceArray(NDArrayOperatorsMixin):
    """The stand-in for `cupy.ndarray`.

    It is no subclass of NumPy's, so that `np.asarray` fails on it as it would on a device.
    """

    __slots__ = ("_host", "_memory")
    __hash__ = None  # type: ignore[assignment]
    device = Device()

    def __init__(
        self,
        shape: Any,
        dtype: Any = float,
        memptr: MemoryPointer | None = None,
        strides: Any = None,
        order: Any = "C",
    ) -> None:
        if memptr is None:
            self._host, self._memory = allocate(called(np.empty, shape, dtype, order), copy=False)
            return
        self._memory = memory = memptr.mem
        buffer = (ctypes.c_char * memory.size).from_address(memory.start)
        vars(buffer)["owner"] = memory
        offset = memptr.address - memory.start
        self._host = np.ndarray(shape, dtype, memoryview(buffer), offset, strides, order)

    @classmethod
    def over(cls, host: Array, memory: Allocation) -> DeviceArray:
        array = cls.__new__(cls)
        array._host, array._memory = host, memory
        return array

    @property
    def data(self) -> MemoryPointer:
        return MemoryPointer(self._memory, address_of(self._host) - self._memory.start)

    @property
    def base(self) -> DeviceArray | None:
        raise UnavailableError("`cupy.ndarray.base` cannot run on the host")

    @property
    def flags(self) -> _Flags:
        return _Flags(self._host.flags)

    def item(self) -> Any:
        return self._host.item()

    @property
    def flat(self) -> Any:
        self._memory.lend_to_numpy()
        return _Flat(self)

    def get(
        self, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
    ) -> Any:
        refuse_if_large(self._host)
        if out is None:
            return np.array(self._host, order=order)
        out[...] = self._host
        return out

    def set(self, arr: Array, stream: Any = None) -> None:
        self._memory.lend_to_numpy()
        np.copyto(self._host, arr, "no")

    def __getattr__(self, name: str) -> Any:
        if name in _PLAIN:
            return getattr(self._host, name)
        if name in _VIEWS:
            return _adopted(getattr(self._host, name), [self])
        if name in _VIEW_METHODS:
            return partial(self._view, name)
        if name in _METHODS:
            method = getattr(np.ndarray, name, None) or getattr(np, name)
            return partial(checked_call, "cupy.ndarray", method, self)
        if name in _DEVICE_ONLY:
            raise UnavailableError(f"`cupy.ndarray.{name}` cannot run on the host")
        raise AttributeError(f"'ndarray' object has no attribute '{name}'")

    def _view(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        check_call("cupy.ndarray", name, (self, *args), kwargs)
        return _adopted(called(getattr(np.ndarray, name), self._host, *args, **kwargs), [self])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__slots__:
            object.__setattr__(self, name, value)
        elif name == "shape":
            self._host = self._host.reshape(value)
        else:
            call(setattr, self, name, value)

    def __getitem__(self, index: Any) -> Any:
        parts = to_host(index if isinstance(index, tuple) else (index,), [])
        # With an ellipsis, NumPy too gives one element as a view of rank 0.
        if not any(part is ... for part in parts):
            parts += (...,)
        return _adopted(_indexing(self._host.__getitem__, parts), [self])

    def __setitem__(self, index: Any, value: Any) -> None:
        refuse_if_large(self._host)
        index = to_host(index, [])
        is_on_host = (
            isinstance(value, np.ndarray | list | tuple) and np.size(to_host(value, [])) > 1
        )
        if is_on_host and not _has_arrays(index):
            raise ValueError("values on the host were assigned to a CuPy array: use `cupy.asarray`")
        self._memory.lend_to_numpy()
        if isinstance(value, DeviceArray):
            value = cast_as_on_device(value._host, self.dtype)
        _indexing(self._host.__setitem__, index, to_host(value, []))

    def __len__(self) -> int:
        return len(self._host)

    def __iter__(self) -> Any:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._host)

    def __int__(self) -> int:
        return int(self._host.item())

    def __float__(self) -> float:
        return float(self._host.item())

    def __complex__(self) -> complex:
        return complex(self._host.item())

    def __format__(self, spec: str) -> str:
        return format(self._host, spec)

    def __repr__(self) -> str:
        return repr(self._host)

    def __reduce__(self) -> Any:
        return call, (np.array, self._host)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("NumPy was called on a CuPy array, which does not convert: use cupy")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return call_ufunc(ufunc, method, *inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        module = function.__module__.replace("numpy", "cupy", 1)
        if cupy_lacks(module, function.__name__):
            raise TypeError(f"NumPy's `{function.__name__}` was called on a CuPy array")
        return checked_call(module, function, *args, **kwargs)


class _Flags:
    def __init__(self, flags: Any) -> None:
        self.c_contiguous, self.f_contiguous = flags.c_contiguous, flags.f_contiguous
        self.owndata, self.fnc, self.forc = flags.owndata, flags.fnc, flags.forc

    def __getitem__(self, name: str) -> bool:
        return bool(vars(self)[name.lower()])


class _Flat:
    def __init__(self, array: DeviceArray) -> None:
        self._flat = to_host(array, []).flat

    def __getitem__(self, index: Any) -> Any:
        return call(self._flat.__getitem__, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        call(self._flat.__setitem__, index, value)


def checked_call(scope: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As `call`, if CuPy takes the call. `scope` is the module or the class that has it there."""
    name = function.__name__
    check_call(scope, name, args, kwargs)
    if any(callable(each) and not isinstance(each, type) for each in args):
        raise UnavailableError(
            f"`{scope}.{name}` cannot run on the host, since it takes a function"
        )
    if name in DELEGATING and args and isinstance(args[0], np.ndarray | np.generic):
        return function(*args, **kwargs)
    if name == "copyto" and kwargs.get("casting") == "unsafe" and isinstance(args[1], DeviceArray):
        args = (args[0], args[1].astype(args[0].dtype), *args[2:])
    result = call(function, *args, **kwargs)
    if name in _CASTING and args and isinstance(args[0], DeviceArray) and not huge.is_active():
        source = args[0]._host
        if source.dtype.kind == "f" and result.dtype.kind in "iu":
            result._host[...] = cast_as_on_device(source, result.dtype)
    return result


def call_ufunc(ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
    check_ufunc(ufunc, method, args, kwargs)
    if method != "__call__" or huge.is_active():
        return call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def compute(*operands: Any, **options: Any) -> Any:
        inputs, outputs = flushed_operands(operands[: ufunc.nin]), operands[ufunc.nin :]
        return ufunc(*inputs, *outputs, **options)

    compute.__name__ = ufunc.__name__
    results = call(compute, *args, **kwargs)
    for result in leaves(results):
        if (values := flushed(result._host)) is not result._host:
            result._host[...] = values
    return results


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of NumPy's functions as CuPy's of that name: device arrays go in and come out."""
    name = getattr(function, "__name__", "")
    sources: list[DeviceArray] = []
    args, kwargs = to_host(args, sources), {k: to_host(v, sources) for k, v in kwargs.items()}
    for source in sources:
        source._memory.lend_to_numpy()
    try:
        result = called(function, *args, **kwargs)
    except (TypeError, IndexError) as error:
        # CuPy has keywords that NumPy lacks, and wraps an index round where NumPy raises.
        if type(error) is IndexError or (type(error) is TypeError and kwargs):
            raise UnavailableError(
                f"NumPy's `{name}` raises where CuPy's may not: {error}"
            ) from error
        raise
    return _adopted(result, sources, "K" if name in _KEEPS_ORDER or "order" in kwargs else "C")


def to_host(value: Any, found: list[DeviceArray]) -> Any:
    """The value with NumPy's array in place of each device array, which is added to `found`."""
    if isinstance(value, DeviceArray):
        found.append(value)
        return value._host
    if isinstance(value, slice):
        return slice(*to_host((value.start, value.stop, value.step), found))
    if isinstance(value, list | tuple):
        return _like(value, [to_host(item, found) for item in value])
    return value


def _adopted(value: Any, sources: list[DeviceArray], order: Any = "C") -> Any:
    """A result of NumPy's as CuPy would give it: a view of one of `sources`, or a new array."""
    if isinstance(value, list | tuple):
        return _like(value, [_adopted(item, sources, order) for item in value])
    if not isinstance(value, np.ndarray | np.generic):
        return value
    value = np.asarray(value)
    if value.dtype.char in "gG":
        raise ValueError(f"CuPy does not support {value.dtype}")
    for source in sources:
        if value is source._host:
            return source
    if value.base is not None:
        address = address_of(value)
        for memory in (source._memory for source in sources):
            is_empty_at_end = not value.size and address == memory.end
            if memory.start <= address < memory.end or is_empty_at_end:
                return DeviceArray.over(value, memory)
    return DeviceArray.over(*allocate(np.asarray(value, order=order), copy=True))


def _like(sequence: Any, items: list[Any]) -> Any:
    return getattr(sequence, "_make", list if isinstance(sequence, list) else tuple)(items)


def _has_arrays(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return any(isinstance(part, np.ndarray | list) for part in parts)


def _indexing(method: Callable[..., Any], index: Any, *value: Any) -> Any:
    try:
        return method(index, *value)
    except IndexError as error:
        if _has_arrays(index):
            raise UnavailableError(
                f"CuPy wraps an index round where NumPy raises: {error}"
            ) from error
        raise
