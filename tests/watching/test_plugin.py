import json

import pytest

TESTS = """
import numpy as np
import pytest
from generated import ops

def test_sound():
    ops.twice(np.ones(2))

@pytest.mark.parametrize("size", [2, 3])
def test_median(size):
    ops.median(-np.arange(float(size)))

@pytest.mark.no_opgen
def test_exempt():
    ops.flat(np.ones(2))
"""


@pytest.mark.parametrize("workers", [[], ["-n", "2"]])
def test_a_finding_fails_the_session_and_names_its_tests(numpy_project, write, python, workers):
    write({"test_stats.py": TESTS})
    files = "--opgen-output=report.json", "--opgen-format=json", "--opgen-record=calls.json"
    done = python("-m", "pytest", "--opgen", *files, *workers)
    assert done.returncode == 1
    assert "4 passed" in done.stdout
    assert "--> test_stats.py:10:5" in done.stdout
    assert "= in test_stats.py::test_median[3]" in done.stdout
    report = json.loads((numpy_project / "report.json").read_text())
    (finding,) = report["findings"]
    assert sorted(finding["tests"]) == [f"test_stats.py::test_median[{size}]" for size in (2, 3)]
    assert {row["op"]: row["calls"] for row in report["ops"]} == {
        "stats::median": 2,
        "stats::twice": 1,
    }
    calls = json.loads((numpy_project / "calls.json").read_text())["calls"]
    assert [call["op"] for call in calls] == ["stats::median", "stats::median", "stats::twice"]


@pytest.mark.torch
def test_a_waiver_lets_a_torch_suite_pass(shop, write, python):
    test = """
        import shop, torch

        def test_scale():
            torch.ops.shop.scale(torch.ones(2), torch.zeros(2))
        """
    waiver = '[[tool.opgen.waivers]]\nop = "scale"\nrule = "undeclared-mutation"\nreason = "old"'
    write({"test_shop.py": test, "pyproject.toml": waiver})
    done = python("-m", "pytest", "--opgen", "--opgen-namespace=shop")
    assert done.returncode == 0
    assert "No errors (1 waived). 1 op checked." in done.stdout


def test_unasked_it_loads_nothing(write, python):
    test = """
        import sys, pytest

        @pytest.mark.no_opgen
        def test_modules():
            loaded = {name for name in sys.modules if name.startswith(("opgen", "numpy", "torch"))}
            choices = {"opgen.emulator", "opgen.emulator.gpus"}
            assert loaded == {"opgen", "opgen.pytest_plugin", *choices}
        """
    write({"test_light.py": test})
    done = python("-m", "pytest", "--strict-markers")
    assert done.returncode == 0, done.stdout


def test_bad_settings_are_a_usage_error(write, python):
    write({"pyproject.toml": "[[tool.opgen.waivers]]\nop = 'f'"})
    done = python("-m", "pytest", "--opgen")
    assert done.returncode == 4
    assert "waiver 1 in [tool.opgen] has no `rule`" in done.stderr
