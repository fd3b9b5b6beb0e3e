"""A randomised leaky ReLU, which keeps its slopes in `noise` for the backward pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Generator = np.random.Generator | None


def rrelu(
    self: Array, noise: Array, lower: float, upper: float, training: bool, generator: Generator
) -> Array:
    if self.dtype.kind != "f" or (noise.shape, noise.dtype) != (self.shape, self.dtype):
        raise ValueError("self must be floating, and noise must have its shape and dtype")
    slopes = np.full_like(self, (lower + upper) / 2)
    if training:
        slopes[...] = (generator or np.random.default_rng()).uniform(lower, upper, self.shape)
    slopes[self > 0] = 1
    if training:
        noise[...] = slopes
    return np.asarray(self * slopes)


def rrelu_into(
    self: Array,
    noise: Array,
    lower: float,
    upper: float,
    training: bool,
    generator: Generator,
    *,
    out: Array,
) -> Array:
    np.copyto(out, rrelu(self, noise, lower, upper, training, generator))
    return out


def rrelu_in_place(
    self: Array, noise: Array, lower: float, upper: float, training: bool, generator: Generator
) -> Array:
    return rrelu_into(self, noise, lower, upper, training, generator, out=self)
