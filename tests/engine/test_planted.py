"""Every planted fault is found from its schema alone, with a proof that stands by itself."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.torch]

PLANTED = Path(__file__).parents[2] / "benchmarks/planted.py"


@pytest.fixture(scope="module")
def planted():
    pytest.importorskip("torch")
    return runpy.run_path(str(PLANTED))


@pytest.fixture(scope="module")
def report(planted):
    lint = "-m", "opgen", "lint", "--import", PLANTED, "--torch", "planted", "--format", "json"
    lint += "--extend-select", ",".join(planted["OPT_IN"])
    done = subprocess.run([sys.executable, *lint], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout.replace("planted::", ""))
    meant = [f for f in report["findings"] if planted["is_meant"](f["op"], f["rule"])]
    return report | {"findings": meant}


def test_every_fault_is_found(planted, report):
    found = {(finding["op"], finding["rule"]) for finding in report["findings"]}
    assert {(name, fault.rule) for name, fault in planted["FAULTS"].items()} - found == set()


def test_nothing_else_is_accused(planted, report):
    assert {finding["op"] for finding in report["findings"]} == set(planted["FAULTS"])
    assert [row for row in report["ops"] if row["status"] != "checked"] == []


def test_one_finding_for_each_op_rule_and_argument(report):
    keys = [(found["op"], found["rule"], found["argument"]) for found in report["findings"]]
    assert len(keys) == len(set(keys))


def test_a_write_is_seen_though_the_kernel_then_raises(report):
    (found,) = (found for found in report["findings"] if found["op"] == "writes_and_then_raises")
    assert (found["severity"], found["argument"]) == ("error", "x")
    assert found["detail"].endswith("and then the kernel raised")


def test_an_overrun_is_not_a_mutation(report):
    rules = {found["rule"] for found in report["findings"] if found["op"] == "writes_before_start"}
    assert rules == {"out-of-bounds-write"}


@pytest.mark.parametrize(
    ("op", "condition"),
    [
        ("centres", None),
        ("on_two_flags", "a=True and b=True"),
        ("on_flag_and_dtype", "fused=True and x is bfloat16"),
        ("on_rare_integer", "bits=37"),
        ("on_large_real", "cap > 50.0"),
        ("on_table_entry", "kind='swish'"),
        ("on_sparse_values", "x is a sparse_coo tensor"),
        ("batches_in_place", "x has rank 1"),
        ("alias_on_identity", "p=0.0"),
        ("alias_on_empty", "x is empty"),
        ("on_optional_and_flag", "track=True"),
        ("grows_its_argument", "grow=True"),
    ],
)
def test_condition(report, op, condition):
    assert [f["condition"] for f in report["findings"] if f["op"] == op] == [condition]


def test_reproducers_fail_without_opgen(report, run_scripts):
    scripts = {(f["op"], f["rule"]): f["reproducer"] for f in report["findings"] if f["reproducer"]}
    assert {f["rule"] for f in report["findings"] if not f["reproducer"]} <= {"no-effect"}
    for script in scripts.values():
        assert "import opgen" not in script and "from opgen" not in script
        assert script.splitlines()[-1].lstrip().startswith("assert ")
    verdicts = dict(zip(scripts, run_scripts(scripts.values()), strict=True))
    assert {key: verdict for key, verdict in verdicts.items() if verdict != "fails"} == {}
