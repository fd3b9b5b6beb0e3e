"""The kernels of `softmax_backward`.

This file is yours. Each line that is to be written or checked is marked.
"""

import numpy as np

from opgen.runtime import (
    TRAINABLE,
    Array,
    Rowwise,
    Shaped,
    broadcast_shapes,
    require_dim,
    require_dtype,
    working_dtype,
)

SOFTMAX_BACKWARD_DTYPES = TRAINABLE


def softmax_backward_shape(
    grad: Shaped | Array,
    output: Shaped | Array,
    dim: int,
) -> Shaped:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(SOFTMAX_BACKWARD_DTYPES, grad=grad, output=output)
    if grad.shape != output.shape:
        raise ValueError("grad must have the shape of output")
    shape = broadcast_shapes(grad.shape, output.shape)
    require_dim(dim, len(shape))
    return Shaped(shape, dtype)


def softmax_backward_cpu(grad: Array, output: Array, dim: int) -> Array:
    """The gradient of `softmax`, from its result."""
    result_like = softmax_backward_shape(grad, output, dim)
    grad = grad.astype(working_dtype(grad.dtype), copy=False)
    output = output.astype(working_dtype(output.dtype), copy=False)
    result = output * (grad - (grad * output).sum(dim, keepdims=True))
    return np.asarray(result, result_like.dtype)


softmax_backward_cuda = Rowwise(
    """
    result = output * (grad - row_sum(grad * output));
    """,
    dim="dim",
    dtypes=SOFTMAX_BACKWARD_DTYPES,
    check=softmax_backward_shape,
)
