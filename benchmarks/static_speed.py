"""Time `opgen lint --static` beside torchgen's parser, and on a file ten times as large.

Each figure is of a whole process, and the median of interleaved runs. opgen keeps no cache.
Python's bytecode is compiled beforehand for both programs, as an installer leaves it.

    python benchmarks/static_speed.py [--runs N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

SCALE = 10
TORCHGEN = (
    "import sys; from torchgen.gen import parse_native_yaml; parse_native_yaml(*sys.argv[1:])"
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


def measure(command: list[str], environment: dict[str, str]) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"status {process.returncode} from {' '.join(command)}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    spec = find_spec("torchgen")
    if not (spec and spec.origin):
        sys.exit("this benchmark needs PyTorch")
    native = Path(spec.origin).parent / "packaged/ATen/native/native_functions.yaml"
    with tempfile.TemporaryDirectory() as folder:
        large, text = Path(folder, native.name), native.read_text()
        # Each copy has a namespace of its own, so that it repeats no op.
        copies = (text.replace("\n- func: ", f"\n- func: copy{n}::") for n in range(SCALE))
        large.write_text("".join(copies))
        lint = [sys.executable, "-m", "opgen", "lint", "--static"]
        commands = {
            "torchgen": [
                sys.executable,
                "-c",
                TORCHGEN,
                str(native),
                str(native.with_name("tags.yaml")),
            ],
            "opgen": [*lint, str(native)],
            f"opgen, {SCALE}x": [*lint, str(large)],
        }
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        rounds = [[measure(c, environment) for c in commands.values()] for _ in range(runs + 1)][1:]
    costs = [
        Cost(*map(statistics.median, zip(*own, strict=True))) for own in zip(*rounds, strict=True)
    ]
    print(f"{'':24}{'wall s':>8}{'CPU s':>8}{'MiB':>8}")
    for name, cost in zip(commands, costs, strict=True):
        print(f"{name:24}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.mebibytes:8.0f}")
    for name, (top, bottom) in {"opgen / torchgen": (1, 0), f"{SCALE}x / 1x": (2, 1)}.items():
        ratios = (a / b for a, b in zip(costs[top], costs[bottom], strict=True))
        print(f"{name:24}" + "".join(f"{ratio:8.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
