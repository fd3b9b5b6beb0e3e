"""How a traced write is shown, repaired, and weighed against the two rules beside it."""

import json
from pathlib import Path

import pytest

KERNEL = """
    __global__ void fill(float* to) {
      to[threadIdx.x] = 0;
    }

    void clear(at::Tensor out, at::Tensor more) {
      float* data = out.data_ptr<float>();
      fill<<<1, 32, 0, current>>>(data);
      more.zero_();
    }
"""
LIBRARY = """
    TORCH_LIBRARY(ns, m) {
      m.def("clear(Tensor out, Tensor more) -> ()", &clear);  // COMMENT
    }
"""
FILES = {"clear.cu": KERNEL, "ops.cpp": LIBRARY}
TRACED = [("likely-mutation", "ns::clear", "out"), ("likely-mutation", "ns::clear", "more")]
PATH = [
    (5, "`out` is passed to `clear` as `out`"),
    (6, "`data` refers to it"),
    (7, "it is passed to `fill` as `to`"),
    (2, "it is written: `to[threadIdx.x] = 0;`"),
]
BASELINE = Path("baseline.json")


def test_the_path_is_in_every_format(lint):
    finding = lint(FILES).json["findings"][0]
    assert (finding["severity"], finding["path"], finding["line"]) == ("warning", "ops.cpp", 2)
    assert [(step["line"], step["message"]) for step in finding["trace"]] == PATH
    assert f"= clear.cu:2:3: {PATH[-1][1]}\n" in lint(format="text").out
    (flow,) = lint(format="sarif").json["runs"][0]["results"][0]["codeFlows"]
    steps = [step["location"] for step in flow["threadFlows"][0]["locations"]]
    lines = [step["physicalLocation"]["region"]["startLine"] for step in steps]
    assert list(zip(lines, (step["message"]["text"] for step in steps), strict=True)) == PATH


def test_it_stands_in_for_no_effect_only_where_it_is_selected(lint):
    assert lint(FILES).findings == TRACED
    assert lint(ignore=("likely-mutation",)).findings == [("no-effect", "ns::clear", None)]


@pytest.mark.parametrize(
    ("waived", "left"),
    [("no-effect", []), ("likely-mutation(out)", TRACED[1:]), ("undeclared-mutation", [])],
)
def test_a_waiver_of_any_of_the_three_rules_covers_it(lint, waived, left):
    library = LIBRARY.replace("COMMENT", f"opgen: ignore[{waived}] scratch space")
    assert lint(FILES | {"ops.cpp": library}).findings == left


def test_its_waiver_is_not_unused_when_the_kernel_was_not_read(lint):
    library = LIBRARY.replace("COMMENT", "opgen: ignore[likely-mutation] scratch space")
    files = FILES | {"ops.cpp": library.replace("-> ()", "-> int")}
    assert lint(files, paths=["ops.cpp"]).findings == []
    mended = lint({"clear.cu": "int64_t clear(at::Tensor out, at::Tensor more) { return 0; }"})
    assert [rule for rule, _, _ in mended.findings] == ["unused-waiver"]


def test_a_baseline_from_before_the_rule_covers_it(lint, tmp_path):
    row = {"rule": "no-effect", "op": "ns::clear", "argument": None, "message": None}
    (tmp_path / BASELINE).write_text(json.dumps({"version": 1, "findings": [row]}))
    report = lint(FILES, baseline=BASELINE, strict=True)
    assert (report.status, report.json["baselined"], report.json["notes"]) == (0, 2, [])


def test_its_baseline_covers_a_run_without_the_kernel(lint):
    lint(FILES, baseline=BASELINE, update_baseline=True)
    assert lint(paths=["ops.cpp"], baseline=BASELINE).findings == []


def test_only_unsafe_fixes_add_the_mark(opgen, write):
    path = write(FILES) / "ops.cpp"
    before = path.read_text()
    assert opgen("lint", "--static", ".", "--unsafe-fixes").status == 2
    assert "2 warnings" in opgen("lint", "--static", ".", "--fix").out
    assert path.read_text() == before
    assert "(2 fixed)" in opgen("lint", "--static", ".", "--fix", "--unsafe-fixes").out
    assert "clear(Tensor(a!) out, Tensor(b!) more) -> ()" in path.read_text()


@pytest.mark.torch
def test_a_run_s_proof_replaces_it_and_is_not_waived_with_it(opgen, write):
    library = LIBRARY.replace("COMMENT", "opgen: ignore[likely-mutation(out)] thought to be dead")
    module = """
        import torch

        lib = torch.library.Library("ns", "DEF")
        lib.define("clear(Tensor out, Tensor more) -> ()")
        lib.impl("clear", lambda out, more: (out.zero_(), None)[1], "CPU")
    """
    write({"src/clear.cu": KERNEL, "src/ops.cpp": library, "ext.py": module})
    rules = "no-effect,likely-mutation,undeclared-mutation,unused-waiver"
    flags = "--import", "ext.py", "--torch", "ns", "--select", rules, "--jobs", "1"
    found = opgen("lint", "src", *flags, "--format", "json").findings
    assert found == [("undeclared-mutation", "ns::clear", "out"), TRACED[1]]
