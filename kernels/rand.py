"""Uniform random numbers from 0 up to, but never, 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.runtime import FLOATING, Array, DType, Generator, Shaped, working_dtype


def rand_shape(
    size: Sequence[int], *, generator: Generator | None, dtype: DType | None, device: str | None
) -> Shaped:
    if dtype is not None and dtype not in FLOATING:
        raise TypeError(f"dtype must be float16, float32 or float64, not {dtype}")
    return Shaped(size, np.float32 if dtype is None else dtype)


def rand_cpu(
    size: Sequence[int], *, generator: Generator | None, dtype: DType | None, device: str | None
) -> Array:
    like = rand_shape(size, generator=generator, dtype=dtype, device=device)
    return _uniform(np, generator or np.random.default_rng(), like)


def rand_cuda(
    size: Sequence[int], *, generator: Generator | None, dtype: DType | None, device: str | None
) -> Array:
    import cupy

    like = rand_shape(size, generator=generator, dtype=dtype, device=device)
    return _uniform(cupy, generator or cupy.random.default_rng(), like)


def _uniform(module: Any, generator: Any, like: Shaped) -> Array:
    draws = generator.random(like.shape, dtype=working_dtype(like.dtype))
    # Rounding to float16 can reach 1, and so can CuPy's generator.
    below_one = np.nextafter(like.dtype.type(1), like.dtype.type(0))
    result: Array = module.asarray(module.minimum(draws.astype(like.dtype, copy=False), below_one))
    return result
