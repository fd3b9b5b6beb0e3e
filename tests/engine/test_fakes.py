"""Faults of fake kernels, compiled calls and signatures are proved, and sound ops left alone."""

import re
import runpy
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.torch]

OPS = Path(__file__).with_name("fake_ops.py")
RULES = "fake-mismatch,missing-fake,specialized-size,compile-mismatch,kernel-signature"


@pytest.fixture(scope="module")
def report(opgen_on):
    pytest.importorskip("torch")
    flags = "--import", str(OPS), "--torch", "fakes", "--select", RULES, "--format", "json"
    return opgen_on({}, "lint", *flags).json


@pytest.fixture(scope="module")
def found(report):
    return {finding["op"].removeprefix("fakes::"): finding for finding in report["findings"]}


def test_each_fault_is_found_once_and_nothing_else(report):
    expected = runpy.run_path(str(OPS))["EXPECTED"]
    rows = [(f["op"][len("fakes::") :], f["rule"], f["severity"]) for f in report["findings"]]
    assert sorted(rows) == sorted((name, *rule) for name, rule in expected.items() if rule)


def test_a_note_names_the_ops_that_return_numbers(report):
    (note,) = (note for note in report["notes"] if "not tensors" in note)
    assert note.endswith(": counts_rows_ok, fixes_its_flag, handle_ok")


def test_only_an_op_that_no_call_reaches_is_unchecked(report):
    (row,) = (row for row in report["ops"] if row["status"] != "checked")
    assert row["op"] == "fakes::lacks_parameter"
    assert "do not fit the schema" in row["reason"]


@pytest.mark.parametrize(
    ("op", "field", "text"),
    [
        ("column_major", "detail", "strides [1, 2], and the fake kernel says strides [2, 1]"),
        ("keeps_order", "condition", "x is"),
        ("total_anywhere", "condition", "total=True"),
        ("total_anywhere", "detail", "puts result[1] on cpu, since it names no device"),
        ("wide_on_meta", "detail", "on the meta device it is float64"),
        ("asks_autocast", "detail", "under autocast result is bfloat16"),
        ("takes_len", "detail", "fixes x.size(0)"),
        ("symint_fixed", "detail", "fixes size["),
        ("int_sizes", "argument", "size"),
        ("collapses", "condition", "to_total=True"),
        ("through_numpy", "advice", "not as a composite"),
        ("other_default", "argument", "shift"),
    ],
)
def test_what_a_finding_says(found, op, field, text):
    assert text in found[op][field]


def test_reproducers_fail_with_public_names_alone(found, run_scripts):
    scripts = {op: finding["reproducer"] for op, finding in found.items()}
    assert [op for op in scripts if re.search(r"import opgen|torch\._|\._[a-z]", scripts[op])] == []
    verdicts = dict(zip(scripts, run_scripts(scripts.values()), strict=True))
    assert {op: verdict for op, verdict in verdicts.items() if verdict != "fails"} == {}
