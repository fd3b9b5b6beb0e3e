"""The kernels of `dropout`.

This file is yours. Each line that is to be written or checked is marked.
"""

import numpy as np

from opgen.runtime import (
    TRAINABLE,
    Array,
    Generator,
    Pointwise,
    Shaped,
    require_dtype,
    working_dtype,
)

DROPOUT_DTYPES = TRAINABLE


def dropout_shape(
    x: Shaped | Array,
    p: float,
    generator: Generator | None,
) -> tuple[Shaped, Shaped]:
    """Check the arguments, and describe what the op produces."""
    dtype = require_dtype(DROPOUT_DTYPES, x=x)
    if not 0 <= p < 1:
        raise ValueError(f"p must be in [0, 1), but is {p}")
    shape = x.shape
    return Shaped(shape, dtype), Shaped(shape, "bool")


def dropout_cpu(x: Array, p: float, generator: Generator | None) -> tuple[Array, Array]:
    """Zero each element with probability `p`, and scale the others up to match."""
    y_like, mask_like = dropout_shape(x, p, generator)
    x = x.astype(working_dtype(x.dtype), copy=False)
    generator = generator or np.random.default_rng()
    mask = generator.random(x.shape) >= p
    y = np.where(mask, x / (1 - p), 0)
    return np.asarray(y, y_like.dtype), np.asarray(mask, mask_like.dtype)


dropout_cuda = Pointwise(
    """
    mask = uniform() >= p;
    y = mask ? x / (1 - p) : 0;
    """,
    dtypes=DROPOUT_DTYPES,
    dtype_of={"mask": "bool"},
    check=dropout_shape,
)
