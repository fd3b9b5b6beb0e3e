"""Add `input` to `residual`, and put the RMS norm of that sum's last dimension in `result`."""

import numpy as np

from opgen.runtime import Array, TypedKernels, dense, require_dtype, require_shape, working_dtype

WARP = 32
MAX_THREADS = 256
MAX_BLOCKS = 65536

KERNELS = TypedKernels(
    """
// A block takes one row at a time. Its size is a multiple of the warp's.
extern "C" __global__ void fused_add_rms_norm(
    const Stored* input, const Stored* weight, Stored* residual, Stored* result,
    long long rows, long long width, T eps) {
  for (long long row = blockIdx.x; row < rows; row += gridDim.x) {
    const long long first = row * width;
    T squares = 0;
    for (long long i = threadIdx.x; i < width; i += blockDim.x) {
      const Stored sum = T(input[first + i]) + T(residual[first + i]);
      residual[first + i] = sum;
      squares += T(sum) * T(sum);
    }
    const T scale = 1 / sqrt(opgen::block_sum(squares) / width + eps);
    for (long long i = threadIdx.x; i < width; i += blockDim.x)
      result[first + i] = T(residual[first + i]) * scale * T(weight[i]);
  }
}
""",
    "fused_add_rms_norm",
)


def fused_add_rms_norm_cpu(
    result: Array, input: Array, residual: Array, weight: Array, eps: float
) -> None:
    _check(result, input, residual, weight)
    if not input.size:
        return
    working = working_dtype(input.dtype)
    total = (input.astype(working) + residual).astype(input.dtype).astype(working)
    scale = 1 / np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + working.type(eps))
    normalised = total * scale * weight
    residual[...] = total
    result[...] = normalised


def fused_add_rms_norm_cuda(
    result: Array, input: Array, residual: Array, weight: Array, eps: float
) -> None:
    _check(result, input, residual, weight)
    if not input.size:
        return
    width = input.shape[-1]
    rows = input.size // width
    threads = min(MAX_THREADS, -(-width // WARP) * WARP)
    numbers = np.int64(rows), np.int64(width), working_dtype(input.dtype).type(eps)
    with dense([input, weight], [residual, result]) as arrays:
        KERNELS[input.dtype]((min(rows, MAX_BLOCKS),), (threads,), (*arrays, *numbers))


def _check(result: Array, input: Array, residual: Array, weight: Array) -> None:
    require_dtype(result=result, input=input, residual=residual, weight=weight)
    if input.ndim == 0:
        raise ValueError("input must have at least 1 dimension")
    require_shape(input.shape, result=result, residual=residual)
    require_shape(input.shape[-1:], weight=weight)
