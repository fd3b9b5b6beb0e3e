from pathlib import Path

import pytest

from opgen.checks.rule import Finding
from opgen.effects import Evidence
from opgen.fix.fixes import Fixes
from opgen.fix.plan import plan_repairs
from opgen.fix.verify import apply_repairs
from opgen.sources.workspace import governing_project, read_units


@pytest.fixture
def repair(write, tmp_path, monkeypatch):
    """Repair files for faults given as `op argument [rule]`, as if running had found them.

    Returns the advice for each fault, and what was held back.
    """
    monkeypatch.chdir(tmp_path)

    def run(files, *faults):
        write(files)
        (unit,) = read_units([Path()], governing_project([]))
        ops = {op.schema.full_name: op for op in unit.registry.ops}
        findings = []
        for fault in faults:
            name, argument, rule = [*fault.split(), "undeclared-mutation"][:3]
            evidence = Evidence("seen", results=(0,))
            findings.append(Finding(ops[name], argument, "is at fault", evidence, rule=rule))
        plan = plan_repairs(unit.registry, findings)
        applied = apply_repairs(unit, plan.repairs)
        pairs = zip(unit.registry.files, applied.unit.registry.files, strict=True)
        Fixes([(old.file, new.file) for old, new in pairs if old is not new]).write()
        return [finding.advice for finding in plan.findings] + applied.refusals

    return run
