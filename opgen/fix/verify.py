"""Make repairs in memory, and keep only those that read back as they were meant."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from opgen.checks.apply import reading_findings
from opgen.checks.rule import Identity, Severity, all_rules
from opgen.fix.draft import Change
from opgen.fix.edits import Edit, edited, edits_for
from opgen.fix.plan import Repair
from opgen.sources.registry import Registry
from opgen.sources.workspace import Unit


@dataclass(frozen=True)
class Applied:
    """The unit with its new texts, how many findings that repairs, and what was held back."""

    unit: Unit
    count: int
    refusals: list[str]


def apply_repairs(unit: Unit, repairs: Sequence[Repair]) -> Applied:
    known_errors = _errors(unit.registry) if repairs else Counter()
    result, kept, refusals = unit, list[Repair](), []
    # All are tried at once. A batch that fails is halved, to find the repair that is at fault.
    batches = [list(repairs)] if repairs else []
    while batches:
        batch = batches.pop()
        candidate = _rewritten(unit, kept + batch)
        if (
            _reads_as_meant(unit, candidate, kept + batch)
            and _errors(candidate.registry) <= known_errors
        ):
            result, kept = candidate, kept + batch
        elif len(batch) > 1:
            batches += batch[len(batch) // 2 :], batch[: len(batch) // 2]
        else:
            first = batch[0].findings[0]
            refusals.append(
                f"{first.span}: {first.op_name} is left for you to fix, since the edit would"
                " change another declaration or add an error"
            )
    return Applied(result, sum(len(repair.findings) for repair in kept), refusals)


def _rewritten(unit: Unit, repairs: Sequence[Repair]) -> Unit:
    edits: defaultdict[Path, list[Edit]] = defaultdict(list)
    for repair in repairs:
        for op, change in repair.changes.items():
            for edit in edits_for(op, change):
                edits[edit.span.file.path].append(edit)
    return unit.with_files({path: edited(own[0].span.file, own) for path, own in edits.items()})


def _reads_as_meant(before: Unit, after: Unit, repairs: Sequence[Repair]) -> bool:
    changes = {op: change for repair in repairs for op, change in repair.changes.items()}
    old_ops, new_ops = ([op for op in u.registry.ops if op.literal] for u in (before, after))
    if len(old_ops) != len(new_ops):
        return False
    for old, new in zip(old_ops, new_ops, strict=True):
        change = changes.get(old) or Change(old.schema)
        meant = (
            change.schema,
            old.autogen + change.autogen,
            old.tags.union(change.tags),
            old.dispatch,
        )
        if meant != (new.schema, new.autogen, new.tags, new.dispatch):
            return False
    return True


def _errors(registry: Registry) -> Counter[Identity]:
    """Without the project, since any repair leaves generated/ to be written again."""
    declarations = Registry(registry.files, None, registry.ops, registry.derived, registry.problems)
    rules = (rule for rule in all_rules().values() if rule.severity is Severity.ERROR)
    findings = reading_findings(declarations, rules)
    return Counter(found.identity for found in findings if found.severity is Severity.ERROR)
