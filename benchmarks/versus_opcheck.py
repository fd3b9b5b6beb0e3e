"""Score opgen, `torch.library.opcheck` and `gradcheck` on the faults in `planted.py`.

    python benchmarks/versus_opcheck.py

opgen gets the schemas alone. It runs twice: as it is, and with the kernels hidden from its tracer,
as compiled ones are. It scores when it reports the op under the fault's own rule.

opcheck, with all four of its tests, and gradcheck run twice too: on the sample that an author would
write first, and on one that triggers the fault. They score when they reject a call that the kernel
accepts, for whatever reason.
"""

import json
import logging
import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import planted
import torch

HERE = Path(__file__).parent
TESTS = ("test_schema", "test_autograd_registration")
TESTS_OF_FAKES = ("test_faketensor", "test_aot_dispatch_dynamic")
COLUMNS = (
    *("opgen", "opgen, untraced"),
    *("opcheck, obvious", "opcheck, trigger", "gradcheck, obvious", "gradcheck, trigger"),
)


def opgen_findings(*imports: str) -> set[tuple[str, str]]:
    command = [sys.executable, "-m", "opgen", "lint", "--torch", "planted", "--no-cache"]
    command += (f"--import={HERE / name}" for name in imports)
    command += (f"--extend-select={rule}" for rule in planted.OPT_IN)
    done = subprocess.run([*command, "--format", "json"], stdout=subprocess.PIPE)
    findings = json.loads(done.stdout)["findings"]
    found = {(each["op"].removeprefix("planted::"), each["rule"]) for each in findings}
    return {pair for pair in found if planted.is_meant(*pair)}


def overload(name: str) -> Any:
    base, _, form = name.partition(".")
    return getattr(getattr(torch.ops.planted, base), form or "default")


def sample(name: str, arguments: planted.Arguments) -> tuple[tuple[Any, ...], dict[str, Any]]:
    torch.manual_seed(0)
    args = arguments()
    return (args[:-1], {"out": args[-1]}) if name.endswith(".out") else (args, {})


def raises(call: Callable[[], object]) -> bool:
    try:
        call()
    except Exception:
        return True
    return False


def opcheck_objects(name: str, arguments: planted.Arguments) -> bool:
    op, (args, kwargs) = overload(name), sample(name, arguments)
    if raises(lambda: op(*args, **kwargs)):
        return False
    # With no fake kernel, two of the tests reject every op, sound or not.
    has_fake = torch._C._dispatch_has_kernel_for_dispatch_key(f"planted::{name}", "Meta")
    tests = TESTS + TESTS_OF_FAKES * (has_fake or planted.is_meant(name, "missing-fake"))
    return raises(lambda: torch.library.opcheck(op, *sample(name, arguments), test_utils=tests))


def gradcheck_objects(name: str, arguments: planted.Arguments) -> bool:
    args, _ = sample(name, arguments)
    is_trained = any(getattr(value, "requires_grad", False) for value in args)
    return is_trained and raises(lambda: torch.autograd.gradcheck(overload(name), args))


def row(label: str, cells: list[str]) -> str:
    return f"{label:52}" + "  ".join(f"{c:{len(n)}}" for c, n in zip(cells, COLUMNS, strict=True))


def main() -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    runs = opgen_findings("planted.py"), opgen_findings("planted.py", "untraced.py")
    by_rule = defaultdict(list)
    print(row("", list(COLUMNS)))
    for name, fault in planted.FAULTS.items():
        hits = [(name, fault.rule) in found for found in runs]
        for objects in (opcheck_objects, gradcheck_objects):
            hits += (objects(name, arguments) for arguments in (fault.obvious, fault.trigger))
        by_rule[fault.rule].append(hits)
        print(row(f"{name:28}{fault.rule}", ["yes" if hit else "-" for hit in hits]))
    print()
    for rule, scores in (*by_rule.items(), ("all", [s for each in by_rule.values() for s in each])):
        totals = [str(sum(column)) for column in zip(*scores, strict=True)]
        print(row(f"{rule}, of {len(scores)}", totals))
    alarms = {name for found in runs for name, _ in found}.intersection(planted.SOUND)
    print(f"\nopgen's findings on {len(planted.SOUND)} sound ops: {len(alarms)}", *alarms)


if __name__ == "__main__":
    main()
