"""The modules that stand in for `cupy` and `cupyx`. They hand each call on to NumPy."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial, update_wrapper
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from opgen.emulator.cupy.array import DeviceArray, call, call_ufunc, checked_call, to_host
from opgen.emulator.cupy.device import Absent, Device, Event, Stream, device_properties
from opgen.emulator.cupy.elementwise import ElementwiseKernel, ReductionKernel
from opgen.emulator.cupy.installed import cupy_lacks
from opgen.emulator.cupy.raw import raw_kernel, raw_module
from opgen.emulator.cupy.restrictions import check_call
from opgen.emulator.cupy.skipping import called
from opgen.emulator.memory import MemoryPointer, allocate

PACKAGES = ("cupy", "cupyx")
# The modules that have a stand-in, and the module of NumPy's behind each.
_NUMPY: dict[str, ModuleType | None] = {
    "cupy": np,
    "cupy.cuda": None,
    "cupy.cuda.runtime": None,
    "cupy.fft": np.fft,
    "cupy.lib": None,
    "cupy.lib.stride_tricks": np.lib.stride_tricks,
    "cupy.linalg": np.linalg,
    "cupy.random": np.random,
}
# NumPy answers these with a Python value, and CuPy with an array.
_ALWAYS_ARRAYS = ("allclose", "array_equal", "array_equiv", "count_nonzero")


class Generator:
    """Stands in for one of CuPy's generators, by drawing from one of NumPy's."""

    __module__ = "cupy.random"  # The dispatcher tells the two libraries' generators apart by this.

    def __init__(self, source: Any) -> None:
        self.source = source

    def __getattr__(self, name: str) -> Any:
        kind = "Generator" if isinstance(self.source, np.random.Generator) else "RandomState"
        found = getattr(self.source, name)
        if not callable(found):
            return found
        if cupy_lacks(f"cupy.random.{kind}", name):
            raise AttributeError(f"CuPy's '{kind}' object has no attribute '{name}'")
        return partial(self._method, f"cupy.random.{kind}", name)

    def _method(self, scope: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
        named = check_call(scope, name, (self, *args), kwargs)
        return _draw(getattr(self.source, name), named, args, kwargs)


class _Ufunc:
    """One of NumPy's ufuncs as CuPy's, with such methods as `add.at`."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__ = ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_ufunc(self.__wrapped__, "__call__", *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__wrapped__, name)
        is_method = callable(found) and not name.startswith("_")
        return partial(call_ufunc, self.__wrapped__, name) if is_method else found


class Finder(MetaPathFinder, Loader):
    """Serves every import from CuPy's packages, so that none reaches the real ones."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_ours = name.partition(".")[0] in PACKAGES
        return ModuleSpec(name, self, is_package=True) if is_ours else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return stand_in(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


@cache
def stand_in(name: str) -> ModuleType:
    module = ModuleType(name, __doc__)
    vars(module).update(_own_names(name), __getattr__=partial(_attribute, name), __path__=[])
    return module


@lru_cache(maxsize=1024)
def _attribute(module: str, name: str) -> Any:
    if name.startswith("__") or cupy_lacks(module, name):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    if f"{module}.{name}" in _NUMPY:
        return stand_in(f"{module}.{name}")
    found = getattr(_NUMPY.get(module), name, Absent(f"{module}.{name}"))
    if isinstance(found, ModuleType) or name in ("c_", "r_", "mgrid", "ogrid", "vectorize"):
        return Absent(f"{module}.{name}")
    if isinstance(found, type | Absent) or not callable(found):
        return found
    if module == "cupy.random" or name in _ALWAYS_ARRAYS:
        return lambda *args, **kwargs: _draw(
            found, check_call(module, name, args, kwargs), args, kwargs
        )
    if isinstance(found, np.ufunc):
        return _Ufunc(found)
    return update_wrapper(partial(checked_call, module, found), found)


def _own_names(module: str) -> dict[str, Any]:
    match module:
        case "cupy":
            return {
                "ndarray": DeviceArray,
                "RawKernel": raw_kernel,
                "RawModule": raw_module,
                "ElementwiseKernel": ElementwiseKernel,
                "ReductionKernel": ReductionKernel,
                "broadcast": lambda *arrays: np.broadcast(*to_host(arrays, [])),
                "empty": _empty,
                "empty_like": _empty_like,
                "asnumpy": _as_numpy,
                "get_array_module": _array_module,
                "is_available": lambda: True,
                "memoize": lambda for_each_device=False: cache,
                "__version__": "14.0.0",
            }
        case "cupy.cuda":
            return {
                "Device": Device,
                "Event": Event,
                "Stream": Stream,
                "MemoryPointer": MemoryPointer,
                "get_current_stream": Stream,
                "is_available": lambda: True,
            }
        case "cupy.cuda.runtime":
            return {
                "getDevice": lambda: 0,
                "getDeviceProperties": device_properties,
                "getDeviceCount": lambda: 1,
                "deviceSynchronize": Device().synchronize,
            }
        case "cupy.random":
            return {
                "default_rng": _default_rng,
                "Generator": Generator,
                "RandomState": lambda seed=None: Generator(np.random.RandomState(seed)),
                "get_random_state": lambda: Generator(np.random),
            }
    return {}


def _draw(
    function: Callable[..., Any],
    named: Mapping[str, Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Call a function that gives a Python number in NumPy, where CuPy's gives an array."""
    # Most of CuPy's distributions take a dtype, last, and few of NumPy's.
    dtype = None
    if "dtype" in named and function.__name__ not in ("integers", "randint"):
        dtype = named["dtype"]
        args = args if "dtype" in kwargs else args[:-1]
        kwargs.pop("dtype", None)
    result = call(function, *args, **kwargs)
    if dtype is not None or isinstance(result, int | float):
        return call(np.array, result, dtype)
    return result


def _default_rng(seed: Any = None) -> Generator:
    return seed if isinstance(seed, Generator) else Generator(np.random.default_rng(seed))


def _empty(shape: Any, dtype: Any = float, order: Any = "C") -> DeviceArray:
    return DeviceArray(shape, dtype, order=order)


def _empty_like(*args: Any, **kwargs: Any) -> DeviceArray:
    check_call("cupy", "empty_like", args, kwargs)
    named = {name: to_host(value, []) for name, value in kwargs.items()}
    like = called(np.empty_like, *to_host(args, []), **named)
    return DeviceArray.over(*allocate(like, copy=False))


def _as_numpy(a: Any, *args: Any, **kwargs: Any) -> Any:
    return a.get(*args, **kwargs) if isinstance(a, DeviceArray) else np.asarray(a)


def _array_module(*arrays: Any) -> ModuleType:
    return stand_in("cupy") if any(isinstance(a, DeviceArray) for a in arrays) else np
