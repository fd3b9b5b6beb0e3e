"""Time a first `opgen lint` of a library, beside another checkout of opgen.

    python benchmarks/library_speed.py --before CHECKOUT [--reports FOLDER] -- ARGUMENT...

The arguments are those of `opgen lint`, which runs in the current folder with no cache.
`--reports` keeps the two JSON reports, for compare_reports.py.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path


def lint(checkout: Path, arguments: list[str]) -> tuple[float, str]:
    command = [sys.executable, "-P", "-m", "opgen", "lint", *arguments, "--no-cache"]
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    start = time.perf_counter()
    done = subprocess.run([*command, "--format", "json"], env=environment, stdout=subprocess.PIPE)
    return time.perf_counter() - start, done.stdout.decode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--reports", type=Path)
    parser.add_argument("arguments", nargs="+")
    given = parser.parse_args()
    times = []
    for name, checkout in {"this": Path(__file__).parents[1], "older": given.before}.items():
        seconds, text = lint(checkout, given.arguments)
        if given.reports:
            (given.reports / f"{name}.json").write_text(text)
        times.append(seconds)
        report = json.loads(text)
        checked = sum(row["status"] == "checked" for row in report["ops"])
        errors = sum(finding["severity"] == "error" for finding in report["findings"])
        print(
            f"{name} checkout: {seconds:.0f} s, {checked} ops checked, {errors} errors", flush=True
        )
    print(f"ratio of the times: {times[0] / times[1]:.2f}")


if __name__ == "__main__":
    main()
