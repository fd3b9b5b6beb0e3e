"""A baseline: the findings that a repository already had, which do not fail a run."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgen.checks.precedence import SUSPECTED, TRACED, accepted_as, replaced_by
from opgen.checks.rule import Finding, Identity, identity
from opgen.effects import CudaStatus
from opgen.errors import OpgenError
from opgen.lint.reach import RuleReach
from opgen.report.json_report import document
from opgen.report.model import Gaps, OpRow, OpStatus, Report, counted
from opgen.sources.decoding import read_file
from opgen.sources.project import absolute
from opgen.sources.text import UnreadableError
from opgen.writing import OutputFile

VERSION = 1
_FIELDS = ("rule", "op", "argument", "message")
_MISSED = ("unread", "skipped", "limits")
_CONFLICT_MARK = re.compile(rb"^[<=>|]{7}.*", re.MULTILINE)
_OPENING = re.compile(rb'\W*"version": 1,\s*"findings": \[\s*(\{"rule":|\]|$)')

# For each of those lists, how many items it has in each file.
Missed = dict[str, Counter[Path]]


class Baseline:
    """The findings and gaps that a project has accepted.

    Findings are counted by identity, so lines may move, and a second one of a kind is new.
    """

    def __init__(self, findings: Counter[Identity], gaps: Gaps, missed: Missed) -> None:
        self.findings, self.gaps, self.missed = findings, gaps, missed

    @classmethod
    def of(cls, report: Report) -> "Baseline":
        gaps = Gaps.of([row for row in report.ops if not row.is_own_fault])
        return cls(Counter(finding.identity for finding in report.findings), gaps, _missed(report))

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        """Read a baseline. A JSON report serves too, since a baseline is a part of one."""
        if not path.exists():
            raise OpgenError(f"there is no baseline {path}; create it with --update-baseline")
        try:
            data = json.loads(read_file(path).text)
            if data["version"] != VERSION:
                raise OpgenError(f"{path}: this opgen reads only baselines of version {VERSION}")
            findings = Counter(_identity(row) for row in data["findings"])
            gaps = Gaps.of([_row(row) for row in data.get("ops", [])])
            lists = (name for name in _MISSED if name in data)
            missed = {name: Counter(_found(path, r["path"]) for r in data[name]) for name in lists}
            return cls(findings, gaps, missed)
        except json.JSONDecodeError as error:
            raise OpgenError(f"{path}:{error.lineno}:{error.colno}: {error.msg}") from error
        except (KeyError, TypeError, ValueError, RecursionError, UnreadableError) as error:
            raise OpgenError(f"{path} is not a baseline that opgen wrote") from error

    def write(self, file: OutputFile) -> None:
        findings = sorted(self.findings.elements(), key=lambda row: [part or "" for part in row])
        rows = {op: {"status": OpStatus.NOT_CHECKED} for op in self.gaps.ops} | {
            op: {"status": OpStatus.CHECKED, "cuda": "not checked"} for op in self.gaps.kernels
        }
        lists: dict[str, list[Any]] = {
            "findings": [dict(zip(_FIELDS, row, strict=True)) for row in findings],
            "ops": [{"op": op, **rows[op]} for op in sorted(rows)],
        }
        for name, paths in self.missed.items():
            inner = (Path(os.path.relpath(each, file.path.parent)) for each in paths.elements())
            lists[name] = [{"path": each.as_posix()} for each in sorted(inner)]
        file.write(document(VERSION, lists, {}).encode())

    def apply(self, report: Report, reach: RuleReach) -> Report:
        """The report without the findings and the gaps that the baseline accepts."""
        left, new = self.findings.copy(), []
        traced = {op for rule, op, *_ in self.findings if rule == TRACED}
        for finding in report.findings:
            key = self._identity_of(finding)
            left[key] -= 1
            # A run that is not given the kernel's file can only suspect what another has traced.
            is_known = finding.rule == SUSPECTED and finding.op_name in traced
            is_known |= any(self.findings[key] for key in _named(finding, accepted_as(finding)[1:]))
            left.subtract(_named(finding, replaced_by(finding)))
            if left[key] < 0 and not is_known:
                new.append(finding)
        notes = list(report.notes)
        gone = sum(n for (rule, op, *_), n in (+left).items() if op and reach.applied(rule, op))
        if gone:
            notes.append(
                f"the baseline has {counted(gone, 'finding')} that no longer occurred;"
                " --update-baseline drops them"
            )
        known = len(report.findings) - len(new)
        report = replace(report, findings=new, notes=notes, baselined=known, excused=self.gaps)
        return replace(report, unaccepted=self._unaccepted(report))

    def _identity_of(self, finding: Finding) -> Identity:
        """The finding's identity as this baseline spells it.

        A baseline has an op's bare name if its namespace was not known at the time.
        """
        rule, op, argument, message = own = finding.identity
        bare = rule, op and op.rpartition("::")[2], argument, message
        return bare if own not in self.findings and bare in self.findings else own

    def _unaccepted(self, report: Report) -> int:
        """How many unread files and declarations, and traces that were cut short, are new.

        An older baseline lists only the files, and the others were all accepted then.
        """
        missed = _missed(report)
        skipped = missed["skipped"] - self.missed.get("skipped", Counter())
        unread = missed["unread"] - self.missed.get("unread", missed["unread"])
        limits = missed["limits"] - self.missed.get("limits", missed["limits"])
        unchecked = report.unaccepted - len(report.skipped) - len(report.limits)
        return skipped.total() + limits.total() + min(unread.total(), unchecked)


def _missed(report: Report) -> Missed:
    unread = (span.file.path for span in report.unread)
    return {
        "unread": Counter(map(absolute, unread)),
        "skipped": Counter(map(absolute, report.skipped)),
        "limits": Counter(absolute(limit.span.file.path) for limit in report.limits),
    }


def _found(baseline: Path, name: str) -> Path:
    """The absolute path of a file that a baseline names.

    A baseline's paths start at its own folder, and a report's at the folder of its run.
    """
    beside = baseline.parent / name
    return absolute(beside if os.path.lexists(beside) else Path(name))


def _named(finding: Finding, names: Iterable[tuple[str, str | None]]) -> list[Identity]:
    return [identity(rule, finding.op_name, argument, None) for rule, argument in names]


def baseline_file(path: Path) -> OutputFile:
    return OutputFile(path, "a baseline that this opgen reads", _is_baseline)


def _is_baseline(data: bytes) -> bool:
    """A baseline need not be valid to be written anew: it may have a merge's conflict marks."""
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        narrow = data.replace(b"\0", b"")  # Some shells redirect a report as UTF-16.
        return bool(_OPENING.match(_CONFLICT_MARK.sub(b"", narrow)))
    if not isinstance(fields, dict) or fields.get("version") != VERSION:
        return False
    if not isinstance(rows := fields.get("findings"), list):
        return False
    has_our_rows = all(isinstance(row, dict) and row.keys() >= set(_FIELDS) for row in rows)
    return has_our_rows and ("ops" in fields or fields.keys() <= {"version", "findings", *_MISSED})


def _row(row: Any) -> OpRow:
    op, status = row["op"], OpStatus(row["status"])
    return OpRow(op, status, cuda=_cuda_status(row) if row.get("cuda") else None)


def _cuda_status(row: Any) -> CudaStatus:
    """A baseline, or a report of opgen 0.1, has only the words."""
    text = str(row["cuda"])
    by_words = text.endswith(("run on the host", "run on a GPU"))
    return CudaStatus(bool(row.get("cuda_was_run", by_words)), text)


def _identity(row: Any) -> Identity:
    rule, op, argument, message = (row[name] for name in _FIELDS)
    return identity(rule, op, argument, message)
