"""The bandwidth of a generated pointwise kernel, beside a copy and `cupy.ElementwiseKernel`.

Run `python benchmarks/gpu_bandwidth.py`. With no CUDA device it says so, and succeeds.
"""

import statistics
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

ARRAY_BYTES = 256 << 20
SHARE_OF_COPY, FLOAT16_SPEEDUP = 0.9, 1.3
LAUNCHES, ROUNDS = 20, 15


def seconds(cupy: Any, launch: Callable[[], Any]) -> float:
    """The device's time for one launch. Many are queued, so that it never waits for Python."""
    start, end, rounds = cupy.cuda.Event(), cupy.cuda.Event(), []
    for _ in range(ROUNDS):
        launch()
        start.record()
        for _ in range(LAUNCHES):
            launch()
        end.record()
        end.synchronize()
        rounds.append(cupy.cuda.get_elapsed_time(start, end) / 1000 / LAUNCHES)
    return float(statistics.median(rounds))


def measure(cupy: Any, ops: Any, dtype: str) -> bool:
    """`masked_fill_` reads an array and a mask, and writes the array. Returns whether it passes."""
    x = cupy.ones(ARRAY_BYTES // cupy.dtype(dtype).itemsize, dtype)
    other, mask = cupy.empty_like(x), cupy.random.random(x.size, dtype="float32") < 0.5
    peer = cupy.ElementwiseKernel("T x, bool mask, T value", "T y", "y = mask ? value : x", "peer")
    value, moved = x.dtype.type(2), 2 * x.nbytes + mask.nbytes
    copy = 2 * x.nbytes / seconds(cupy, lambda: other.data.copy_from_device_async(x.data, x.nbytes))
    ours = moved / seconds(cupy, lambda: ops.masked_fill_(x, mask, 2.0))
    theirs = moved / seconds(cupy, lambda: peer(x, mask, value, x))
    print(
        f"{dtype}: {ours / 1e9:.0f} GB/s, {ours / copy:.0%} of a copy, "
        f"{ours / theirs:.2f} times ElementwiseKernel"
    )
    beats_peer = dtype != "float16" or ours >= FLOAT16_SPEEDUP * theirs
    return bool(ours >= SHARE_OF_COPY * copy and beats_peer)


def main() -> int:
    try:
        cupy = import_module("cupy")
        device = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)
    except (ImportError, RuntimeError) as error:
        print(f"skipped: no CUDA device to measure ({str(error).strip().splitlines()[0]})")
        return 0
    sys.path.insert(0, str(Path(__file__).parents[1]))
    ops = import_module("generated").ops
    print(f"{device['name'].decode()}, arrays of {ARRAY_BYTES >> 20} MiB")
    passed = [measure(cupy, ops, dtype) for dtype in ("float16", "float32", "float64")]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
