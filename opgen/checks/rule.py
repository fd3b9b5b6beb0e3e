"""What a rule is, and what it reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from importlib import import_module
from inspect import cleandoc
from pkgutil import walk_packages
from typing import Any, TypeVar

from opgen.probe.effects import Witness
from opgen.sources.op import Op
from opgen.sources.text import Span


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Scope(StrEnum):
    """What a rule's function is given."""

    OP = "op"  # (op: Op, registry: Registry), for each declared op
    REGISTRY = "registry"  # (registry: Registry), once
    RUN = "run"  # (op: Op, seen: Observations), for each op that ran


@dataclass(frozen=True)
class Finding:
    """One fault. `rule` is filled in by the rule, as `severity` and `span` are if left out.

    `fix` is the corrected schema, and `advice` says the repair in a few words.
    """

    op: Op | None
    argument: str | None
    message: str
    witness: Witness | None = None
    fix: str | None = None
    advice: str | None = None
    span: Span | None = None
    severity: Severity | None = None
    rule: str = ""


Check = Callable[..., Iterator[Finding]]
CheckT = TypeVar("CheckT", bound=Check)


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    scope: Scope
    check: Check

    @property
    def explanation(self) -> str:
        return cleandoc(self.check.__doc__ or "")

    def findings(self, *subjects: Any) -> Iterator[Finding]:
        for found in self.check(*subjects):
            span = found.span or (found.op.span(found.argument) if found.op else None)
            severity = found.severity or self.severity
            yield replace(found, rule=self.name, severity=severity, span=span)


_RULES: dict[str, Rule] = {}


def rule(name: str, severity: Severity, scope: Scope) -> Callable[[CheckT], CheckT]:
    """Register a function as a rule. Its docstring is what `opgen rule NAME` prints."""

    def register(check: CheckT) -> CheckT:
        _RULES[name] = Rule(name, severity, scope, check)
        return check

    return register


@cache
def all_rules() -> dict[str, Rule]:
    package = import_module("opgen.checks")
    for module in walk_packages(package.__path__, "opgen.checks."):
        import_module(module.name)
    return dict(sorted(_RULES.items()))
