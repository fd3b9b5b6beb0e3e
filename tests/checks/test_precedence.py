"""A launch that is found by reading and by running is reported once."""

import pytest

from opgen.checks.apply import reading_findings, running_findings
from opgen.checks.precedence import strongest
from opgen.checks.rule import find_rule
from opgen.effects import Effect, Evidence, OpResult
from opgen.sources.registry import read_registry

SOURCE = """
__global__ void k(float* p) {}
void f(at::Tensor x) { k<<<1, 1>>>(0); }
void g(at::Tensor x) { k<<<1, 1>>>(0); }
TORCH_LIBRARY(ns, m) { m.def("f(Tensor x) -> ()", &f); m.def("g(Tensor x) -> ()", &g); }
"""


@pytest.mark.parametrize("name", ["default-stream", "missing-device-guard"])
def test_the_run_gives_the_proof_and_the_source_the_place(write, name):
    registry, rule = read_registry([write({"ops.cu": SOURCE}) / "ops.cu"], None), find_rule(name)
    proof = Evidence("it was seen")
    seen = OpResult(evidence={Effect(rule.kinds[0]): proof})
    read = list(reading_findings(registry, [rule]))
    found = strongest([*read, *running_findings([(registry.ops[0], seen)], [rule])])
    assert [
        (each.op_name, each.evidence and each.evidence.detail, each.span) for each in found
    ] == [
        ("ns::g", None, read[1].span),
        ("ns::f", proof.detail, read[0].span),
    ]
