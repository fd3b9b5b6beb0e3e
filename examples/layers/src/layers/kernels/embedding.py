"""The kernels of `embedding`.

This file is yours. Each line that is to be written or checked is marked.
"""

import numpy as np

from opgen.runtime import (
    TRAINABLE,
    Array,
    Shaped,
    TypedKernels,
    dense,
    empty,
    grid_for,
    require_dtype,
    shape_of,
    working_dtype,
)

EMBEDDING_DTYPES = TRAINABLE


def embedding_shape(weight: Shaped | Array, indices: Shaped | Array) -> Shaped:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(EMBEDDING_DTYPES, weight=weight)
    require_dtype(["int32", "int64"], indices=indices)
    if weight.ndim != 2:
        raise ValueError("weight must have 2 dimensions")
    result_shape = (*indices.shape, weight.shape[1])
    return Shaped(result_shape, dtype)


def embedding_cpu(weight: Array, indices: Array) -> Array:
    """The rows of `weight` that `indices` name."""
    result_like = embedding_shape(weight, indices)
    weight = weight.astype(working_dtype(weight.dtype), copy=False)
    if ((indices < 0) | (indices >= len(weight))).any():
        raise IndexError("an index is out of range")
    result = np.take(weight, indices, axis=0)
    return np.asarray(result, result_like.dtype)


EMBEDDING_CUDA_KERNELS = TypedKernels(
    """
// All tensors are contiguous. Stored is their dtype, and T the type to compute in.
extern "C" __global__ void embedding_cuda(
    const Stored* weight,
    const long long* indices,
    Stored* result,
    opgen::Shape weight_shape,
    opgen::Shape indices_shape,
    long long count) {
  for (long long i = opgen::thread_index(); i < count; i += opgen::thread_count()) {
    const long long width = weight_shape[1], row = indices[i / width];
    assert(0 <= row && row < weight_shape[0]);
    result[i] = weight[row * width + i % width];
  }
}
""",
    "embedding_cuda",
    dtypes=EMBEDDING_DTYPES,
)


def embedding_cuda(weight: Array, indices: Array) -> Array:
    result_like = embedding_shape(weight, indices)
    result = empty(result_like.shape, result_like.dtype, like=weight)
    indices = indices.astype(np.int64, copy=False)
    if count := result.size:
        with dense([weight, indices], [result]) as arrays:
            EMBEDDING_CUDA_KERNELS[weight.dtype](
                *grid_for(count),
                (*arrays, shape_of(weight), shape_of(indices), np.int64(count)),
            )
    return result
