"""The bitwise ops. Each kernel serves the Tensor and the Scalar overload, and the operator."""

import numpy as np

from opgen.runtime import BOOLEAN, INTEGER, Array, Pointwise, Scalar


def bitwise_and_cpu(self: Array, other: Array | Scalar) -> Array:
    return np.asarray(np.bitwise_and(self, other))


def bitwise_or_cpu(self: Array, other: Array | Scalar) -> Array:
    return np.asarray(np.bitwise_or(self, other))


def bitwise_xor_cpu(self: Array, other: Array | Scalar) -> Array:
    return np.asarray(np.bitwise_xor(self, other))


def bitwise_not_cpu(self: Array) -> Array:
    return np.asarray(np.invert(self))


def bitwise_left_shift_cpu(self: Array, other: Array | Scalar) -> Array:
    _require_integers(self, other)
    return np.asarray(np.left_shift(self, other))


def bitwise_right_shift_cpu(self: Array, other: Array | Scalar) -> Array:
    _require_integers(self, other)
    return np.asarray(np.right_shift(self, other))


def _require_integers(self: Array, other: Array | Scalar) -> None:
    if (dtype := np.result_type(self, other)) not in INTEGER:
        raise TypeError(f"a shift takes integers such as int64, not {dtype}")


bitwise_and_cuda = Pointwise("result = self & other;", dtypes=BOOLEAN + INTEGER)
bitwise_or_cuda = Pointwise("result = self | other;", dtypes=BOOLEAN + INTEGER)
bitwise_xor_cuda = Pointwise("result = self ^ other;", dtypes=BOOLEAN + INTEGER)

# T(-1) has every bit set, and for bool it is true. `~true` would be true as well.
bitwise_not_cuda = Pointwise("result = self ^ T(-1);", dtypes=BOOLEAN + INTEGER)

# C++ leaves a negative or too wide shift undefined. In NumPy and PyTorch it shifts every bit out.
bitwise_left_shift_cuda = Pointwise(
    """
    const bool fits = (unsigned long long)other < 8 * sizeof(T);
    result = fits ? T((unsigned long long)self << other) : T(0);
    """,
    dtypes=INTEGER,
)
bitwise_right_shift_cuda = Pointwise(
    """
    const bool fits = (unsigned long long)other < 8 * sizeof(T);
    result = fits ? T(self >> other) : T(self < T(0) ? -1 : 0);
    """,
    dtypes=INTEGER,
)
