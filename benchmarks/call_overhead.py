"""What a generated op adds to a call of its kernel, beside `torch.library.custom_op`.

Run `python benchmarks/call_overhead.py`. It fails if `ops.NAME` adds over a fifth as much, or
`torch.ops` adds more.
"""

import sys
import time
import timeit
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

TARGETS = {"ops.": 1 / 5, "torch.ops.": 1}
CALLS, ROUNDS = 5_000, 40

Call = Callable[[], Any]


def overheads(pairs: dict[str, tuple[Call, Call]]) -> dict[str, float]:
    """Microseconds that the first of each pair takes beyond the second, at the best of each.

    The rounds are interleaved, so that a busy spell falls on all alike.
    """
    best = {call: float("inf") for pair in pairs.values() for call in pair}
    for _ in range(ROUNDS):
        for call in best:
            seconds = timeit.timeit(call, number=CALLS, timer=time.process_time)
            best[call] = min(best[call], seconds / CALLS * 1e6)
    return {name: best[wrapped] - best[bare] for name, (wrapped, bare) in pairs.items()}


def main() -> int:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    ops = import_module("generated").ops
    import_module("generated.torch_ops")
    bitwise_or = ops.bitwise_or.Tensor.kernel("cpu")
    narrow = ops.narrow.default.kernel("cpu")

    def torch_or(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return first | second

    custom = torch.library.custom_op("benchmark::bitwise_or", torch_or, mutates_args=())
    array, tensor = np.arange(4), torch.arange(4)
    peer = "torch.library.custom_op"
    measured = overheads(
        {
            peer: (lambda: custom(tensor, tensor), lambda: torch_or(tensor, tensor)),
            "ops.bitwise_or(x, y)": (
                lambda: ops.bitwise_or(array, array),
                lambda: bitwise_or(array, array),
            ),
            "ops.bitwise_or.Scalar(x, 1)": (
                lambda: ops.bitwise_or.Scalar(array, 1),
                lambda: bitwise_or(array, 1),
            ),
            "ops.narrow(x, dim=0, start=1, length=2)": (
                lambda: ops.narrow(array, dim=0, start=1, length=2),
                lambda: narrow(array, 0, 1, 2),
            ),
            "torch.ops.demo.bitwise_or(x, y)": (
                lambda: torch.ops.demo.bitwise_or(tensor, tensor),
                lambda: bitwise_or(array, array),
            ),
        }
    )
    for name, added in measured.items():
        print(f"{name:42} adds {added:6.2f} µs  {added / measured[peer]:5.2f} of custom_op")
    return any(
        added > target * measured[peer]
        for prefix, target in TARGETS.items()
        for name, added in measured.items()
        if name.startswith(prefix)
    )


if __name__ == "__main__":
    sys.exit(main())
