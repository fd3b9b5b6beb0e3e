"""The report as the Python API gives it. Its fields are those of the JSON report."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from opgen.checks import rule
from opgen.errors import OpgenError
from opgen.report import model
from opgen.report.formats import FORMATS, render
from opgen.report.json_report import finding_fields
from opgen.watching.ledger import Ledger


@dataclass(frozen=True)
class Finding:
    """One fault of an op. Under a watch, `path`, `line` and `column` are those of the call."""

    rule: str
    severity: str
    op: str
    argument: str | None
    path: str | None
    line: int | None
    column: int | None
    message: str
    condition: str | None
    detail: str | None
    fix: str | None
    advice: str | None
    _reproduce: Callable[[], str | None] = field(repr=False, compare=False)

    @property
    def reproducer(self) -> str | None:
        """A script that fails on this fault. Under a watch it is first tried, which is slow."""
        return self._reproduce()


class Report:
    """What was found, and how far each op was checked. `str()` gives the text report."""

    def __init__(self, make: Callable[[bool], model.Report], ledger: Ledger | None = None) -> None:
        self._make, self._ledger = make, ledger or Ledger()
        self._settled: model.Report | None = None

    def _settle(self) -> None:
        self._settled = self._make(False)

    @property
    def _model(self) -> model.Report:
        return self._settled or self._make(False)

    @property
    def findings(self) -> list[Finding]:
        """One for each op, rule and argument."""
        return list(map(self._public, self._model.findings))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def checked(self) -> dict[str, int]:
        """The number of checked calls of each op."""
        return {row.op: row.calls for row in self._model.with_status(model.OpStatus.CHECKED)}

    @property
    def not_checked(self) -> dict[str, str]:
        """The ops of which no call could be checked, each with the reason."""
        rows = self._model.with_status(model.OpStatus.NOT_CHECKED)
        return {row.op: row.reason or "" for row in rows}

    @property
    def uninspected(self) -> int:
        """How often a tensor's memory could not be read, as that of a meta tensor cannot."""
        return sum(tally.hidden_tensors for tally in self._ledger.tallies.values())

    def render(self, format: str = "text", *, reproducers: bool = False) -> str:
        """The report as `text`, `json`, `github` or `sarif`. JSON and SARIF have reproducers."""
        if format not in FORMATS:
            raise OpgenError(f"there is no format `{format}`; there are {', '.join(FORMATS)}")
        report = self._make(True) if shows_reproducers(format, reproducers) else self._model
        return render(report, format, reproducers=reproducers)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<opgen.Report\n{self}>"

    def _public(self, finding: rule.Finding) -> Finding:
        def reproduce() -> str | None:
            proven = (
                f.evidence for f in self._make(True).findings if f.identity == finding.identity
            )
            return next((evidence.reproducer for evidence in proven if evidence), None)

        fields: dict[str, Any] = finding_fields(finding) | {"severity": str(finding.severity)}
        known = {name: fields[name] for name in Finding.__dataclass_fields__ if name in fields}
        return Finding(**known, _reproduce=reproduce)


class CheckError(AssertionError):
    """`opgen.check` found an error, or could not check the op."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.render(reproducers=True).rstrip())
        self.report, self.findings = report, report.findings

    def __reduce__(self) -> tuple[type[AssertionError], tuple[object, ...]]:
        # Another process gets the text alone.
        return AssertionError, self.args


def shows_reproducers(format: str, asked: bool = False) -> bool:
    return format in ("json", "sarif") or (asked and format == "text")
