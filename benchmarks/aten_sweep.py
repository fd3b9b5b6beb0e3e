"""Coverage, speed and memory of `opgen lint` on aten, beside OpInfo under `SchemaCheckMode`.

    python benchmarks/aten_sweep.py [--report FILE]

opgen is timed as a whole process. OpInfo is timed without its imports, before and after opgen, and
its faster run counts. `--report` keeps opgen's JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

DENSE_CPU_KEYS = (
    "CPU",
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)


def run_opinfo() -> None:
    """Print how many overloads PyTorch's hand-written float32 samples reach, and in what time."""
    import torch
    from torch._subclasses.schema_check_mode import SchemaCheckMode
    from torch.testing._internal.common_methods_invocations import op_db

    reached = set()

    class Counting(SchemaCheckMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            reached.add(func)
            return super().__torch_dispatch__(func, types, args, kwargs)

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    start = time.perf_counter()
    for op in op_db:
        if torch.float32 in op.supported_dtypes("cpu"):
            for sample in op.sample_inputs("cpu", torch.float32):
                with suppress(Exception), Counting():
                    op(sample.input, *sample.args, **sample.kwargs)
    print(len(reached), time.perf_counter() - start)


def native_functions() -> Path:
    import torchgen

    return Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"


def dense_cpu_entries() -> set[str]:
    import torch
    import yaml

    entries = yaml.load(native_functions().read_text(), yaml.CSafeLoader)
    names = {f"aten::{entry['func'].partition('(')[0]}" for entry in entries}
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    registered = filter(torch._C._dispatch_has_kernel, names)
    return {name for name in registered if any(has(name, key) for key in DENSE_CPU_KEYS)}


def largest_descendant(pid: int) -> int:
    """The highest peak of resident memory, in bytes, among a process and those below it."""
    with suppress(OSError, IndexError):
        peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return max([peak, *(largest_descendant(int(child)) for child in children)])
    return 0


def timed(*arguments: str) -> tuple[str, float, int]:
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen([sys.executable, *arguments], stdout=output)
        while process.poll() is None:
            peak = max(peak, largest_descendant(process.pid))
            time.sleep(0.1)
        output.seek(0)
        return output.read(), time.perf_counter() - start, peak


def timed_opinfo() -> tuple[float, int]:
    *_, reached, seconds = timed(__file__, "--opinfo")[0].split()
    return float(seconds), int(reached)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path)
    parser.add_argument("--opinfo", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.opinfo:
        run_opinfo()
        return

    before = timed_opinfo()
    lint = "-m", "opgen", "lint", str(native_functions()), "--torch", "aten"
    text, seconds, peak = timed(*lint, "--jobs", "2", "--format", "json")
    if options.report:
        options.report.write_text(text)
    peer_seconds, reached = min(before, timed_opinfo())
    checked = {row["op"] for row in json.loads(text)["ops"] if row["status"] == "checked"}
    dense = dense_cpu_entries()
    covered, rate, peer_rate = len(checked & dense), len(checked) / seconds, reached / peer_seconds

    print(f"{os.cpu_count()} cores")
    print(f"OpInfo, 1 core: {reached} overloads in {peer_seconds:.0f} s, {peer_rate:.1f} a second")
    print(f"opgen, 2 jobs: {len(checked)} overloads in {seconds:.0f} s, {rate:.1f} a second")
    print(f"ratio of the rates: {rate / peer_rate:.2f}")
    print(f"dense CPU entries checked: {covered} of {len(dense)}, {covered / len(dense):.1%}")
    print(f"largest process: {peak / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
