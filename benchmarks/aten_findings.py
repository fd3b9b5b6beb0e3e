"""Write docs/pytorch-findings.md from a JSON report on aten.

    python benchmarks/aten_findings.py REPORT > docs/pytorch-findings.md

The reproducer of each error runs in a new interpreter. If one does not fail on its `assert`, no
page is written.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from opgen.checks.excuses import LOOSE_TAG, is_on_purpose

Finding = dict[str, Any]

TEST_ONLY = ("_test_", "_foobar")

INTRODUCTION = """\
# What opgen finds in PyTorch {release}

These are the {count} errors of `opgen lint native_functions.yaml --torch aten` on the CPU build of
torch {version}, with no samples. Each one's reproducer failed in a new interpreter. To see it, add
`--op NAME --format json` to that command.

The inputs are whatever the kernel accepted. Some are odd, such as mixed dtypes or an index out of
range, and then the repair may be to refuse them. The run also gave these warnings: {warnings}.

To make this page again:

```console
$ python benchmarks/aten_sweep.py --report aten.json
$ python benchmarks/aten_findings.py aten.json > docs/pytorch-findings.md
```"""


def fails(finding: Finding) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "reproducer.py")
        script.write_text(finding["reproducer"])
        done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    return f"AssertionError: {finding['detail']}" in done.stderr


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
    with ThreadPoolExecutor(2) as pool:
        unproven = [
            f for f, failed in zip(errors, pool.map(fails, errors), strict=True) if not failed
        ]
    if unproven:
        sys.exit("\n".join(f"not reproduced: {f['rule']} {f['op']}" for f in unproven))

    warnings = Counter(finding["rule"] for finding in findings if finding["severity"] != "error")
    version = torch.__version__.partition("+")[0]
    listed = ", ".join(f"{count} `{rule}`" for rule, count in warnings.most_common())
    release = version.rpartition(".")[0]
    print(INTRODUCTION.format(release=release, version=version, count=len(errors), warnings=listed))
    errors.sort(key=lambda f: (f["rule"] != "undeclared-mutation", f["rule"], f["op"]))
    for rule, group in groupby(errors, key=lambda finding: finding["rule"]):
        rows = [row(finding) for finding in group]
        print(f"\n## {rule} ({len(rows)})\n")
        print("| op | argument | only when | seen | note |\n|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
