"""Triton kernels on the emulated device, with the sanitizer on, beside Triton's own interpreter.

Run `python benchmarks/triton_speed.py`, with liger-kernel installed. Each entry is one of that
library's functions, forward and backward. It fails if the median ratio is below its target.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch

TARGET = 4
ROUNDS = 3
# The rows and the width of the first argument.
SIZES = (4, 32), (64, 256)


def entries(rows: int, width: int, device: str) -> dict[str, tuple[Any, ...]]:
    def fixed(*shape: int) -> Any:
        return torch.randn(shape, device=device)

    def x(*shape: int) -> Any:
        return fixed(*shape or (rows, width)).requires_grad_()

    def distribution() -> Any:
        return fixed(rows, width).softmax(-1)

    labels = torch.arange(rows, device=device) % width
    heads, angles = (1, 4, rows, width // 4), fixed(1, rows, width // 4)
    return {
        "rms_norm": (x(), x(width), 1e-6),
        "layer_norm": (x(), x(width), x(width), 1e-6),
        "fused_add_rms_norm": (x(), x(), x(width), 1e-6),
        "poly_norm": (x(), x(3), fixed().requires_grad_()),
        "group_norm": (x(rows, 4, width // 4), x(4), x(4), 4, 2, 1e-6),
        "swiglu": (x(), x()),
        "geglu": (x(), x()),
        "relu_squared": (x(),),
        "softmax": (x(),),
        "sparsemax": (x(),),
        "dyt": (x(), x(1), x(width), x(width)),
        "cross_entropy": (x(), labels),
        "fused_linear_cross_entropy": (x(rows, 16), x(width, 16), labels),
        "kl_div": (distribution().log().requires_grad_(), distribution()),
        "jsd": (distribution().log().requires_grad_(), distribution().log()),
        "tvd": (distribution().requires_grad_(), distribution()),
        "rope": (x(*heads), x(*heads), angles, angles),
        "multi_token_attention": (x(1, 2, rows, rows), x(2, 2, 3, 3), x(2), 1, 1),
        "fused_neighborhood_attention": (*(x(1, 2, rows, 16) for _ in range(3)), 3),
    }


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    start = time.process_time()
    results = function(*arguments)
    first = results[0] if isinstance(results, tuple) else results
    first.backward(torch.ones_like(first))
    return time.process_time() - start


def measure(device: str) -> dict[str, float | str]:
    """The least time of each entry, or the name of what it raised."""
    sanitizer: Callable[[], AbstractContextManager[Any]] = nullcontext
    if device == "cuda":
        from opgen.emulator import journal, torch_device

        torch_device.enable()
        sanitizer = journal.Journal
    from liger_kernel.transformers import functional

    found: dict[str, float | str] = {}
    for size in SIZES:
        make = partial(entries, *size, device)
        for name in make():
            function, label = getattr(functional, f"liger_{name}"), f"{name} {list(size)}"
            try:
                with sanitizer():
                    found[label] = min(seconds(function, make()[name]) for _ in range(ROUNDS))
            except Exception as error:
                found[label] = type(error).__name__
    return found


def in_new_process(device: str) -> dict[str, float | str]:
    variables = {"TRITON_INTERPRET": str(int(device == "cpu")), "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output(
        [sys.executable, __file__, device], env=os.environ | variables
    )
    found: dict[str, float | str] = json.loads(printed.splitlines()[-1])
    return found


def main() -> int:
    theirs, ours = in_new_process("cpu"), in_new_process("cuda")
    print(f"{'entry':42}{'interpreter':>18}{'opgen':>12}{'ratio':>8}")
    ratios: dict[str, list[float]] = {}
    for label, mine in ours.items():
        other, ratio = theirs[label], ""
        if isinstance(other, float) and isinstance(mine, float):
            ratios.setdefault(label.partition(" ")[2], []).append(other / mine)
            ratio = f"{other / mine:.1f}"
        first, second = (x if isinstance(x, str) else f"{1e3 * x:.1f} ms" for x in (other, mine))
        print(f"{label:42}{first:>18}{second:>12}{ratio:>8}")
    for size, found in ratios.items():
        print(f"{size}: median {statistics.median(found):.1f} over {len(found)} entries")
    return int(min(map(statistics.median, ratios.values())) < TARGET)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    print(json.dumps(measure(sys.argv[1])))
