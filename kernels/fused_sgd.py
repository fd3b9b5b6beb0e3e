"""One step of SGD with momentum and weight decay, over many parameters at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from opgen.runtime import (
    Array,
    DType,
    TypedKernels,
    address,
    dense,
    require_dtype,
    require_shape,
    working_dtype,
)

THREADS = 256
MAX_BLOCKS = 1024
BATCH = 64  # Its table must fit in the 4 KiB of a kernel's parameters.
TABLE = np.dtype([(field, np.int64, BATCH) for field in ("grads", "params", "buffers", "sizes")])

KERNELS = TypedKernels(
    """
constexpr int kBatch = 64;
struct Table {
  const Stored* grads[kBatch];
  Stored* params[kBatch];
  Stored* buffers[kBatch];
  long long sizes[kBatch];
};

// Each row of the grid takes one parameter.
extern "C" __global__ void fused_sgd(const Table table, T lr, T momentum, T weight_decay) {
  const Stored* grad = table.grads[blockIdx.y];
  Stored *param = table.params[blockIdx.y], *buffer = table.buffers[blockIdx.y];
  const long long size = table.sizes[blockIdx.y], step = (long long)gridDim.x * blockDim.x;
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < size; i += step) {
    const T value = param[i];
    const T velocity = momentum * T(buffer[i]) + (T(grad[i]) + weight_decay * value);
    buffer[i] = velocity;
    param[i] = value - lr * velocity;
  }
}
""",
    "fused_sgd",
)

Triple = tuple[Array, Array, Array]


def fused_sgd_cpu(
    params: Sequence[Array],
    grads: Sequence[Array],
    momentum_buffers: Sequence[Array],
    *,
    lr: float,
    momentum: float,
    weight_decay: float,
) -> None:
    for dtype, triples in _by_dtype(params, grads, momentum_buffers).items():
        working = working_dtype(dtype)
        for grad, param, buffer in triples:
            value = param.astype(working)
            velocity = momentum * buffer.astype(working) + (
                grad.astype(working) + weight_decay * value
            )
            buffer[...] = velocity
            param[...] = value - lr * velocity


def fused_sgd_cuda(
    params: Sequence[Array],
    grads: Sequence[Array],
    momentum_buffers: Sequence[Array],
    *,
    lr: float,
    momentum: float,
    weight_decay: float,
) -> None:
    for dtype, triples in _by_dtype(params, grads, momentum_buffers).items():
        numbers = [working_dtype(dtype).type(number) for number in (lr, momentum, weight_decay)]
        for start in range(0, len(triples), BATCH):
            some_grads, some_params, some_buffers = zip(
                *triples[start : start + BATCH], strict=True
            )
            sizes = [param.size for param in some_params]
            grid = min(-(-max(sizes) // THREADS), MAX_BLOCKS), len(sizes)
            with dense(some_grads, [*some_params, *some_buffers]) as arrays:
                table = np.zeros((4, BATCH), np.int64)
                table[:, : len(sizes)] = np.reshape([*map(address, arrays), *sizes], (4, -1))
                KERNELS[dtype](grid, (THREADS,), (table.ravel().view(TABLE), *numbers))


def _by_dtype(
    params: Sequence[Array], grads: Sequence[Array], buffers: Sequence[Array]
) -> dict[DType, list[Triple]]:
    """Each gradient with its parameter and buffer. All are checked before any is written."""
    if not len(params) == len(grads) == len(buffers):
        raise ValueError("params, grads and momentum_buffers must have one length")
    groups = defaultdict(list)
    for grad, param, buffer in zip(grads, params, buffers, strict=True):
        require_shape(param.shape, grads=grad, momentum_buffers=buffer)
        dtype = require_dtype(params=param, grads=grad, momentum_buffers=buffer)
        groups[dtype].append((grad, param, buffer))
    return groups
