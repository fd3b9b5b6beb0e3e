"""Set the elements under a mask to one value."""

import numpy as np

from opgen.runtime import BOOLEAN, INTEGER, TRAINABLE, Array, Pointwise, Scalar

DTYPES = BOOLEAN + INTEGER + TRAINABLE


def masked_fill_cpu(self: Array, mask: Array, value: Scalar) -> Array:
    """Set the elements of `self` to `value` where `mask` is true."""
    if mask.dtype != bool:
        raise TypeError(f"mask must be bool, not {mask.dtype}")
    if self.dtype.name not in DTYPES:
        raise TypeError(f"self must be bool, integer or floating, not {self.dtype}")
    steps = zip(self.shape, self.strides, strict=True)
    if self.size and any(size > 1 and not stride for size, stride in steps):
        raise ValueError("self is broadcast: its elements share memory")
    # The mask is copied, since it may lie in `self`.
    np.copyto(self, self.dtype.type(value), where=mask.copy())
    return self


masked_fill_cuda = Pointwise(
    "if (mask) self = value;", dtypes=DTYPES, dtype_of={"mask": "bool", "value": "T"}
)
