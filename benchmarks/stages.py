"""What each stage of the fuzzer costs and earns on a library.

    python benchmarks/stages.py NAMESPACE [--import TARGET] [--every N] [--without STAGE]

A stage earns a goal when its case is the first that the kernel accepts in some way, and an effect
when its case is the first to show one. Another might have earned the same later, so `--without`
runs the library again for each stage that it names, and lists the ops and the faults that are then
lost. A stage whose absence loses nothing on any library should go.
"""

import argparse
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

from opgen.effects import Counters
from opgen.fuzz.fuzzer import Fuzzer
from opgen.fuzz.stages.catalogue import STAGES
from opgen.lint.options import RunOptions
from opgen.lint.running import run_kernels
from opgen.sources.registry import Registry
from opgen.targets.imports import Import


def earnings(observed):
    checked = {f"{op.name} is checked" for op, result in observed if result.reason is None}
    effects = ((op, effect) for op, result in observed for effect in result.evidence)
    return checked | {f"{op.name}: {e.kind.name} {e.argument}" for op, e in effects}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespace")
    parser.add_argument("--import", dest="imports", action="append", default=[])
    parser.add_argument("--every", type=int, default=1, help="take one op in so many")
    parser.add_argument("--without", action="append", default=[], choices=[s.name for s in STAGES])
    given = parser.parse_args()
    imports = tuple(Import(target, Path.cwd()) for target in given.imports)
    options = RunOptions(imports, (given.namespace,), jobs=os.cpu_count() or 1)

    def observed(without=None):
        # The workers are forked, and so see the patch.
        fuzzer = partial(Fuzzer, stages=[stage for stage in STAGES if stage.name != without])
        with patch("opgen.fuzz.examine.Fuzzer", fuzzer):
            run = run_kernels(
                Registry(), lambda op: crc32(op.name.encode()) % given.every == 0, options
            )
        return run.observed

    whole = observed()
    stages = defaultdict(list)
    for _, result in whole:
        for name, counters in result.counters.items():
            stages[name].append(counters)
    totals = {name: Counters(*map(sum, zip(*each, strict=True))) for name, each in stages.items()}
    print(f"{len(whole)} ops\n\n| Stage | Calls | Goals | Effects |\n|---|---|---|---|")
    for name, total in sorted(totals.items(), key=lambda pair: -pair[1].calls):
        print(f"| {name} | {total.calls:,} | {total.goals} | {total.faults} |")
    for name in given.without:
        lost = sorted(earnings(whole) - earnings(observed(name)))
        print(f"\nwithout {name}, {len(lost)} lost:", *lost, sep="\n  ")


if __name__ == "__main__":
    main()
