"""Softmax along one dimension, and its gradient."""

import numpy as np

from opgen.runtime import (
    Array,
    Rowwise,
    Shaped,
    require_dim,
    require_dtype,
    require_shape,
    working_dtype,
)


def softmax_shape(self: Shaped | Array, dim: int) -> Shaped:
    require_dim(dim, self.ndim)
    return Shaped(self.shape, require_dtype(self=self))


def softmax_cpu(self: Array, dim: int) -> Array:
    """The exponentials of `self`, scaled so that they sum to 1 along `dim`."""
    like, x = softmax_shape(self, dim), self.astype(working_dtype(self.dtype))
    powers = np.exp(x - x.max(dim, keepdims=True, initial=-np.inf))
    return np.asarray(powers / powers.sum(dim, keepdims=True), like.dtype)


softmax_cuda = Rowwise(
    """
    const T power = exp(self - row_max(self));
    result = power / row_sum(power);
    """,
    dim="dim",
    check=softmax_shape,
)


def softmax_backward_shape(grad_output: Shaped | Array, output: Shaped | Array, dim: int) -> Shaped:
    require_dim(dim, output.ndim)
    require_shape(output.shape, grad_output=grad_output)
    return Shaped(output.shape, require_dtype(output=output, grad_output=grad_output))


def softmax_backward_cpu(grad_output: Array, output: Array, dim: int) -> Array:
    """The gradient of `softmax`, from its result."""
    like = softmax_backward_shape(grad_output, output, dim)
    grad, y = (array.astype(working_dtype(like.dtype)) for array in (grad_output, output))
    return np.asarray(y * (grad - (grad * y).sum(dim, keepdims=True)), like.dtype)


softmax_backward_cuda = Rowwise(
    "result = output * (grad_output - row_sum(grad_output * output));",
    dim="dim",
    check=softmax_backward_shape,
)
