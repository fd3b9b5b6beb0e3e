"""What a rule is, and what it reports."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from importlib import import_module
from inspect import cleandoc
from pkgutil import iter_modules
from typing import Any, TypeVar

from opgen.effects import Evidence, Kind
from opgen.errors import OpgenError
from opgen.sources.op import Op
from opgen.sources.spelling import did_you_mean
from opgen.sources.text import Span
from opgen.sources.trace import TraceStep


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


class Scope(StrEnum):
    """What a rule's function is given."""

    OP = "op"  # (op: Op, registry: Registry), for each declared op
    REGISTRY = "registry"  # (registry: Registry), once
    RUN = "run"  # (op: Op, seen: OpResult), for each op that ran
    HISTORY = "history"  # (pair: Counterpart), for each op that --against finds
    WAIVERS = "waivers"  # (waivers: Waivers), once, after all other rules


Identity = tuple[str, str | None, str | None, str | None]


def identity(rule: str, op: str | None, argument: str | None, message: str | None) -> Identity:
    """What stays the same about a finding when lines move. Only with no op is the message in it."""
    return rule, op, argument or None, None if op else re.sub(r"\d+", "N", message or "")


@dataclass(frozen=True)
class Finding:
    """One fault. `rule` is filled in by the rule, as `severity` and `span` are if left out.

    `fix` is the corrected schema, and `advice` says the repair in a few words. With an `op`, the
    message is a predicate, and reports put the op's name in front. `about` is the name of an op
    for which there is no `Op`, since its schema could not be read. A watch adds the `tests` that
    showed the fault, and `notes` on where else it did. `trace` is the path to a write that was
    found by reading, and `stands_for` the rule and argument of the finding that would prove it.
    `replaces` is a finding of the same fault on weaker evidence.
    """

    op: Op | None
    argument: str | None
    message: str
    evidence: Evidence | None = None
    fix: str | None = None
    advice: str | None = None
    span: Span | None = None
    severity: Severity | None = None
    rule: str = ""
    about: str | None = None
    tests: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    trace: tuple[TraceStep, ...] = ()
    stands_for: tuple[str, str | None] | None = None
    replaces: "Finding | None" = None

    @property
    def op_name(self) -> str | None:
        return self.op.name if self.op else self.about

    @property
    def precondition(self) -> str | None:
        return self.evidence.precondition if self.evidence else None

    @property
    def is_excused(self) -> bool:
        """Whether its evidence makes it a warning, even under a rule that gives errors."""
        return bool(self.evidence and (self.evidence.precondition or self.evidence.is_mild))

    @property
    def identity(self) -> Identity:
        return identity(self.rule, self.op_name, self.argument, self.headline)

    @property
    def headline(self) -> str:
        return f"{self.op.schema.full_name} {self.message}" if self.op else self.message


Check = Callable[..., Iterator[Finding]]
CheckT = TypeVar("CheckT", bound=Check)


@dataclass(frozen=True)
class Rule:
    """A named check with its severity.

    `kinds` are the effects that it reports. One that is `opt_in` runs only when it is named. A rule
    that reads may also have a check for each op that ran, `when_run`.
    """

    name: str
    severity: Severity
    scope: Scope
    check: Check
    kinds: tuple[Kind, ...] = ()
    opt_in: bool = False
    when_run: Check | None = None

    @property
    def explanation(self) -> str:
        return cleandoc(self.check.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n")[0]

    def findings(self, *subjects: Any) -> Iterator[Finding]:
        return map(self.completed, self.check(*subjects))

    def completed(self, found: Finding) -> Finding:
        """A finding of the check, with the rule's name, a severity and a place."""
        span = found.span or (found.op.span(found.argument) if found.op else None)
        # A fault that takes an invalid call is a missing input check, whatever its rule.
        severity = Severity.WARNING if found.is_excused else found.severity or self.severity
        return replace(found, rule=self.name, severity=severity, span=span)


_RULES: dict[str, Rule] = {}


def rule(
    name: str,
    severity: Severity,
    scope: Scope,
    *kinds: Kind,
    opt_in: bool = False,
    when_run: Check | None = None,
) -> Callable[[CheckT], CheckT]:
    """Register a function as a rule. Its docstring is what `opgen rule NAME` prints."""

    def register(check: CheckT) -> CheckT:
        _RULES[name] = Rule(name, severity, scope, check, kinds, opt_in, when_run)
        return check

    return register


@cache
def all_rules() -> dict[str, Rule]:
    """Every rule by its name, in alphabetical order."""
    return _rules_in("reading", "project", "running")


def static_rules() -> dict[str, Rule]:
    """The rules that need no kernel to run. The others are not imported, which saves time."""
    return _rules_in("reading", "project")


def _rules_in(*folders: str) -> dict[str, Rule]:
    packages = [f"opgen.checks.{folder}" for folder in folders]
    for package in packages:
        for module in iter_modules(import_module(package).__path__, f"{package}."):
            import_module(module.name)
    return {
        name: found
        for name, found in sorted(_RULES.items())
        if found.check.__module__.rpartition(".")[0] in packages
    }


def find_rule(name: str) -> Rule:
    rules = all_rules()
    if name not in rules:
        hint = did_you_mean(name, rules) or "; `opgen rule` lists them"
        raise OpgenError(f"there is no rule `{name}`{hint}")
    return rules[name]
