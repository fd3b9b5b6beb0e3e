"""Randomised leaky ReLU. In training, `noise` records each element's slope."""

import numpy as np

from opgen.runtime import (
    Array,
    Generator,
    Pointwise,
    Scalar,
    require_dtype,
    require_shape,
    working_dtype,
)


def _check(self: Array, noise: Array, lower: Scalar, upper: Scalar, *others: object) -> None:
    require_dtype(self=self, noise=noise)
    require_shape(self.shape, noise=noise)
    if isinstance(lower, complex) or isinstance(upper, complex):
        raise TypeError("lower and upper must be real")


def rrelu_with_noise_cpu(
    self: Array,
    noise: Array,
    lower: Scalar,
    upper: Scalar,
    training: bool,
    generator: Generator | None,
) -> Array:
    _check(self, noise, lower, upper)
    dtype, values = self.dtype, self.astype(working_dtype(self.dtype))
    if not training:
        return np.asarray(np.where(values > 0, values, values * ((lower + upper) / 2)), dtype)
    draws = (generator or np.random.default_rng()).random(self.shape)
    noise[...] = np.where(values <= 0, lower + (upper - lower) * draws, 1)
    return np.asarray(values * noise, dtype)


rrelu_with_noise_cuda = Pointwise(
    """
    if (training) {
      // Rounded as it will be stored, so that the result is exactly self * noise.
      noise = Stored(self <= 0 ? lower + (upper - lower) * uniform() : T(1));
      result = self * noise;
    } else {
      result = self > 0 ? self : self * ((lower + upper) / 2);
    }
    """,
    check=_check,
    draws_if="training",
)
