"""NumPy arrays, called through opgen's own dispatcher."""

import ctypes
import pickle
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opgen.backends.base import (
    Arguments,
    Backend,
    Interceptor,
    Keywords,
    Part,
    View,
    read_memory,
)
from opgen.backends.dialects import NUMPY
from opgen.dtypes import DTYPES, NUMPY_DTYPES
from opgen.inputs.strides import Shape
from opgen.runtime.dtypes import ML_DTYPES, as_dtype, is_ml_dtype
from opgen.runtime.modes import Mode

# 624 words and the position among them.
_MT19937_BYTES = 625 * 4


class _InterceptingMode(Mode):
    def __init__(self, interceptor: Interceptor) -> None:
        super().__init__()
        self.interceptor = interceptor

    def __opgen_dispatch__(self, op: Any, args: Arguments, kwargs: Keywords) -> Any:
        return self.interceptor(op, args, kwargs)


@cache
def load_dtypes() -> tuple[str, ...]:
    """NumPy's own, and bfloat16 and float8 if ml_dtypes imports, which can take a second."""
    try:
        as_dtype("bfloat16")  # Once it is imported, NumPy knows all of its dtypes by name.
    except ImportError:
        return NUMPY_DTYPES
    return tuple(name for name in DTYPES if name in NUMPY_DTYPES or name in ML_DTYPES)


class NumpyBackend(Backend):
    dialect = NUMPY
    negative_strides = True

    @cached_property
    def dtypes(self) -> tuple[str, ...]:  # type: ignore[override]
        return load_dtypes()

    def encode(self, values: NDArray[Any], dtype: str) -> bytes:
        with np.errstate(all="ignore"):
            return values.astype(dtype).tobytes()

    def decode(self, raw: bytes, dtype: str) -> Any:
        return np.frombuffer(raw, dtype)[0].item()

    def tensor(self, image: bytes | memoryview, view: View) -> Any:
        buffer = np.frombuffer(image, view.dtype)
        if isinstance(image, bytes):
            # An array that fills its buffer owns it, as one that a user makes does.
            if view.offset == 0 and buffer.size == np.prod(view.shape):
                whole = np.ndarray(view.shape, view.dtype, buffer, 0, view.strides)
                return whole.copy(order="K")
            buffer = buffer.copy()
        return np.ndarray(view.shape, view.dtype, buffer, view.offset, view.strides)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, np.ndarray | np.generic)

    def parts(self, tensor: Any) -> Sequence[Part]:
        if not isinstance(tensor, np.ndarray) or tensor.dtype.hasobject:
            return ()
        owner = _owner(tensor)
        address, end = _bounds(owner)
        offset = tensor.__array_interface__["data"][0] - address
        layout = tensor.shape, tensor.strides, _name(tensor.dtype), tensor.itemsize
        return (Part(View(id(owner), address, end - address, offset, *layout), owner),)

    def read(self, part: Part, start: int, stop: int) -> bytes:
        address, end = _bounds(part.owner)
        return read_memory(address, end - address, start, stop)

    def describe(self, tensor: Any) -> tuple[Shape, str, str]:
        return tuple(tensor.shape), _name(np.dtype(tensor.dtype)), "dense"

    def values(self, tensor: Any) -> NDArray[Any]:
        array = np.array(tensor)
        return array.astype(np.float32) if is_ml_dtype(array.dtype) else array

    def constant(self, value: object) -> tuple[str, str] | None:
        if isinstance(value, np.random.Generator):
            return "Generator", ""
        if isinstance(value, np.dtype) or (
            isinstance(value, type)
            and (issubclass(value, np.number) or value.__name__ in ML_DTYPES)
        ):
            return "ScalarType", np.dtype(value).name
        return None

    def seed(self) -> None:
        np.random.seed(0)

    def random_state(self, generator: Any = None) -> object:
        if isinstance(generator, np.random.Generator):
            return repr(generator.bit_generator.state)
        if isinstance(generator, np.random.RandomState):
            return pickle.dumps(generator.get_state())
        if generator is None:
            return global_state()
        return None

    def call(
        self, function: Any, args: Arguments, kwargs: Keywords, interceptor: Interceptor
    ) -> Any:
        with _InterceptingMode(interceptor):
            return function(*args, **kwargs)


def global_state() -> bytes:
    """The state behind `np.random.rand` and its like, read in place since it is read so often."""
    bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
    if isinstance(bits, np.random.MT19937):
        return ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES)
    return pickle.dumps(bits.state)


@cache
def _name(dtype: np.dtype[Any]) -> str:
    return dtype.name


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    """The last array in the chain of bases, which may pass through other objects."""
    link: Any = array
    while link is not None:
        if isinstance(link, np.ndarray):
            array = link
        link = link.obj if isinstance(link, memoryview) else getattr(link, "base", None)
    return array


def _bounds(array: NDArray[Any]) -> tuple[int, int]:
    address = array.__array_interface__["data"][0]
    return View(0, 0, 0, address, array.shape, array.strides, "", array.itemsize).extent()
