"""What each stage of the fuzzer costs and earns on a library.

    python benchmarks/stages.py NAMESPACE [--import TARGET] [--every N]

A stage earns a goal when its case is the first that the kernel accepts in some way, and an effect
when its case is the first to show one. A stage that earns nothing on any library should go.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from zlib import crc32

from opgen.effects import Counters
from opgen.lint.options import RunOptions
from opgen.lint.running import run_kernels
from opgen.sources.registry import Registry
from opgen.targets.imports import Import


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespace")
    parser.add_argument("--import", dest="imports", action="append", default=[])
    parser.add_argument("--every", type=int, default=1, help="take one op in so many")
    given = parser.parse_args()
    imports = tuple(Import(target, Path.cwd()) for target in given.imports)
    options = RunOptions(imports, (given.namespace,), jobs=os.cpu_count() or 1)
    run = run_kernels(Registry(), lambda op: crc32(op.name.encode()) % given.every == 0, options)

    stages = defaultdict(list)
    for _, result in run.observed:
        for name, counters in result.counters.items():
            stages[name].append(counters)
    totals = {name: Counters(*map(sum, zip(*each, strict=True))) for name, each in stages.items()}
    print(f"{len(run.observed)} ops\n\n| Stage | Calls | Goals | Effects |\n|---|---|---|---|")
    for name, total in sorted(totals.items(), key=lambda pair: -pair[1].calls):
        print(f"| {name} | {total.calls:,} | {total.goals} | {total.effects} |")


if __name__ == "__main__":
    main()
