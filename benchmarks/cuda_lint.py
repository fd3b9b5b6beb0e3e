"""Time `opgen lint` on a library with CUDA kernels, beside another checkout of opgen.

Each lints the library of the other checkout, once with no kernel compiled and once with all. No
result is cached. Without --before, the library is this repository's, and there is no peer.

    python benchmarks/cuda_lint.py [--before CHECKOUT]
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def measure(checkout: Path, library: Path, cache: Path) -> tuple[float, float]:
    """Seconds of wall and of CPU time."""
    for results in cache.glob("results*"):
        shutil.rmtree(results)
    environment = os.environ | {"PYTHONPATH": str(checkout), "OPGEN_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "opgen", "lint", "--jobs", "1", "--ignore", "stale-generated"]
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, cwd=library, env=environment, stdout=subprocess.DEVNULL, check=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    return time.perf_counter() - start, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--before", type=Path)
    before = parser.parse_args().before
    checkouts = {"opgen": CHECKOUT} | ({"before": before.resolve()} if before else {})
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "library")
        for folder in ("registry", "kernels"):
            shutil.copytree((before or CHECKOUT) / folder, library / folder)
        shutil.copy((before or CHECKOUT) / "pyproject.toml", library)
        for state in ("cold", "warm"):
            walls = []
            for name, checkout in checkouts.items():
                wall, cpu = measure(checkout, library, Path(scratch, name))
                print(f"{state} {name:8}{wall:7.1f} s wall{cpu:7.1f} s CPU", flush=True)
                walls.append(wall)
            if before:
                print(f"{state} ratio   {walls[0] / walls[1]:7.2f}")


if __name__ == "__main__":
    main()
