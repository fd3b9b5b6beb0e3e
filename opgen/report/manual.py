"""The rules' own docstrings, as `opgen rule` prints them and as a page of the manual."""

from opgen.checks.precedence import TRACED
from opgen.checks.rule import Rule, Scope, all_rules
from opgen.fix.plan import REPAIRS

_INTRODUCTION = """\
# Rules

<!-- Made by `opgen rule --markdown > docs/rules.md`. To change it, edit the rule's docstring. -->

`opgen rule NAME` prints any section of this page. A rule that runs needs the kernels, and
`--static` leaves it out. In the examples, YAML is `registry/ops.yaml` and Python is
`kernels/ops.py`, unless a first-line comment names another file.

| Rule | Severity | Needs | `--fix` | Finds |
|---|---|---|---|---|"""


def listing() -> str:
    rules = all_rules().values()
    width = max(len(rule.name) for rule in rules)
    return "\n".join(
        f"{r.name:{width}}  {r.severity:7}  {_needs(r):7}  {_summary(r)}" for r in rules
    )


def explanation(rule: Rule) -> str:
    return f"{rule.name} ({_traits(rule)})\n\n{rule.explanation}"


def page() -> str:
    rules = all_rules().values()
    rows = [
        f"| [{rule.name}](#{rule.name}) | {rule.severity} | {_needs(rule)} "
        f"| {_fixable(rule)} | {_in_cell(_summary(rule))} |"
        for rule in rules
    ]
    sections = [f"## {rule.name}\n\n*{_traits(rule)}*\n\n{rule.explanation}" for rule in rules]
    return "\n\n".join(["\n".join([_INTRODUCTION, *rows]), *sections])


def _summary(rule: Rule) -> str:
    return f"{rule.summary} (opt-in)" if rule.opt_in else rule.summary


def _needs(rule: Rule) -> str:
    return "running" if rule.scope is Scope.RUN else "reading"


def _fixable(rule: Rule) -> str:
    if rule.name not in REPAIRS:
        return ""
    return "unsafe" if rule.name == TRACED else "yes"


def _traits(rule: Rule) -> str:
    traits = [str(rule.severity), f"found by {_needs(rule)}"]
    if rule.name in REPAIRS:
        flags = "--fix --unsafe-fixes" if rule.name == TRACED else "--fix"
        traits.append(f"repaired by {flags}")
    if rule.opt_in:
        traits.append("only with --extend-select")
    return ", ".join(traits)


def _in_cell(text: str) -> str:
    return text.replace("|", "\\|")
