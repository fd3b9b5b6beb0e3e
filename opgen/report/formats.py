"""Choose a format by name."""

from __future__ import annotations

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
