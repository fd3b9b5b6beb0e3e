"""Time `opgen lint --static` beside a peer, and on ten times the input.

The input is PyTorch's native_functions.yaml, beside torchgen's parser, and a C++ table of numbers.
With --tree it is that folder instead. --before adds another checkout of opgen as a peer.

Each figure is of a whole process, and the median of interleaved runs. Reading keeps no cache.
Python's bytecode is compiled beforehand for every program, as an installer leaves it.

    python benchmarks/static_speed.py [--runs N] [--tree FOLDER] [--no-scaling] [--before CHECKOUT]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

SCALE = 10
TABLE_BYTES = 5 * 2**20
CHECKOUT = Path(__file__).parents[1]
TORCHGEN = (
    "import sys; from torchgen.gen import parse_native_yaml; parse_native_yaml(*sys.argv[1:])"
)
RATIOS = [
    ("opgen", "torchgen"),
    ("opgen", "before"),
    (f"opgen, {SCALE}x", "opgen"),
    ("table", "table, before"),
]


class Cost(NamedTuple):
    wall: float
    cpu: float
    mebibytes: float


class Command(NamedTuple):
    arguments: list[str]
    checkout: Path = CHECKOUT


def lint(path: Path, checkout: Path = CHECKOUT) -> Command:
    return Command(["-m", "opgen", "lint", "--static", str(path.resolve())], checkout.resolve())


def measure(command: Command, scratch: Path) -> Cost:
    environment = os.environ | {"PYTHONPYCACHEPREFIX": str(scratch), "PYTHONDONTWRITEBYTECODE": ""}
    environment["PYTHONPATH"] = str(command.checkout)
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *command.arguments],
        stdout=subprocess.DEVNULL,
        env=environment,
        cwd=scratch,
    )
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 1) if "lint" in command.arguments else (0,)):
        sys.exit(f"status {process.returncode} from {' '.join(command.arguments)}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def on_pytorch(scratch: Path, before: Path | None, scaling: bool) -> dict[str, Command]:
    spec = find_spec("torchgen")
    if not (spec and spec.origin):
        sys.exit("this benchmark needs PyTorch")
    native = Path(spec.origin).parent / "packaged/ATen/native/native_functions.yaml"
    commands = {
        "torchgen": Command(["-c", TORCHGEN, str(native), str(native.with_name("tags.yaml"))]),
        "opgen": lint(native),
    }
    if before:
        commands["before"] = lint(native, before)
    return commands | (large_inputs(native, scratch, before) if scaling else {})


def large_inputs(native: Path, scratch: Path, before: Path | None) -> dict[str, Command]:
    large, text = scratch / native.name, native.read_text()
    # Each copy has a namespace of its own, so that it repeats no op.
    copies = (text.replace("\n- func: ", f"\n- func: copy{n}::") for n in range(SCALE))
    large.write_text("".join(copies))
    table, row = scratch / "table.cpp", "0x1f, -2.5f, 300, 4, 50, 6, 7, 8,\n"
    with table.open("w") as stream:  # In pieces, since a child's peak memory starts at this one's.
        stream.write('TORCH_LIBRARY(ns, m) { m.def("f() -> int", f); }\nfloat table[] = {\n')
        stream.writelines(row for _ in range(TABLE_BYTES // len(row)))
        stream.write("};\n")
    commands = {f"opgen, {SCALE}x": lint(large), "table": lint(table)}
    return commands | ({"table, before": lint(table, before)} if before else {})


def on_tree(tree: Path, scratch: Path, before: Path | None, scaling: bool) -> dict[str, Command]:
    commands = {"opgen": lint(tree)} | ({"before": lint(tree, before)} if before else {})
    for copy in range(SCALE if scaling else 0):
        skipped = shutil.ignore_patterns(".git")
        shutil.copytree(tree, scratch / "copies" / str(copy), symlinks=True, ignore=skipped)
    return commands | ({f"opgen, {SCALE}x": lint(scratch / "copies")} if scaling else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--tree", type=Path)
    parser.add_argument("--scaling", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--before", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if options.tree:
            commands = on_tree(options.tree, scratch, options.before, options.scaling)
        else:
            commands = on_pytorch(scratch, options.before, options.scaling)
        for name in commands.keys() & {"opgen", "before", "torchgen"}:
            measure(commands[name], scratch)  # This compiles the bytecode.
        rounds = [[measure(c, scratch) for c in commands.values()] for _ in range(options.runs)]
    costs = {
        name: Cost(*map(statistics.median, zip(*own, strict=True)))
        for name, own in zip(commands, zip(*rounds, strict=True), strict=True)
    }
    print(f"{'':24}{'wall s':>8}{'CPU s':>8}{'MiB':>8}")
    for name, cost in costs.items():
        print(f"{name:24}{cost.wall:8.2f}{cost.cpu:8.2f}{cost.mebibytes:8.0f}")
    for top, bottom in RATIOS:
        if top in costs and bottom in costs:
            ratios = (a / b for a, b in zip(costs[top], costs[bottom], strict=True))
            print(f"{f'{top} / {bottom}':24}" + "".join(f"{ratio:8.2f}" for ratio in ratios))


if __name__ == "__main__":
    main()
