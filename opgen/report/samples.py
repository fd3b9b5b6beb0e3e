"""`--print-samples`: the call that got furthest for each op, as a `SAMPLES` file to finish."""

import re
from textwrap import indent

from opgen.report.model import OpStatus, Report

_IMPORTS = {"np": "import numpy as np", "torch": "import torch"}


def render(report: Report) -> str:
    """A `SAMPLES` file for the ops that were not checked, or for all if there are none."""
    rows = report.with_status(OpStatus.NOT_CHECKED) or report.ops
    entries = []
    for row in (row for row in rows if row.sample):
        said = " ".join(filter(str.isprintable, (row.reason or "This call is accepted.").split()))
        entries.append(f"# {said}\n{row.op!r}: [\n{indent(f'{row.sample},', '    ')}\n],\n")
    body = indent("".join(entries), "    ")
    imports = [line for name, line in _IMPORTS.items() if re.search(rf"\b{name}\.", body)]
    return "\n".join([*imports, "", f"SAMPLES = {{\n{body}}}\n"]).lstrip()
