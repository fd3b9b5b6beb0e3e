"""Choose a format by name."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opgen.report.model import Report

_MODULES = {
    "text": "opgen.report.text",
    "json": "opgen.report.json_report",
    "github": "opgen.report.github",
    "sarif": "opgen.report.sarif",
}
FORMATS = tuple(_MODULES)
# The summary that ends a report in text, and the notice that ends one for GitHub.
_LAST_LINE = re.compile(
    r"(([\d,]+ (error|warning)|No errors).*\bops?\b|No ops found|Nothing was checked).*\."
    r"|::notice title=opgen::.*"
)


def with_reproducer_hint(report: Report) -> Report:
    """Add a note about `--reproducers`, for the commands that have that option."""
    if not any(finding.evidence for finding in report.findings):
        return report
    hint = "--reproducers prints a script for each finding that came from running a kernel"
    return replace(report, notes=[*report.notes, hint])


def render(report: Report, name: str, *, colour: bool = False, reproducers: bool = False) -> str:
    """The whole report, ending in a line break. The options are for `text` alone."""
    module = import_module(_MODULES[name])
    options = {"colour": colour, "reproducers": reproducers} if name == "text" else {}
    return str(module.render(report, **options))


def is_report(data: bytes) -> bool:
    """Whether a file holds a report, in any of the formats."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        last = data.decode(errors="replace").strip().rpartition("\n")[2]
        return bool(_LAST_LINE.fullmatch(last))
    match fields:
        case {"runs": [{"tool": {"driver": {"name": "opgen"}}}]}:
            return True
        case {"version": int(), "findings": list(), "ops": list(), "notes": list()}:
            return True
    return False
