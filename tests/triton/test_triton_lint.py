"""What lint finds in Triton kernels by huge calls, and by trying each way that autotuning goes."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (find_spec("torch") and find_spec("triton")), reason="needs Triton"),
]
RULES = "index-overflow", "invalid-launch", "unsafe-autotune", "out-of-bounds-read"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.fixture(scope="module")
def report(opgen_on, folder):
    files = {"ops.py": Path(__file__).with_name("linted_ops.py").read_text()}
    options = ["--device", "emulated", "--format", "json", *(f"--select={x}" for x in RULES)]
    return opgen_on(files, "lint", "--function", "ops.py:*", *options, folder=folder).json


def finding_of(report, op):
    (found,) = (each for each in report["findings"] if each["op"] == f"ops::{op}")
    return found


def test_each_fault_is_found_and_each_twin_is_clean(report):
    assert {row["status"] for row in report["ops"]} == {"checked"}
    found = report["findings"]
    assert [each["oddity"] for each in found if each["oddity"]] == []
    assert {(x["op"].removeprefix("ops::"), x["rule"], x["severity"]) for x in found} == {
        ("narrow_lookup", "index-overflow", "warning"),
        ("NarrowBackward", "index-overflow", "warning"),
        ("rows_in_y", "invalid-launch", "error"),
        ("UnresetBackward", "unsafe-autotune", "error"),
        ("second_is_short", "unsafe-autotune", "error"),
        ("second_is_unmasked", "out-of-bounds-read", "error"),
    }


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("NarrowBackward", ["`x` as float32[", "in 32 bits", "tl.load(x + row * stride)"]),
        ("rows_in_y", ["a grid of (1, 655", "the limit in y and z is 65535"]),
        ("UnresetBackward", ["in the call that tunes _add_rows"]),
        ("second_is_unmasked", ["if autotuning picks BLOCK=2 for _add_rows"]),
    ],
)
def test_a_finding_says_what_it_takes(report, op, words):
    found = str(finding_of(report, op) | {"reproducer": ""})
    assert [each for each in words if each not in found] == []


def test_a_huge_call_that_gave_up_is_named_on_the_op(report):
    gaps = {row["op"].removeprefix("ops::"): row["gaps"] for row in report["ops"] if row["gaps"]}
    assert gaps == {
        "row_by_row": ["not checked for index-overflow: a huge call takes more than 1000 ops"]
    }


def test_the_proof_of_an_overflow_stands_alone(report, folder):
    script = finding_of(report, "NarrowBackward")["reproducer"]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert "AssertionError" in done.stderr and "which wraps" in done.stderr
