"""CuPy arrays on a GPU."""

import os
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

# A generator has a state for each of many threads, and the first takes part in every draw.
_FIRST_STATE_BYTES = 256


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
        pointer = cupy.cuda.MemoryPointer(part.owner, start)
        return self.values(cupy.ndarray((length,), np.uint8, pointer)).tobytes()

    def values(self, tensor: Any) -> NDArray[Any]:
        tensor.device.synchronize()  # A kernel may have used a stream of its own.
        return np.asarray(tensor.get())

    def prepare(self) -> None:
        os.environ["CUPY_SEED"] = "0"

    def seed(self) -> None:
        """CuPy makes its default generator anew at the next draw, and only then loads cuRAND."""
        super().seed()
        cupy.random.reset_states()

    def random_state(self, generator: Any = None) -> object:
        if generator is None:
            # cuRAND does not tell its state, so a draw shows by the generator's having been made.
            return super().random_state(), bool(cupy.random._generator._random_states)
        bits = getattr(generator, "bit_generator", None)
        if isinstance(bits, cupy.random.BitGenerator):
            return self.values(bits._state[:_FIRST_STATE_BYTES]).tobytes()
        # Any call may have moved one whose state is hidden, so the outputs have to tell.
        return object() if isinstance(generator, cupy.random.RandomState) else None

    def device_fault(self) -> str | None:
        try:
            cupy.cuda.Device().synchronize()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            return str(error)
        return None
