"""The Gaussian error linear unit, and its gradient."""

import math

import numpy as np

from opgen.runtime import Array, Pointwise, Shaped, require_dtype, require_shape

SLOPE, CUBIC = math.sqrt(2 / math.pi), 0.044715
erfc = np.vectorize(math.erfc, otypes=[float])


def gelu_shape(self: Shaped | Array, approximate: bool) -> Shaped:
    return Shaped(self.shape, require_dtype(self=self))


def gelu_cpu(self: Array, approximate: bool) -> Array:
    """`self` times the normal distribution function of it. `approximate` uses tanh for that."""
    like, x = gelu_shape(self, approximate), self.astype(np.float64)
    return np.asarray(x * _distribution(x, approximate)).astype(like.dtype)


gelu_cuda = Pointwise(
    """
    const T inner = T(0.7978845608028654) * (self + T(0.044715) * self * self * self);
    result = self * (approximate ? (1 + tanh(inner)) / 2 : normcdf(self));
    """,
    check=gelu_shape,
)


def gelu_backward_shape(
    grad_output: Shaped | Array, self: Shaped | Array, approximate: bool
) -> Shaped:
    require_shape(self.shape, grad_output=grad_output)
    return Shaped(self.shape, require_dtype(self=self, grad_output=grad_output))


def gelu_backward_cpu(grad_output: Array, self: Array, approximate: bool) -> Array:
    """The gradient of `gelu`."""
    like, x = gelu_backward_shape(grad_output, self, approximate), self.astype(np.float64)
    below = _distribution(x, approximate)
    if approximate:
        density = 2 * below * (1 - below) * SLOPE * (1 + 3 * CUBIC * x * x)
    else:
        density = np.exp(-x * x / 2) * SLOPE / 2
    return np.asarray(grad_output.astype(np.float64) * (below + x * density)).astype(like.dtype)


gelu_backward_cuda = Pointwise(
    """
    const T slope = 0.7978845608028654, cubic = 0.044715, square = self * self;
    const T inner = slope * self * (1 + cubic * square);
    const T below = approximate ? (1 + tanh(inner)) / 2 : normcdf(self);
    const T density = approximate ? 2 * below * (1 - below) * slope * (1 + 3 * cubic * square)
                                  : exp(-square / 2) * slope / 2;
    result = grad_output * (below + self * density);
    """,
    check=gelu_backward_shape,
)


def _distribution(x: Array, approximate: bool) -> Array:
    twice = 1 + np.tanh(SLOPE * (x + CUBIC * x**3)) if approximate else erfc(-x / math.sqrt(2))
    return np.asarray(twice / 2)
