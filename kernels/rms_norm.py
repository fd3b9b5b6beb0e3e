"""RMS normalisation of the last dimension, and its gradient."""

import numpy as np

from opgen.runtime import Array, Rowwise, Shaped, require_dtype, require_shape, working_dtype

Like = Shaped | Array


def rms_norm_shape(x: Like, weight: Like, eps: float) -> tuple[Shaped, Shaped]:
    dtype = require_dtype(x=x, weight=weight)
    if x.ndim == 0 or x.shape[-1] == 0:
        raise ValueError("x must have a last dimension that is not empty")
    require_shape(x.shape[-1:], weight=weight)
    return Shaped(x.shape, dtype), Shaped(x.shape[:-1], working_dtype(dtype))


def rms_norm_cpu(x: Array, weight: Array, eps: float) -> tuple[Array, Array]:
    """Divide each row of `x` by its root mean square, and multiply it by `weight`.

    `rstd` is the reciprocal of each divisor, in float32 for the narrower dtypes.
    """
    y, rstd = rms_norm_shape(x, weight, eps)
    x, weight = x.astype(rstd.dtype), weight.astype(rstd.dtype)
    scale = 1 / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + rstd.dtype.type(eps))
    return (x * scale * weight).astype(y.dtype), scale.reshape(rstd.shape)


rms_norm_cuda = Rowwise(
    """
    rstd = 1 / sqrt(row_mean(x * x) + eps);
    y = x * rstd * weight;
    """,
    per_row=["rstd"],
    dtype_of={"rstd": "T"},
    check=rms_norm_shape,
)


def rms_norm_backward_shape(grad: Like, x: Like, weight: Like, rstd: Like) -> tuple[Shaped, Shaped]:
    y, scales = rms_norm_shape(x, weight, 0.0)
    require_dtype(x=x, grad=grad)
    require_dtype([scales.dtype], rstd=rstd)
    require_shape(y.shape, grad=grad)
    require_shape(scales.shape, rstd=rstd)
    return y, Shaped(weight.shape, y.dtype)


def rms_norm_backward_cpu(grad: Array, x: Array, weight: Array, rstd: Array) -> tuple[Array, Array]:
    """The gradients of `rms_norm`, for `x` and for `weight`."""
    dtype = rms_norm_backward_shape(grad, x, weight, rstd)[0].dtype
    grad, x, weight = (array.astype(rstd.dtype) for array in (grad, x, weight))
    unit, scaled = x * rstd[..., None], grad * weight
    dx = rstd[..., None] * (scaled - unit * np.mean(scaled * unit, axis=-1, keepdims=True))
    dweight = (grad * unit).reshape(-1, weight.size).sum(axis=0)
    return dx.astype(dtype), dweight.astype(dtype)


rms_norm_backward_cuda = Rowwise(
    """
    const T unit = x * rstd, scaled = grad * weight;
    dx = rstd * (scaled - unit * row_mean(scaled * unit));
    dweight = grad * unit;
    """,
    per_row=["rstd"],
    per_column=["dweight"],
    dtype_of={"rstd": "T"},
    check=rms_norm_backward_shape,
)
