"""Decide what `--fix` would do about each finding."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from opgen.checks.rule import Finding
from opgen.fix.draft import Change, Draft, KernelChangeError, UnfixableError
from opgen.sources.op import Op
from opgen.sources.registry import Registry

# In the order in which they are made: an alias takes the letter that a write has given.
REPAIRS = {
    "non-tensor-write": Draft.drop_scalar_write,
    "undeclared-mutation": Draft.declare_write,
    "likely-mutation": Draft.declare_write,
    "undeclared-alias": Draft.declare_alias,
    "undeclared-randomness": Draft.declare_randomness,
    "missing-variant": Draft.add_functional,
    "missing-inplace-operator": Draft.add_inplace_operator,
}


class Repair(NamedTuple):
    """The changes to the forms of one op. They are made together, or not at all."""

    findings: Sequence[Finding]
    changes: dict[Op, Change]


class Plan(NamedTuple):
    """The repairs to make, and the findings, each with the advice that matches its repair."""

    findings: list[Finding]
    repairs: list[Repair]


def plan_repairs(registry: Registry, findings: Sequence[Finding]) -> Plan:
    groups: defaultdict[Op, list[int]] = defaultdict(list)
    plan = Plan(list(findings), [])
    for index, finding in enumerate(findings):
        if finding.rule not in REPAIRS or not finding.op:
            continue
        if finding.op.literal:
            groups[registry.forms(finding.op)[0]].append(index)
        elif finding.op.is_inferred and finding.fix:
            plan.findings[index] = replace(finding, advice=_write_out(finding.op, finding.fix))
    for first, indices in groups.items():
        _plan_group(Draft(registry, first), indices, plan)
    return plan


def _plan_group(draft: Draft, indices: list[int], plan: Plan) -> None:
    repaired: list[tuple[int, Op, str]] = []
    for index in sorted(indices, key=lambda index: _order(plan.findings[index])):
        finding = plan.findings[index]
        assert finding.op
        try:
            repaired.append((index, finding.op, REPAIRS[finding.rule](draft, finding.op, finding)))
        except KernelChangeError as error:
            plan.findings[index] = replace(finding, fix=None, advice=str(error))
        except UnfixableError as error:
            if str(error):
                plan.findings[index] = replace(finding, advice=f"by hand, since {error}")
    for index, op, advice in repaired:
        finding, schema = plan.findings[index], draft.changes[op].schema
        fix = str(schema) if schema != op.schema else finding.fix
        if op.is_inferred or op.obstacle:
            advice = _write_out(op, str(schema))
        plan.findings[index] = replace(finding, fix=fix, advice=advice)
    changes = {op: new for op, new in draft.changes.items() if new != Change(op.schema)}
    if changes and not any(op.obstacle for op in changes):
        plan.repairs.append(Repair([plan.findings[index] for index, _, _ in repaired], changes))


def _write_out(op: Op, schema: str) -> str:
    """The advice for an op whose schema does not stand in a file."""
    lead = f"by hand, since {op.obstacle}: " if op.obstacle else ""
    return f'{lead}declare the schema "{schema}"'


def _order(finding: Finding) -> tuple[int, int]:
    """Sort by rule, then by argument, so that alias letters are given out from left to right."""
    names = [argument.name for argument in finding.op.schema.arguments] if finding.op else []
    position = names.index(finding.argument) if finding.argument in names else 0
    return list(REPAIRS).index(finding.rule), position
