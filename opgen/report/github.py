"""`--format github`: workflow commands, which GitHub Actions shows as annotations."""

import os
from collections.abc import Mapping
from pathlib import Path

from opgen.report.model import OpStatus, Report, details
from opgen.report.terminal import inert
from opgen.report.text import remarks, summary
from opgen.sources.text import Span


def render(report: Report) -> str:
    lines = [
        _command(
            str(finding.severity),
            {"title": f"opgen ({finding.rule})", **_place(finding.span)},
            "\n".join([finding.headline, *details(finding)]),
        )
        for finding in report.findings
    ]
    unchecked = [f"{row.op}: {row.reason}" for row in report.with_status(OpStatus.NOT_CHECKED)]
    if unchecked:
        lines.append(_command("notice", {"title": "opgen (not checked)"}, "\n".join(unchecked)))
    # The summary may quote a kernel, and the runner finds `##[command]` anywhere in a plain line.
    lines.append(
        _command("notice", {"title": "opgen"}, "\n".join([*remarks(report), summary(report)]))
    )
    return "\n".join(lines) + "\n"


def _place(span: Span | None) -> dict[str, str | int]:
    if not span:
        return {}
    (line, column), (end_line, end_column) = map(span.file.position, (span.start, span.end))
    # Annotations are placed from the checkout's root, whatever the step's working folder.
    path, root = Path(os.path.abspath(span.file.path)), os.environ.get("GITHUB_WORKSPACE")
    shown = path.relative_to(root) if root and path.is_relative_to(root) else span.file.path
    place: dict[str, str | int] = {"file": shown.as_posix(), "line": line, "endLine": end_line}
    if line == end_line:  # GitHub refuses columns on a range of lines.
        place |= {"col": column, "endColumn": end_column}
    return place


def _command(name: str, properties: Mapping[str, str | int], message: str) -> str:
    listed = ",".join(
        f"{key}={_escape(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{name} {listed}::{_escape(message)}"


def _escape(text: str) -> str:
    return inert(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
