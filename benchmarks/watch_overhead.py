"""What `opgen.watch()` costs, beside PyTorch's `SchemaCheckMode`.

Run `python benchmarks/watch_overhead.py`. It fails if a ratio is below its target, or if the watch
has checked fewer calls than a plain dispatch mode counts.
"""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from statistics import median
from typing import Any

import torch
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.utils._python_dispatch import TorchDispatchMode

import opgen

ROUNDS = 25

Step = Callable[[], None]


class EmptyMode(TorchDispatchMode):  # type: ignore[misc]
    calls = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += 1
        return func(*args, **(kwargs or {}))


MODES: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "no mode": nullcontext,
    "empty mode": EmptyMode,
    "opgen.watch": opgen.watch,
    "SchemaCheckMode": SchemaCheckMode,
}


def transformer() -> Step:
    """Forward and backward. There is no optimizer, since `SchemaCheckMode` fails on SGD."""
    layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
    batch = torch.randn(8, 64, 128)

    def step() -> None:
        layer.zero_grad()
        layer(batch).sum().backward()

    return step


def small_ops() -> Step:
    x, y = torch.randn(4, 4), torch.randn(4, 4)

    def step() -> None:
        for _ in range(100):
            ((x + y) * y).relu_().t().sum()

    return step


def milliseconds(step: Step) -> dict[str, float]:
    """The median step under each mode, which it enters and leaves.

    Rounds are interleaved, so a busy spell falls on all alike.
    """
    times: dict[str, list[float]] = {name: [] for name in MODES}
    for _ in range(ROUNDS):
        for name, mode in MODES.items():
            start = time.perf_counter()
            with mode():
                step()
            times[name].append((time.perf_counter() - start) * 1e3)
    return {name: median(each) for name, each in times.items()}


def main() -> int:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    failed = False
    for title, step, target in (("transformer", transformer(), 7), ("small ops", small_ops(), 8)):
        with EmptyMode() as counter:
            step()
        with opgen.watch() as report:
            step()
        checked, times = sum(report.checked.values()), milliseconds(step)
        print(f"{title}: {checked} of {counter.calls} calls checked")
        for name, taken in times.items():
            print(f"  {name:16} {taken:7.1f} ms  {taken / times['no mode']:6.1f} times no mode")
        ratio = times["SchemaCheckMode"] / times["opgen.watch"]
        print(f"  opgen.watch is {ratio:.1f} times as fast as SchemaCheckMode (target {target})")
        failed |= ratio < target or checked < counter.calls
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
