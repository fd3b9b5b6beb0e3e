"""Make repairs in memory, and keep only those that read back as they were meant."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

from opgen.checks.apply import reading_findings
from opgen.checks.rule import Identity, Severity, all_rules
from opgen.fix.draft import Change
from opgen.fix.edits import TextEdit, edited, edits_for
from opgen.fix.plan import Repair
from opgen.sources.op import Op
from opgen.sources.registry import Registry
from opgen.sources.workspace import Unit


@dataclass(frozen=True)
class Applied:
    """The unit with its new texts, how many findings that repairs, and what was held back."""

    unit: Unit
    count: int
    refusals: list[str]


def apply_repairs(unit: Unit, repairs: Sequence[Repair]) -> Applied:
    """Make each repair that reads back as it was meant, and adds no error."""
    known_errors = _errors(unit.registry) if repairs else Counter()
    result, kept, refused = unit, list[Repair](), list[Repair]()
    # All are tried at once. If that fails and no repair is plainly at fault, the batch is halved.
    batches = [list(repairs)]
    while batches:
        if not (batch := batches.pop()):
            continue
        candidate = _rewritten(unit, kept + batch)
        at_fault = _misread(unit, candidate, kept + batch)
        if not at_fault:
            at_fault = {op for _, op, *_ in _errors(candidate.registry) - known_errors}
        if not at_fault:
            result, kept = candidate, kept + batch
            continue
        blamed = [any(op.name in at_fault for op in repair.changes) for repair in batch]
        if any(blamed):
            refused += compress(batch, blamed)
            batches.append(
                [repair for repair, blame in zip(batch, blamed, strict=True) if not blame]
            )
        elif len(batch) > 1:
            batches += batch[len(batch) // 2 :], batch[: len(batch) // 2]
        else:
            refused += batch
    refusals = [
        f"{repair.findings[0].span}: {repair.findings[0].op_name} is left for you to fix, since the"
        " edit would change another declaration or add an error"
        for repair in refused
    ]
    return Applied(result, sum(len(repair.findings) for repair in kept), refusals)


def _rewritten(unit: Unit, repairs: Sequence[Repair]) -> Unit:
    edits: defaultdict[Path, list[TextEdit]] = defaultdict(list)
    for repair in repairs:
        for op, change in repair.changes.items():
            for edit in edits_for(op, change):
                edits[edit.span.file.path].append(edit)
    return unit.with_files({path: edited(own[0].span.file, own) for path, own in edits.items()})


def _misread(before: Unit, after: Unit, repairs: Sequence[Repair]) -> set[str | None]:
    """The ops whose edits made some op read otherwise than was meant. None is an unknown one."""
    changes = {op: change for repair in repairs for op, change in repair.changes.items()}
    old_ops, new_ops = ([op for op in u.registry.ops if op.literal] for u in (before, after))
    if len(old_ops) != len(new_ops):
        return {None}
    pairs = list(zip(old_ops, new_ops, strict=True))
    # Through a YAML anchor, several entries have one field, and an edit to it reaches them all.
    editors: defaultdict[object, set[str | None]] = defaultdict(set)
    for old, new in pairs:
        for key in _differing(new, old, Change(old.schema)) if old in changes else ():
            editors[_field(new, key)].add(old.name)
    found: set[str | None] = set()
    for old, new in pairs:
        for key in _differing(new, old, changes.get(old) or Change(old.schema)):
            found |= editors[_field(new, key)] - {old.name} or {old.name}
    return found


def _differing(new: Op, old: Op, change: Change) -> list[str]:
    """The fields in which `new` is not `old` with that change."""
    fields = {
        "func": (new.schema, change.schema),
        "autogen": (new.autogen, old.autogen + change.autogen),
        "tags": (new.tags, old.tags.union(change.tags)),
        "dispatch": (new.dispatch, old.dispatch),
    }
    return [key for key, (read, meant) in fields.items() if read != meant]


def _field(op: Op, key: str) -> object:
    """The place in the text from which the op has this field."""
    node = op.entry.table.values.get(key) if op.entry else None
    return (op.entry.file, node.start) if op.entry and node else op


def _errors(registry: Registry) -> Counter[Identity]:
    """The errors found by reading. Stale generated code, which any repair causes, is left out."""
    declarations = Registry(registry.files, None, registry.ops, registry.derived, registry.problems)
    rules = (rule for rule in all_rules().values() if rule.severity is Severity.ERROR)
    findings = reading_findings(declarations, rules)
    return Counter(found.identity for found in findings if found.severity is Severity.ERROR)
