"""What a run has looked at, and so what its silence proves."""

from collections.abc import Sequence

from opgen.checks.precedence import TRACED
from opgen.checks.rule import Scope
from opgen.lint.request import Request
from opgen.report.model import OpRow, OpStatus
from opgen.sources.op import name_matches
from opgen.sources.waivers import Waiver


class RuleReach:
    """Tells which rules were applied to which ops, for unused waivers and stale baselines."""

    def __init__(self, request: Request, rows: Sequence[OpRow]) -> None:
        self.request = request
        self.scopes = {rule.name: rule.scope for rule in request.rules}
        self.rows = {row.op: row for row in rows}

    def applied(self, rule: str, op: str) -> bool:
        """Whether the rule would have reported the op, if it had that fault."""
        row = self.rows.get(op)
        if rule not in self.scopes or row is None:
            return False
        if rule == TRACED and not all(path.is_dir() for path in self.request.paths):
            return False  # The kernel may be in a file that was not named.
        if self.scopes[rule] is Scope.RUN:
            return row.status is OpStatus.CHECKED
        return row.status is not OpStatus.STATIC or row.reason is None

    def would_have_used(self, waiver: Waiver) -> bool:
        if waiver.rule not in self.scopes:
            return False
        if waiver.covers:
            if waiver.op in self.rows:
                return self.applied(waiver.rule, waiver.op)
            is_asked_for = not self.request.ops and self.request.selects(waiver.op or "")
            return is_asked_for and self.scopes[waiver.rule] is not Scope.RUN
        if self.request.paths or self.request.ops or not waiver.op:
            return False  # It may be for an op that this run left out.
        if matching := [name for name in self.rows if name_matches(name, waiver.op)]:
            return all(self.applied(waiver.rule, name) for name in matching)
        # It names no op. One of another namespace may be meant for a watched program.
        namespaces = {name.rpartition("::")[0] for name in self.rows}
        return not self.request.static and waiver.op.rpartition("::")[0] in namespaces
