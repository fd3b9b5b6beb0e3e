"""The kernels of `embedding_backward`.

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

EMBEDDING_BACKWARD_DTYPES = TRAINABLE


def embedding_backward_shape(
    grad: Shaped | Array,
    indices: Shaped | Array,
    rows: int,
) -> Shaped:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(EMBEDDING_BACKWARD_DTYPES, grad=grad)
    require_dtype(["int32", "int64"], indices=indices)
    if grad.ndim == 0 or grad.shape[:-1] != indices.shape or rows < 0:
        raise ValueError("grad must have a row for each index, and rows be 0 or more")
    result_shape = (rows, grad.shape[-1])
    return Shaped(result_shape, dtype)


def embedding_backward_cpu(grad: Array, indices: Array, rows: int) -> Array:
    """For each row of the weight, the sum of the gradients of its uses."""
    result_like = embedding_backward_shape(grad, indices, rows)
    grad = grad.astype(working_dtype(grad.dtype), copy=False)
    if ((indices < 0) | (indices >= rows)).any():
        raise IndexError("an index is out of range")
    result = np.zeros(result_like.shape, grad.dtype)
    np.add.at(result, indices, grad)
    return np.asarray(result, result_like.dtype)


EMBEDDING_BACKWARD_CUDA_KERNELS = TypedKernels(
    """
// All tensors are contiguous. Stored is their dtype, and T the type to compute in.
extern "C" __global__ void embedding_backward_cuda(
    const Stored* grad,
    const long long* indices,
    Stored* result,
    opgen::Shape grad_shape,
    opgen::Shape indices_shape,
    long long count,
    long long rows) {
  for (long long i = opgen::thread_index(); i < count; i += opgen::thread_count()) {
    // Each element looks through all indices, so the sum has a fixed order.
    const long long width = grad_shape[-1];
    T total = 0;
    for (long long use = 0; use < indices_shape.size; ++use)
      if (indices[use] == i / width) total += T(grad[use * width + i % width]);
    result[i] = total;
  }
}
""",
    "embedding_backward_cuda",
    dtypes=EMBEDDING_BACKWARD_DTYPES,
)


def embedding_backward_cuda(grad: Array, indices: Array, rows: int) -> Array:
    result_like = embedding_backward_shape(grad, indices, rows)
    result = empty(result_like.shape, result_like.dtype, like=grad)
    indices = indices.astype(np.int64, copy=False)
    if count := result.size:
        with dense([grad, indices], [result]) as arrays:
            EMBEDDING_BACKWARD_CUDA_KERNELS[grad.dtype](
                *grid_for(count),
                (
                    *arrays,
                    shape_of(grad),
                    shape_of(indices),
                    np.int64(count),
                    np.int64(rows),
                ),
            )
    return result
