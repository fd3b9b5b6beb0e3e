"""The kernels of `softmax`.

This file is yours. Each line that is to be written or checked is marked.
"""

import numpy as np

from opgen.runtime import (
    TRAINABLE,
    Array,
    Rowwise,
    Shaped,
    require_dim,
    require_dtype,
    working_dtype,
)

SOFTMAX_DTYPES = TRAINABLE


def softmax_shape(self: Shaped | Array, dim: int) -> Shaped:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(SOFTMAX_DTYPES, self=self)
    shape = self.shape
    require_dim(dim, len(shape))
    return Shaped(shape, dtype)


def softmax_cpu(self: Array, dim: int) -> Array:
    """The exponentials of `self`, scaled so that they sum to 1 along `dim`."""
    result_like = softmax_shape(self, dim)
    self = self.astype(working_dtype(self.dtype), copy=False)
    powers = np.exp(self - self.max(dim, keepdims=True, initial=-np.inf))
    result = powers / powers.sum(dim, keepdims=True)
    return np.asarray(result, result_like.dtype)


softmax_cuda = Rowwise(
    """
    const T power = exp(self - row_max(self));
    result = power / row_sum(power);
    """,
    dim="dim",
    dtypes=SOFTMAX_DTYPES,
    check=softmax_shape,
)
