"""Argument checks, and what the whole CUDA kernels share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from opgen.runtime import FLOATING, Array, DType, RawKernel, array_module

_CUDA_TYPES = {"float16": "__half", "float32": "float", "float64": "double"}


def floating_dtype(**arrays: Array | None) -> DType:
    """The one floating dtype that the arrays must have."""
    dtypes = {name: array.dtype for name, array in arrays.items() if array is not None}
    dtype = next(iter(dtypes.values()))
    if dtype not in FLOATING or any(other != dtype for other in dtypes.values()):
        given = ", ".join(f"{name} is {other}" for name, other in dtypes.items())
        raise TypeError(f"expected all float16, all float32 or all float64, but {given}")
    return dtype


def require_shape(shape: Sequence[int], **arrays: Array | None) -> None:
    for name, array in arrays.items():
        if array is not None and array.shape != tuple(shape):
            raise ValueError(f"{name} must have shape {tuple(shape)}, not {array.shape}")


def working_dtype(dtype: DType) -> DType:
    """float16 is only stored: arithmetic on it is done in float32."""
    return np.promote_types(dtype, np.float32)


def floating_kernels(source: str, name: str) -> dict[DType, RawKernel]:
    """A kernel for each floating dtype. Macros name the types that it stores and works in."""
    kernels = {}
    for dtype in map(np.dtype, FLOATING):
        stored, working = _CUDA_TYPES[dtype.name], _CUDA_TYPES[working_dtype(dtype).name]
        kernels[dtype] = RawKernel(
            source, name, (f"-DSTORED_TYPE={stored}", f"-DWORKING_TYPE={working}")
        )
    return kernels


@contextmanager
def dense(read: Sequence[Array], written: Sequence[Array]) -> Iterator[list[Any]]:
    """The arrays as a raw kernel needs them: contiguous, and no input under what it writes."""
    module = array_module(written[0])
    targets = [array if array.flags.c_contiguous else array.copy(order="C") for array in written]
    sources = [
        array.copy(order="C")
        if not array.flags.c_contiguous or any(module.may_share_memory(array, t) for t in targets)
        else array
        for array in read
    ]
    yield [*sources, *targets]
    for array, target in zip(written, targets, strict=True):
        if target is not array:
            array[...] = target
