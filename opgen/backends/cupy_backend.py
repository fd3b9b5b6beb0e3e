"""CuPy arrays on a GPU."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray

from opgen.backends.base import Part, View
from opgen.backends.dialects import CUPY
from opgen.backends.numpy_backend import NumpyBackend
from opgen.dtypes import NUMPY_DTYPES
from opgen.errors import OpgenError


def require_device() -> None:
    """This starts CUDA, which no process forked from the caller can then use."""
    try:
        count, why = cupy.cuda.runtime.getDeviceCount(), ""
    except RuntimeError as error:
        count, why = 0, f" ({error})"
    if not count:
        raise OpgenError(f"--device cuda: CuPy finds no CUDA device{why}")


class CupyBackend(NumpyBackend):
    dialect = CUPY
    device = "cuda"
    # CuPy cannot make a float8 array from values, nor before version 14 a bfloat16 one.
    dtypes = NUMPY_DTYPES

    def tensor(self, image: bytes | memoryview, view: View) -> Any:
        buffer = cupy.array(np.frombuffer(image, np.uint8))
        return cupy.ndarray(view.shape, view.dtype, buffer.data + view.offset, view.strides)

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, cupy.ndarray)

    def parts(self, tensor: Any) -> Sequence[Part]:
        memory = tensor.data.mem
        buffer = id(memory), memory.ptr, memory.size, tensor.data.ptr - memory.ptr
        layout = tensor.shape, tensor.strides, tensor.dtype.name, tensor.itemsize
        return (Part(View(*buffer, *layout, self.device), memory),)

    def read(self, part: Part, start: int, stop: int) -> bytes:
        length = min(stop, part.owner.size) - start
        if length <= 0:
            return b""
        cupy.cuda.Device().synchronize()
        pointer = cupy.cuda.MemoryPointer(part.owner, start)
        return bytes(cupy.ndarray((length,), np.uint8, pointer).get())

    def values(self, tensor: Any) -> NDArray[Any]:
        return np.asarray(tensor.get())

    def seed(self) -> None:
        cupy.random.seed(0)
