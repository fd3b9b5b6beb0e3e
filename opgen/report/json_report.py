"""`--format json`. Fields may be added within a version, and never removed or changed."""

import json
from typing import Any

from opgen.checks.rule import Finding
from opgen.report.model import OpRow, Report
from opgen.sources.text import Span

VERSION = 1


def render(report: Report) -> str:
    """One finding or op to a line, so that the output also suits grep and diff."""
    sections: dict[str, list[Any]] = {
        "findings": [finding_fields(found) | _trace(found) for found in report.findings],
        "ops": [_op(row) for row in report.ops],
        "unread": [_place(span) for span in report.unread],
        "skipped": [{"path": p.as_posix(), "reason": why} for p, why in report.skipped.items()],
        "limits": [{**_place(each.span), "reason": each.reason} for each in report.limits],
        "unreached": [{**_place(span), "kernel": span.text} for span in report.unreached],
        "notes": list(filter(None, (*report.notes, report.stopped))),
    }
    counts = {"waived": report.waived, "baselined": report.baselined, "fixed": report.fixed}
    return document(VERSION, sections, counts)


def document(version: int, lists: dict[str, list[Any]], counts: dict[str, int]) -> str:
    parts = [f'"version": {version}']
    for name, items in lists.items():
        rows = ",".join(f"\n  {json.dumps(item)}" for item in items)
        parts.append(f'"{name}": [{rows}]')
    parts += (f'"{name}": {count}' for name, count in counts.items())
    return "{" + ",\n ".join(parts) + "}\n"


def finding_fields(finding: Finding) -> dict[str, Any]:
    evidence = finding.evidence
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "op": finding.op_name,
        "argument": finding.argument or None,
        **_place(finding.span),
        "message": finding.headline,
        "condition": evidence.condition if evidence else None,
        "detail": evidence.detail if evidence else None,
        "oddity": finding.precondition,
        "fix": finding.fix,
        "advice": finding.advice,
        "reproducer": evidence.reproducer if evidence else None,
        "tests": list(finding.tests) or None,
    }


def _trace(finding: Finding) -> dict[str, Any]:
    steps = [{**_place(step.span), "message": step.message} for step in finding.trace]
    return {"trace": steps or None}


def _op(row: OpRow) -> dict[str, Any]:
    return {
        "op": row.op,
        "status": row.status,
        "calls": row.calls,
        "reason": row.reason,
        "cuda": row.cuda and row.cuda.text,
        "cuda_was_run": row.cuda and row.cuda.was_run,
        "example": row.example,
        "kind": row.kind,
        "writes": row.writes,
        "gaps": [gap.text for gap in row.gaps],
    }


def _place(span: Span | None) -> dict[str, Any]:
    line, column = span.file.position(span.start) if span else (None, None)
    return {"path": span.file.path.as_posix() if span else None, "line": line, "column": column}
