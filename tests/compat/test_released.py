"""What users made with opgen 0.1.0 works unchanged.

That release wrote every file here but this one, the registry, the kernels and the settings. In its
reports, PROJECT stands for the project's path. Never write them again with a later release.
"""

import inspect
import json
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from opgen.checks.rule import all_rules
from opgen.cli import program

HERE = Path(__file__).parent
INTERFACE = json.loads((HERE / "interface.json").read_text())
CALLS = """
import numpy as np
from generated import TensorMethods, get_overridable_functions, ops
x = np.array([1.0, 2.0])
assert ops.twice(x, out=x[::-1]).tolist() == [2, 4] and x.tolist() == [4, 2]
assert ops.twice in get_overridable_functions()[ops] and TensorMethods.twice
"""
CALLS_IN_TORCH = """
import generated.torch_ops, torch
assert torch.ops.old.twice(torch.ones(1), out=torch.empty(1)) == 2
"""


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(HERE / "project", tmp_path / "project"))


def python(source, cwd):
    command = [sys.executable, "-B", "-c", source]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize(
    "calls",
    [
        pytest.param(CALLS, id="numpy"),
        pytest.param(CALLS_IN_TORCH, id="torch", marks=pytest.mark.torch),
    ],
)
def test_generated_code_runs(project, calls):
    done = python(calls, project)
    assert done.returncode == 0, done.stderr


@pytest.mark.usefixtures("compiler")
def test_the_settings_the_baseline_and_the_recording_hold(opgen, project):
    assert opgen("generate", "--check", cwd=project).status == 0
    accepted = opgen("lint", "--format", "json", cwd=project)
    assert (accepted.status, accepted.findings, accepted.json["waived"]) == (0, [], 1)
    assert {row["status"] for row in accepted.json["ops"]} == {"checked"}
    assert opgen("lint", "--baseline", HERE / "report.json", cwd=project).status == 0

    (project / "baseline.json").write_text('{"version": 1, "findings": [], "ops": []}')
    new = opgen("lint", "--format", "json", cwd=project).json
    old = json.loads((HERE / "report.json").read_text())
    assert new.keys() >= old.keys() and new["version"] == old["version"]
    assert new["ops"][0].keys() >= old["ops"][0].keys()
    then, now = old["findings"][-1], new["findings"][-1]  # which only the recording reaches
    assert now.keys() >= then.keys()
    stable = then.keys() - {"detail", "reproducer"}
    assert {name: now[name] for name in stable} == {name: then[name] for name in stable}


@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("report", ["report.json", "report-without-generated.json"])
def test_reproducers_fail_until_the_kernels_are_mended(project, tmp_path, report):
    findings = json.loads((HERE / report).read_text())["findings"]
    scripts = [found["reproducer"].replace("PROJECT", project.as_posix()) for found in findings]
    for script in scripts:
        assert python(script, tmp_path).stderr.splitlines()[-1].startswith("AssertionError")
    kernels = project / "kernels/ops.py"
    kernels.write_text(kernels.read_text().replace("* 3", "* 2").replace("state += 1", "pass"))
    assert [python(script, tmp_path).returncode for script in scripts] == [0] * len(scripts)


@pytest.mark.parametrize("module", INTERFACE["names"])
def test_public_names_keep_their_parameters(module):
    for name, parameters in INTERFACE["names"][module].items():
        value = getattr(import_module(module), name)
        if parameters is None:
            continue
        old, now = parameters.split(), inspect.signature(value).parameters.values()
        assert [p.name for p in now if p.name in old] == old, name
        assert all(p.default is not p.empty for p in now if p.name not in old), name
        positional = [p.name in old for p in now if p.kind is not p.KEYWORD_ONLY]
        assert positional == sorted(positional, reverse=True), name


def test_flags_and_rules_keep_their_names():
    for command, flags in INTERFACE["flags"].items():
        now = {flag for option in program.commands[command].params for flag in option.opts}
        assert now >= set(flags.split())
    assert all_rules().keys() >= set(INTERFACE["rules"])
