"""The kernels of `dropout_backward`.

This file is yours. Each line that is to be written or checked is marked.
"""

import numpy as np

from opgen.runtime import (
    TRAINABLE,
    Array,
    Pointwise,
    Shaped,
    broadcast_shapes,
    require_dtype,
    working_dtype,
)

DROPOUT_BACKWARD_DTYPES = TRAINABLE


def dropout_backward_shape(
    grad: Shaped | Array,
    mask: Shaped | Array,
    p: float,
) -> Shaped:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(DROPOUT_BACKWARD_DTYPES, grad=grad)
    require_dtype(["bool"], mask=mask)
    if not 0 <= p < 1:
        raise ValueError(f"p must be in [0, 1), but is {p}")
    shape = broadcast_shapes(grad.shape, mask.shape)
    return Shaped(shape, dtype)


def dropout_backward_cpu(grad: Array, mask: Array, p: float) -> Array:
    """The gradient of `dropout`, from its mask."""
    result_like = dropout_backward_shape(grad, mask, p)
    grad = grad.astype(working_dtype(grad.dtype), copy=False)
    result = np.where(mask, grad / (1 - p), 0)
    return np.asarray(result, result_like.dtype)


dropout_backward_cuda = Pointwise(
    """
    result = mask ? grad / (1 - p) : 0;
    """,
    dtypes=DROPOUT_BACKWARD_DTYPES,
    dtype_of={"mask": "bool"},
    check=dropout_backward_shape,
)
