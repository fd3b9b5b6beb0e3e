"""Batch normalisation over dimension 1. Training updates the running statistics."""

import numpy as np

from opgen.runtime import Array, Shaped, require_dtype, require_shape


def batch_norm_shape(input: Shaped, *others: object) -> Shaped:
    return input


def batch_norm_cpu(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array,
    running_var: Array,
    training: bool,
    momentum: float,
    eps: float,
) -> Array:
    count = _check(input, weight, bias, running_mean, running_var, training)
    # With the channels last, a vector of them broadcasts as it is.
    values = np.moveaxis(input, 1, -1).astype(np.float64)
    if training:
        rows = values.reshape(count, input.shape[1])
        mean, var = rows.mean(axis=0), rows.var(axis=0)
    else:
        mean, var = running_mean.astype(np.float64), running_var.astype(np.float64)
    values = (values - mean) / np.sqrt(var + eps)
    values = values * (1 if weight is None else weight) + (0 if bias is None else bias)
    if training:
        _blend(running_mean, mean, momentum)
        _blend(running_var, var * (count / (count - 1)), momentum)
    return np.array(np.moveaxis(values, -1, 1), input.dtype, order="C")


def batch_norm_cuda(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array,
    running_var: Array,
    training: bool,
    momentum: float,
    eps: float,
) -> Array:
    import cupy

    count = _check(input, weight, bias, running_mean, running_var, training)
    axes, channels = (0, *range(2, input.ndim)), (input.shape[1], *[1] * (input.ndim - 2))
    # The statistics are float64, so that a large mean does not swallow a small variance.
    mean = input.mean(axes, dtype=np.float64) if training else running_mean.astype(np.float64)
    centred = input - mean.reshape(channels)
    var = cupy.square(centred).mean(axes) if training else running_var.astype(np.float64)
    centred /= cupy.sqrt(var + eps).reshape(channels)
    if weight is not None:
        centred *= weight.reshape(channels)
    if bias is not None:
        centred += bias.reshape(channels)
    if training:
        _blend(running_mean, mean, momentum)
        _blend(running_var, var * (count / (count - 1)), momentum)
    result: Array = centred.astype(input.dtype, order="C")
    return result


def _check(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    running_mean: Array,
    running_var: Array,
    training: bool,
) -> int:
    """Returns the number of values in each channel."""
    vectors = {"weight": weight, "bias": bias}
    vectors |= {"running_mean": running_mean, "running_var": running_var}
    require_dtype(input=input, **vectors)
    if input.ndim < 2:
        raise ValueError(f"input must have at least 2 dimensions, not {input.ndim}")
    require_shape(input.shape[1:2], **vectors)
    count = int(np.prod([input.shape[0], *input.shape[2:]]))
    if training and count < 2:
        raise ValueError("training needs more than 1 value in each channel")
    return count


def _blend(running: Array, batch: Array, momentum: float) -> None:
    running[...] = (1 - momentum) * running.astype(np.float64) + momentum * batch
