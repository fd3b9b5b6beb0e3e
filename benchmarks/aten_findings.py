"""Write docs/pytorch-findings.md from a JSON report on aten.

    python benchmarks/aten_findings.py REPORT > docs/pytorch-findings.md

The reproducer of each error runs in a process of its own, which has imported only torch. If one
does not fail on its `assert`, or a fault that the page opens with is gone, no page is written.
"""

import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from itertools import groupby
from multiprocessing import get_context, set_forkserver_preload
from pathlib import Path
from typing import Any

import torch

from opgen.checks.excuses import LOOSE_TAG, is_on_purpose
from opgen.executor.process import silence

Finding = dict[str, Any]

TEST_ONLY = ("_test_", "_foobar")

# The faults that ordinary calls hit, by the rule and the op that show each.
EVERYDAY = {
    ("undeclared-mutation", "native_batch_norm"): (
        "`native_batch_norm`, `batch_norm` and `instance_norm` update `running_mean` and "
        "`running_var` in training, and their schemas declare both read-only."
    ),
    ("undeclared-mutation", "slow_conv_transpose2d"): (
        "`slow_conv_transpose2d` on an unbatched input leaves the caller's tensor with an added "
        "dimension."
    ),
    ("out-of-bounds-write", "narrow_copy.out"): (
        "`narrow_copy` with a strided `out=`, such as every second column, treats it as "
        "contiguous: the result is wrong, and the elements between are overwritten."
    ),
    ("variant-mismatch", "gelu.out"): "`gelu` with a non-contiguous `out=` does not fill it.",
    ("variant-mismatch", "avg_pool3d.out"): (
        "`avg_pool3d` and `adaptive_max_pool3d` put their results in the wrong places of a "
        "non-contiguous `out=`."
    ),
    ("variant-mismatch", "triu.out"): (
        "`triu` and `tril` give a wrong result in a channels-last `out=`."
    ),
    ("variant-mismatch", "native_batch_norm.out"): (
        "`native_batch_norm` gives a wrong result if only one of its input and its `out=` is "
        "channels-last."
    ),
    ("out-of-bounds-write", "huber_loss.out"): (
        "`huber_loss` and `soft_margin_loss` with a scalar `out=` that is a view overwrite the "
        "elements after it."
    ),
    ("fake-mismatch", "linspace.Tensor_Tensor"): (
        "`linspace` and `logspace` between complex tensors return a complex result, and the "
        "compiler is told that it is real."
    ),
    ("undeclared-alias", "native_dropout"): (
        "`native_dropout` on an empty batch returns its input itself, and a mask that is not bool."
    ),
}

INTRODUCTION = """\
# What opgen finds in PyTorch {release}

Ordinary calls hit these faults of the CPU build of torch {version}:

{everyday}

The tables list all {count} errors of `opgen lint native_functions.yaml --torch aten`, with no
samples. Each one's reproducer failed in a process of its own. To see it, add `--op NAME
--reproducers` to that command. The run also gave these warnings: {warnings}.

To make this page again:

```console
$ python benchmarks/aten_sweep.py --report aten.json
$ python benchmarks/aten_findings.py aten.json > docs/pytorch-findings.md
```"""


def fails(finding: Finding) -> bool:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            exec(finding["reproducer"], {"__name__": "__main__"})
        except AssertionError as error:
            return str(error) == finding["detail"]
    return False


def key(finding: Finding) -> tuple[str, str]:
    return finding["rule"], finding["op"].removeprefix("aten::")


def mark(finding: Finding) -> str:
    base, _, overload = finding["op"].removeprefix("aten::").partition(".")
    if is_on_purpose(finding["rule"], finding["op"]):
        return "on purpose"
    if base.startswith(TEST_ONLY):
        return "an op for PyTorch's own tests"
    tags = getattr(getattr(torch.ops.aten, base), overload or "default").tags
    return f"tagged `{LOOSE_TAG}`" if LOOSE_TAG in {tag.name for tag in tags} else ""


def row(finding: Finding) -> str:
    name = finding["op"].removeprefix("aten::")
    argument = f"`{finding['argument']}`" if finding["argument"] else ""
    seen = f"`{finding['detail']}`"
    cells = f"`{name}`", argument, finding["condition"] or "", seen, mark(finding)
    return f"| {' | '.join(cells)} |"


def main() -> None:
    findings = json.loads(Path(sys.argv[1]).read_text())["findings"]
    errors = [finding for finding in findings if finding["severity"] == "error"]
    # A forked process has the imports that take seconds, and has called no op.
    set_forkserver_preload(["torch", "torch._dynamo"])
    # What a kernel prints would land in the page.
    with ProcessPoolExecutor(2, get_context("forkserver"), silence, max_tasks_per_child=1) as pool:
        verdicts = list(pool.map(fails, errors))
    proven = {key(f) for f, failed in zip(errors, verdicts, strict=True) if failed}
    unproven = [key(f) for f, failed in zip(errors, verdicts, strict=True) if not failed]
    if missing := [*unproven, *(EVERYDAY.keys() - proven)]:
        sys.exit("\n".join(f"not reproduced: {rule} {op}" for rule, op in missing))

    warnings = Counter(finding["rule"] for finding in findings if finding["severity"] != "error")
    version = torch.__version__.partition("+")[0]
    listed = ", ".join(f"{count} `{rule}`" for rule, count in warnings.most_common())
    release = version.rpartition(".")[0]
    everyday = "\n".join(f"- {sentence}" for sentence in EVERYDAY.values())
    facts = {"release": release, "version": version, "count": len(errors), "warnings": listed}
    print(INTRODUCTION.format(**facts, everyday=everyday))
    errors.sort(key=lambda f: (f["rule"] != "undeclared-mutation", f["rule"], f["op"]))
    for rule, group in groupby(errors, key=lambda finding: finding["rule"]):
        rows = [row(finding) for finding in group]
        print(f"\n## {rule} ({len(rows)})\n")
        print("| op | argument | only when | seen | note |\n|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
