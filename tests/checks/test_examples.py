"""Every rule explains itself, and its wrong and right examples are what they claim to be."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from opgen.checks.rule import Scope, all_rules
from opgen.report import manual

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILES = {"yaml": "registry/ops.yaml", "python": "kernels/ops.py", "cpp": "ops.cpp"}


def sides(rule):
    """For the wrong and the right example, each file to write or command to run, in order."""
    wrong, right = map(steps, re.split(r"^(?:Wrong|Right):$", rule.explanation, flags=re.M)[1:])
    inherited = [step for step in wrong if step[0] and step[0] not in dict(right)]
    return {"wrong": wrong, "right": inherited + right}


def steps(text):
    found = []
    for language, body in BLOCK.findall(text):
        if language == "console":
            commands = re.findall(r"^\$ opgen (.*)", body, re.MULTILINE)
            found += [(None, shlex.split(command)) for command in commands]
        else:
            named = re.match(r"(?:#|//) ([\w/]+\.\w+)\n", body)
            found.append((named[1] if named else FILES[language], body))
    return found


def examples():
    for rule in all_rules().values():
        needs_torch = "--torch" in rule.explanation or rule.name == "unknown-op"
        marks = [pytest.mark.torch] if needs_torch else []
        yield pytest.param(rule, "wrong", id=f"{rule.name}-wrong", marks=marks)
        slow = [pytest.mark.slow] if needs_torch else []
        yield pytest.param(rule, "right", id=f"{rule.name}-right", marks=marks + slow)


@pytest.mark.parametrize(("rule", "side"), list(examples()))
def test_example(rule, side, opgen, lint, write):
    if "CUDA" in rule.explanation and rule.scope is Scope.RUN and not find_spec("cupy"):
        pytest.skip("needs CuPy")
    if "import triton" in rule.explanation and not find_spec("triton"):
        pytest.skip("needs Triton")
    example = sides(rule)[side]
    last = None if example[-1][0] else example.pop()[1]
    for name, content in example:
        if name:
            write({name: content})
        else:
            assert opgen(*content).status in (0, 1)
    if last or rule.scope is Scope.RUN:
        report = opgen(*(last or ["lint"]), "--format", "json", "--jobs", "1").json
    else:
        report = lint().json
    fired = {finding["rule"] for finding in report["findings"]}
    if side == "wrong":
        assert rule.name in fired, report
        return
    assert rule.name not in fired
    assert not [found for found in report["findings"] if found["severity"] == "error"]
    assert report["ops"]
    if rule.scope is Scope.RUN:
        assert {row["status"] for row in report["ops"]} == {"checked"}


@pytest.mark.parametrize("rule", all_rules().values(), ids=all_rules())
def test_a_rule_has_a_summary_and_a_reason(rule):
    summary, why, *_ = rule.explanation.split("\n\n")
    assert summary == rule.summary and summary.endswith(".")
    assert not why.startswith("Wrong:")


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs" / "rules.md"
    assert page.read_text() == manual.page() + "\n", "run: opgen rule --markdown > docs/rules.md"
