"""Score opgen and `torch.library.opcheck` on the faults in `planted.py`.

    python benchmarks/versus_opcheck.py

opgen gets the schemas alone. opcheck runs twice: on the sample that an author would write first,
and on one that triggers the fault. It scores when its schema or fake test rejects a call that the
kernel itself accepts, for whatever reason.
"""

import json
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import planted
import torch


def opcheck_objects(name: str, arguments: planted.Arguments) -> bool:
    base, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.planted, base), overload or "default")

    def split() -> tuple[tuple[Any, ...], dict[str, Any]]:
        torch.manual_seed(0)
        args = arguments()
        return (args[:-1], {"out": args[-1]}) if overload else (args, {})

    args, kwargs = split()
    try:
        op(*args, **kwargs)
    except RuntimeError:
        return False
    tests = ["test_schema"]
    # With no fake kernel, that test rejects every op, sound or not.
    if torch._C._dispatch_has_kernel_for_dispatch_key(f"planted::{name}", "Meta"):
        tests.append("test_faketensor")
    verdicts = torch.library.opcheck(op, *split(), test_utils=tests, raise_exception=False)
    return any(verdict != "SUCCESS" for verdict in verdicts.values())


def main() -> None:
    warnings.simplefilter("ignore")
    lint = "-m", "opgen", "lint", "--import", str(Path(planted.__file__)), "--torch", "planted"
    done = subprocess.run([sys.executable, *lint, "--format", "json"], stdout=subprocess.PIPE)
    found = {
        (finding["op"].removeprefix("planted::"), finding["rule"])
        for finding in json.loads(done.stdout)["findings"]
    }
    columns = "opgen", "opcheck, obvious", "opcheck, trigger"
    print(f"{'':28}{'':24}{'  '.join(columns)}")
    scores = []
    for name, fault in planted.FAULTS.items():
        peer = (opcheck_objects(name, sample) for sample in (fault.obvious, fault.trigger))
        scores.append([(name, fault.rule) in found, *peer])
        marks = (
            f"{'yes' if hit else '-':{len(c)}}" for hit, c in zip(scores[-1], columns, strict=True)
        )
        print(f"{name:28}{fault.rule:24}{'  '.join(marks)}")
    for column, hits in zip(columns, zip(*scores, strict=True), strict=True):
        print(f"{column}: {sum(hits)} of {len(hits)}")
    alarms = {name for name, _ in found}.intersection(planted.SOUND)
    print(f"opgen's findings on {len(planted.SOUND)} sound ops: {len(alarms)}", *alarms)


if __name__ == "__main__":
    main()
