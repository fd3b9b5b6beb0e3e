"""Coverage, speed and memory of `opgen lint` on aten, beside OpInfo under `SchemaCheckMode`.

    python benchmarks/aten_sweep.py [--before CHECKOUT] [--report FILE]

opgen is timed as a whole process, with no cache. OpInfo is timed without its imports, before and
after opgen, and its faster run counts. `--report` keeps opgen's JSON. `--before` also runs an
older checkout, and then this one with only the rules that the older one has.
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


def timed(*arguments: str, folder: Path | None = None) -> tuple[str, float, int]:
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen([sys.executable, *arguments], stdout=output, cwd=folder)
        while process.poll() is None:
            peak = max(peak, largest_descendant(process.pid))
            time.sleep(0.1)
        output.seek(0)
        return output.read(), time.perf_counter() - start, peak


def timed_opinfo() -> tuple[float, int]:
    *_, reached, seconds = timed(__file__, "--opinfo")[0].split()
    return float(seconds), int(reached)


class Sweep:
    """One run of the opgen in a checkout. `python -m` prefers the package in its own folder."""

    def __init__(self, checkout: Path, *flags: str) -> None:
        lint = "-m", "opgen", "lint", str(native_functions()), "--torch", "aten", "--jobs", "2"
        self.text, self.seconds, self.peak = timed(
            *lint, *flags, "--format", "json", folder=checkout
        )
        report = json.loads(self.text)
        self.checked = {row["op"] for row in report["ops"] if row["status"] == "checked"}
        found = {(f["rule"], f["op"], f["argument"]): f["severity"] for f in report["findings"]}
        self.findings = set(found)
        self.errors = {key for key in found if found[key] == "error"}


def rules_of(checkout: Path) -> str:
    listing = "from opgen.checks.rule import all_rules; print(','.join(all_rules()))"
    return timed("-c", listing, folder=checkout)[0].strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path)
    parser.add_argument("--report", type=Path)
    parser.add_argument("--opinfo", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.opinfo:
        run_opinfo()
        return

    first_opinfo, here = timed_opinfo(), Path(__file__).parents[1]
    sweeps = {"every default rule": Sweep(here, "--no-cache")}
    if options.report:
        options.report.write_text(sweeps["every default rule"].text)
    if options.before:
        old = sweeps["the older checkout"] = Sweep(options.before)
        new = sweeps["its rules"] = Sweep(here, "--no-cache", "--select", rules_of(options.before))
        kept, errors = old.errors & new.findings, old.errors & new.errors
        print(f"of the older {len(old.errors)} errors: {len(kept)} found, {len(errors)} as errors")
        print("lost:", *sorted(map(str, old.errors - kept)), sep="\n  ")
    peer_seconds, reached = min(first_opinfo, timed_opinfo())
    dense, peer_rate = dense_cpu_entries(), reached / peer_seconds

    print(f"{os.cpu_count()} cores")
    print(f"OpInfo, 1 core: {reached} overloads in {peer_seconds:.0f} s, {peer_rate:.1f} a second")
    for name, sweep in sweeps.items():
        covered, rate = len(sweep.checked & dense), len(sweep.checked) / sweep.seconds
        print(f"opgen, 2 jobs, {name}:")
        print(f"  {len(sweep.checked)} overloads in {sweep.seconds:.0f} s, {rate:.1f} a second")
        print(f"  ratio of the rates: {rate / peer_rate:.2f}")
        print(f"  dense CPU entries checked: {covered} of {len(dense)}, {covered / len(dense):.1%}")
        print(f"  {len(sweep.errors)} errors; largest process: {sweep.peak / 2**30:.2f} GiB")


if __name__ == "__main__":
    main()
