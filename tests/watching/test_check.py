import json
from importlib.util import find_spec

import pytest

import opgen

if find_spec("torch"):
    import torch


@pytest.mark.torch
def test_it_varies_the_sample_to_a_fault_and_leaves_the_arguments_alone(define):
    def kernel(x, *, inplace=False):
        return (x.relu_() if inplace else x.relu()).clone()

    op, x = define("f(Tensor x, *, bool inplace=False) -> Tensor", kernel), -torch.ones(3)
    with pytest.raises(opgen.CheckError, match="only when inplace=True") as raised:
        opgen.check(op, x)
    assert [(f.rule, f.argument) for f in raised.value.report.errors] == [
        ("undeclared-mutation", "x")
    ]
    assert "assert not fault" in raised.value.findings[0].reproducer
    assert x.tolist() == [-1, -1, -1]


@pytest.mark.torch
def test_a_packet_is_resolved_and_a_watch_is_not_disturbed():
    x = torch.rand(300, 300)
    x @ x  # A thread pool is now running, which a forked process does not inherit.
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with opgen.watch() as watched:
        report = opgen.check(torch.ops.aten.flip, x[:2, :3], dims=[0])
    assert report.findings == []
    assert report.checked["aten::flip"] > 20
    assert "aten::flip" not in watched.checked
    assert (torch.get_num_threads(), torch.equal(torch.get_rng_state(), state)) == (threads, True)


@pytest.mark.torch
def test_a_custom_op_that_crashes_is_an_error():
    @torch.library.custom_op("checked::fragile", mutates_args=())
    def fragile(x: torch.Tensor, hard: bool = False) -> torch.Tensor:
        if hard:
            __import__("os")._exit(3)
        return x.clone()

    with pytest.raises(opgen.CheckError, match="kernel-crash"):
        opgen.check(fragile, torch.ones(2))


@pytest.mark.torch
def test_a_call_that_is_not_valid_does_not_pass():
    with pytest.raises(opgen.CheckError, match="refused its sample"):
        opgen.check(torch.ops.aten.mm.default, torch.ones(2, 3), torch.ones(2, 3))
    with pytest.raises(opgen.OpgenError, match="lacks `mat2`"):
        opgen.check(torch.ops.aten.mm.default, torch.ones(2, 3))


def test_a_plain_function_is_refused():
    with pytest.raises(TypeError, match="or a generated op"):
        opgen.check(len, [])


@pytest.mark.parametrize("path", ["registry/ops.yaml", None])
def test_a_generated_op_with_or_without_its_registry(numpy_project, python, path):
    if not path:
        (numpy_project / "registry/ops.yaml").unlink()
    program = """
import json, numpy as np, opgen
from generated import ops

x = np.arange(3.0)
checked = list(opgen.check(ops.twice, x, out=np.empty(3)).checked)
try:
    opgen.check(ops.median, x)
except opgen.CheckError as error:
    print(json.dumps([checked, [(f.rule, f.path) for f in error.report.errors]]))
"""
    done = python("-c", program)
    assert done.stderr == ""
    assert json.loads(done.stdout) == [["stats::twice.out"], [["undeclared-mutation", path]]]


@pytest.mark.torch
def test_it_compiles_though_a_watch_around_it_does_not(define):
    def keep_first(x):
        x.set_(x.flatten()[:1].clone())

    op = define("keep_first(Tensor(a!) x) -> ()", keep_first)
    with opgen.watch(), pytest.raises(opgen.CheckError) as caught:
        opgen.check(op, torch.ones(3))
    assert "compile-mismatch" in {finding.rule for finding in caught.value.findings}
