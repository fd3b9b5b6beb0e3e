"""Wrong backward passes of torch ops are found and proved, and sound ones are left alone."""

import re
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.torch]

OPS = Path(__file__).with_name("gradient_ops.py")
RULES = "wrong-gradient,backward-mutation,missing-autograd,missing-version-bump,kernel-crash"


@pytest.fixture(scope="module")
def report(opgen_on):
    pytest.importorskip("torch")
    flags = "--import", str(OPS), "--torch", "trained", "--select", RULES, "--format", "json"
    return opgen_on({}, "lint", *flags).json


@pytest.fixture(scope="module")
def found(report):
    return {finding["op"].removeprefix("trained::"): finding for finding in report["findings"]}


def test_each_fault_is_found_once_and_nothing_else(report):
    rows = [
        (f["op"].removeprefix("trained::"), f["severity"], f["rule"], f["argument"])
        for f in report["findings"]
    ]
    assert sorted(rows) == [
        ("adjacent_rows", "error", "wrong-gradient", None),
        ("approximate", "warning", "wrong-gradient", "x"),
        ("dense_gradient", "error", "wrong-gradient", None),
        ("dies", "error", "kernel-crash", None),
        ("double_", "error", "wrong-gradient", "x"),
        ("fast_path", "error", "wrong-gradient", "x"),
        ("forgets_bias", "warning", "wrong-gradient", "bias"),
        ("forgets_factor", "error", "wrong-gradient", "x"),
        ("forgets_flag", "error", "wrong-gradient", "x"),
        ("forgets_mask", "error", "wrong-gradient", "x"),
        ("forgets_none", "error", "wrong-gradient", "x"),
        ("frozen_input", "error", "wrong-gradient", "weight"),
        ("ignores_residual", "error", "wrong-gradient", "x"),
        ("ignores_statistic", "warning", "wrong-gradient", None),
        ("inference_ok", "warning", "missing-autograd", None),
        ("leaky", "warning", "wrong-gradient", "x"),
        ("loses_bias", "error", "wrong-gradient", "bias"),
        ("pole", "error", "wrong-gradient", "x"),
        ("reuses_gradient", "error", "backward-mutation", None),
        ("reuses_input", "error", "backward-mutation", "x"),
        ("rotate", "warning", "wrong-gradient", "cos"),
        ("sign", "warning", "wrong-gradient", "x"),
        ("signs_by_mean", "warning", "wrong-gradient", "x"),
        ("stops_gradient", "warning", "wrong-gradient", "x"),
        ("ternary", "warning", "wrong-gradient", "x"),
        ("threshold", "warning", "wrong-gradient", "x"),
        ("trusts_statistic", "warning", "wrong-gradient", "saved_exp"),
        ("trusts_statistic", "warning", "wrong-gradient", "x"),
        ("unregistered_ok", "warning", "missing-autograd", None),
        ("unseen_write", "warning", "missing-version-bump", "x"),
        ("views_gradient", "warning", "wrong-gradient", None),
        ("wrong_in_float32", "error", "wrong-gradient", "x"),
        ("wrong_unless_it_rounds", "error", "wrong-gradient", "x"),
    ]
    assert {row["status"] for row in report["ops"]} == {"checked"}


def test_a_finding_says_what_it_takes(found):
    assert found["forgets_flag"]["condition"] == "twice=True"
    assert found["dies"]["detail"].endswith("in the backward pass")
    assert found["fast_path"]["condition"] == "x is bfloat16"
    assert found["wrong_in_float32"]["detail"].startswith("in float32, ")
    assert found["ignores_residual"]["detail"].startswith("through result[1], ")


def test_a_gradient_that_could_not_be_compared_is_named(report):
    (note,) = (note for note in report["notes"] if "finite differences" in note)
    assert set(note.rpartition(": ")[2].split(", ")) == {
        *("half_only_ok", "forgets_none", "inference_ok"),
        *("straight_through_ok", "any_step_ok", "wrong_unless_it_rounds"),
    }


def test_a_fault_is_proved_with_gradients_and_asserts_turned_off(opgen, write):
    source = f"import runpy, torch\nkept = runpy.run_path({str(OPS)!r})\n"
    write({"ops.py": f"{source}torch.set_grad_enabled(False)"})
    flags = "--torch", "trained", "--op", "*forgets_flag", "--select", "wrong-gradient"
    command = "lint", "--import", "ops.py", *flags, "--format", "json"
    found = opgen(*command, env={"PYTHONOPTIMIZE": "1"}).findings
    assert found == [("wrong-gradient", "trained::forgets_flag", "x")]


def test_each_reproducer_fails_by_itself_with_public_names(found, run_scripts):
    scripts = [finding["reproducer"] for finding in found.values()]
    assert set(run_scripts(scripts)) == {"fails"}
    assert not [s for s in scripts if re.search(r"(?<!os)\._[a-zA-Z]|import opgen|from opgen", s)]


def test_a_reproducer_passes_once_the_fault_is_mended(found, run_scripts):
    mended = {"forgets_flag": "scaled_ok", "forgets_mask": "relu_ok", "double_": "double_ok"}
    mended |= dict.fromkeys(("dense_gradient", "reuses_gradient", "fast_path"), "relu_ok")
    scripts = [
        found[old]["reproducer"].replace(f".{old}.", f".{new}.") for old, new in mended.items()
    ]
    assert set(run_scripts(scripts)) == {"passes"}
