"""Time `opgen lint` on the `demo` library: with an empty cache, again, and after one edit.

python benchmarks/cache_speed.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def lint(library: Path, cache: Path) -> tuple[float, str]:
    """The seconds that it took, and the summary, which counts the cached ops."""
    command = [sys.executable, "-m", "opgen", "lint", "--strict"]
    environment = os.environ | {"OPGEN_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    report = subprocess.check_output(command, cwd=library, env=environment, text=True)
    return time.perf_counter() - start, report.splitlines()[-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        library, cache = Path(scratch, "library"), Path(scratch, "cache")
        for part in ("registry", "kernels", "generated"):
            shutil.copytree(CHECKOUT / part, library / part)
        shutil.copy(CHECKOUT / "pyproject.toml", library)
        runs = {"first": lint(library, cache), "second": lint(library, cache)}
        with open(library / "kernels/gelu.py", "a") as kernel:
            kernel.write("# An edit.\n")
        runs["after an edit of gelu.py"] = lint(library, cache)
    for name, (seconds, summary) in runs.items():
        share = seconds / runs["first"][0]
        print(f"{name}: {seconds:.1f} s, {share:.3f} of the first. {summary}")


if __name__ == "__main__":
    main()
