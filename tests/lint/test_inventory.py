"""The summary says what was only read, what no op reaches, and where tracing stopped."""

import pytest

from opgen.sources.python import syntax
from opgen.sources.python.tracing import program

FUNCTION = """
import torch, triton

@triton.jit
def used(x): ...

@triton.jit
def unused(x): ...

class F(torch.autograd.Function):
    @staticmethod
    def forward(ctx, n):
        used[(1,)](torch.empty(1))
"""
EXTENSION = """
    __global__ void idle(float* p) {}
    void bump(at::Tensor x, at::Tensor y) { y.add_(x); }
    PYBIND11_MODULE(ext, m) { m.def("bump", &bump); }
"""


def custom_op(name, body):
    return f"""
@torch.library.custom_op("ns::{name}", mutates_args=())
def {name}(x: torch.Tensor) -> torch.Tensor:
    {body}
"""


def chain(length):
    calls = "".join(f"def g{n + 1}(x): g{n}(x)\n" for n in range(length))
    return f"import torch\ndef g0(x): x.zero_()\n{calls}"


@pytest.mark.parametrize("files", [{}, {"a.py": "import torch"}, {"a.cpp": "int f();"}])
def test_no_ops_is_no_clean_run(lint, files):
    result = lint(files, format="text")
    assert result.status == 0 and result.out.endswith("\nNo ops found.\n")
    assert "No errors" not in result.out and "--function MODULE:GLOB" in result.out
    assert lint(strict=True).status == 1


def test_code_with_no_schema_is_counted_with_the_flag_that_checks_it(lint):
    *notes, _, summary = lint(
        {"ops.py": FUNCTION, "e.cu": EXTENSION}, format="text"
    ).out.splitlines()
    assert summary == (
        "No errors. 2 ops read (1 autograd.Function, 1 bound function), none run,"
        " 2 kernels not reached."
    )
    assert "--function ops:F" in notes[0] and "--extension NAME=PATH" in notes[1]
    assert "unused (ops.py:7:5), idle (e.cu:1:17)" in notes[2]
    rows = {row["op"]: row["writes"] for row in lint().json["ops"]}
    assert rows == {"ops::F": [], "ext::bump": ["y"]}


def test_a_limit_is_reported_with_its_place_and_fails_strict_until_accepted(lint, tmp_path):
    depth = program.MAX_DEPTH
    result = lint({"ops.py": chain(depth - 2) + custom_op("f", f"g{depth - 2}(x)")})
    assert (len(result.findings), result.json["limits"]) == (1, [])
    result = lint({"ops.py": chain(depth) + custom_op("f", f"g{depth}(x)")}, format="text")
    assert f"tracing stopped at ops.py:3:5, since calls nest more than {depth} deep" in result.out
    assert result.out.endswith("1 trace cut short.\n") and lint(strict=True).status == 1
    baseline = tmp_path / "baseline.json"
    lint(baseline=baseline, update_baseline=True)
    assert lint(baseline=baseline, strict=True).status == 0


def test_a_trace_that_was_cut_short_hides_nothing_from_a_shorter_one(lint):
    depth = program.MAX_DEPTH
    source = chain(depth) + custom_op("far", f"g{depth}(x)") + custom_op("near", "g3(x)")
    assert lint({"ops.py": source}).findings == [("likely-mutation", "ns::near", "x")]


def test_one_file_cannot_use_up_the_budget_of_another(lint, monkeypatch):
    monkeypatch.setattr(program, "STATEMENTS_FOR_A_FILE", 50)
    monkeypatch.setattr(program, "STATEMENTS_FOR_AN_OP", 10)
    header = "import torch\nfrom helpers import *\n"
    many = "; ".join(f"look(x, {n})" for n in range(100))
    files = {
        "helpers.py": "def look(x, n): pass\ndef clear(x): x.zero_()",
        "a.py": header + custom_op("greedy", f"{many}; clear(x)"),
        "b.py": header + custom_op("modest", "clear(x)"),
    }
    result = lint(files)
    assert result.findings == [("likely-mutation", "ns::modest", "x")]
    assert {limit["path"] for limit in result.json["limits"]} == {"helpers.py"}


def test_a_file_with_too_much_code_is_refused_for_that_reason(lint):
    line = "def g(a, b): return a + b\n"
    source = chain(0) + line * (syntax.MAX_CODE_LENGTH // len(line) + 1) + custom_op("f", "g0(x)")
    assert lint({"ops.py": source}).json["skipped"] == [
        {"path": "ops.py", "reason": "it has more than 4 MiB of code"}
    ]
