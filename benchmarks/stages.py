"""What each stage of the fuzzer costs on a library, and what is lost without it.

    python benchmarks/stages.py NAMESPACE [--import TARGET] [--op GLOB] [--every N] [--stage NAME]

A stage earns a goal when its case is the first that the kernel accepts in some way, and a fault
when its case is the first to show one. Another might have earned the same later. So the ops on
which a stage earned something, up to `--most` of them, are examined again without it. A stage whose
absence loses nothing on any library should go.
"""

import argparse
import os
from functools import partial
from pathlib import Path
from unittest.mock import patch
from zlib import crc32

from opgen.checks.rule import all_rules
from opgen.effects import Counters
from opgen.executor.execution import Settings
from opgen.executor.host import Host
from opgen.fuzz.fuzzer import Fuzzer
from opgen.fuzz.stages.catalogue import STAGES
from opgen.fuzz.sweep import Sweep, Task
from opgen.lint import hosted
from opgen.sources.op import name_matches
from opgen.targets.imports import Import
from opgen.targets.torch_target import TorchLibrary


def earnings(results):
    checked = {f"{op.name} is checked" for op, result in results.items() if not result.reason}
    return checked | {
        f"{op.name} {effect.kind} {effect.argument}{', mildly' if effect.marginal else ''}"
        for op, result in results.items()
        for effect in result.evidence
    }


def rows(library, given, folder):
    """This runs in the host. Its workers are forked, and so see the patch."""
    kinds = frozenset(k for rule in all_rules().values() if not rule.opt_in for k in rule.kinds)
    sweep = Sweep(Settings(kinds=kinds), folder, jobs=os.cpu_count() or 1)

    def examined(ops, without=None):
        fuzzer = partial(Fuzzer, stages=[stage for stage in STAGES if stage is not without])
        with patch("opgen.fuzz.examine.Fuzzer", fuzzer):
            found = sweep.run([{key: Task(library.target(op))} for key, op in enumerate(ops)])
            return {ops[key]: examination.result for key, examination, _ in found}

    (live,) = hosted.load(library, sweep, True, (), ())
    named = (op for op in live if any(name_matches(op.name, glob) for glob in given.op or ["*"]))
    whole = examined([op for op in named if crc32(op.name.encode()) % given.every == 0])
    yield f"{len(whole)} ops\n\n| Stage | Calls | Goals | Faults | Run again | Lost without it |"
    yield "|---|---|---|---|---|---|"
    for stage in (each for each in STAGES if each.name in (given.stage or [each.name])):
        counters = {op: result.counters.get(stage.name, Counters()) for op, result in whole.items()}
        calls, goals, faults = map(sum, zip(*counters.values(), strict=True))
        earners = [op for op, each in counters.items() if each.goals or each.faults]
        earners = sorted(earners, key=lambda op: crc32(op.name.encode()))[: given.most]
        lost = earnings({op: whole[op] for op in earners}) - earnings(examined(earners, stage))
        cells = stage.name, f"{calls:,}", goals, faults, len(earners), "; ".join(sorted(lost))
        yield f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("namespace")
    parser.add_argument("--import", dest="imports", action="append", default=[])
    parser.add_argument("--op", action="append", default=[])
    parser.add_argument("--stage", action="append", choices=[each.name for each in STAGES])
    parser.add_argument("--every", type=int, default=1, help="take one op in so many")
    parser.add_argument("--most", type=int, default=8)
    given = parser.parse_args()
    imports = tuple(Import(target, Path.cwd()) for target in given.imports)
    library = TorchLibrary((given.namespace,), imports)
    with Host(Settings().timeout, stack_traces=not library.is_builtin) as host:
        for row in host.call(rows, library, given, host.folder):
            print(row, flush=True)


if __name__ == "__main__":
    main()
