"""`--format sarif`: SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from opgen import __version__
from opgen.checks.rule import Finding, Rule, all_rules
from opgen.report.model import OpStatus, Report, details
from opgen.report.text import remarks, summary
from opgen.sources.git import repository_root
from opgen.sources.project import absolute, as_shown, find_project
from opgen.sources.text import SourceFile, Span
from opgen.sources.trace import TraceStep

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render(report: Report) -> str:
    rules = all_rules()
    indices = {name: index for index, name in enumerate(rules)}
    seen: Counter[str] = Counter()
    has_failed = report.own_faults or report.stopped or report.checks_nothing
    invocation = {
        "executionSuccessful": not has_failed,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(text)} for level, text in _notices(report)
        ],
    }
    driver = {"name": "opgen", "version": __version__, "rules": list(map(_rule, rules.values()))}
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(finding, indices[finding.rule], seen) for finding in report.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _notices(report: Report) -> Iterator[tuple[str, str]]:
    if report.stopped:
        yield "error", report.stopped
    for row in report.with_status(OpStatus.NOT_CHECKED):
        yield "error" if row.is_own_fault else "warning", f"{row.op} was not checked: {row.reason}"
    yield from (("note", remark) for remark in remarks(replace(report, stopped=None)))
    yield "note", summary(report)


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": _unbraced(rule.summary)},
        "fullDescription": {"text": _unbraced(rule.explanation.partition("\nWrong:")[0].strip())},
        "help": {"text": _unbraced(rule.explanation), "markdown": _unbraced(rule.explanation)},
        "defaultConfiguration": {"level": rule.severity},
    }


def _result(finding: Finding, index: int, seen: Counter[str]) -> dict[str, Any]:
    identity = json.dumps(finding.identity)
    seen[identity] += 1
    fingerprint = f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}:{seen[identity]}"
    location: dict[str, Any] = {"physicalLocation": _physical(finding.span or _settings_place())}
    if finding.op_name:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.op_name, "kind": "function"}]
    result = {
        "ruleId": finding.rule,
        "ruleIndex": index,
        "level": finding.severity,
        "message": _message("\n".join([finding.headline, *details(finding)])),
        "locations": [location],
        # GitHub reads only the second. Left to hash the line itself, it would take all the findings
        # of a rule on one line for one alert, and those of live ops share the first line of a file.
        "partialFingerprints": {"opgen/v1": fingerprint, "primaryLocationLineHash": fingerprint},
    }
    if finding.trace:
        result["codeFlows"] = [{"threadFlows": [{"locations": list(map(_step, finding.trace))}]}]
    if finding.evidence and finding.evidence.reproducer:
        result["properties"] = {"reproducer": finding.evidence.reproducer}
    return result


def _step(step: TraceStep) -> dict[str, Any]:
    location = {"physicalLocation": _physical(step.span), "message": _message(step.message)}
    return {"location": location}


def _settings_place() -> Span:
    """A place for a finding that has none: the settings, where its waiver would go.

    GitHub rejects an upload if any result has no file.
    """
    project = find_project(Path())
    folder = project.root if project else repository_root(Path()) or Path()
    return Span(SourceFile(as_shown(folder / "pyproject.toml"), ""), 0, 0)


def _uri(path: Path) -> str:
    """The path from the repository's root, where code scanning looks for a file."""
    if root := repository_root(Path()):
        whole = absolute(path) if absolute(path).is_relative_to(root) else path.resolve()
        path = whole.relative_to(root) if whole.is_relative_to(root) else whole
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))


def _physical(span: Span) -> dict[str, Any]:
    (line, column), (end_line, end_column) = map(span.file.position, (span.start, span.end))
    region = {
        "startLine": line,
        "startColumn": column,
        "endLine": end_line,
        "endColumn": end_column,
    }
    return {"artifactLocation": {"uri": _uri(span.file.path)}, "region": region}


def _message(text: str) -> dict[str, str]:
    """A SARIF message, escaped so that `Tensor[](a!)` is not taken for a link."""
    return {"text": _unbraced(re.sub(r"\[([^\[\]]*)\]\(", r"\\[\1\\](", text))}


def _unbraced(text: str) -> str:
    """The text with its braces doubled, since a single one would begin a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
