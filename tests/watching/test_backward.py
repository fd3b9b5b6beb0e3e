"""A watch sees a backward pass write what it was given."""

import gc
import json
import weakref

import pytest

import opgen

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

PROGRAM = """
import torch

@torch.library.custom_op("shop::doubled", mutates_args=())
def doubled(x: torch.Tensor) -> torch.Tensor:
    return x * 2

doubled.register_autograd(lambda ctx, grad: grad.mul_(2))

if __name__ == "__main__":
    x = torch.ones(40, requires_grad=True)
    (doubled(x) + x).square().sum().backward()
"""


@pytest.fixture
def sine(define):
    """Wrap an op in a Function whose backward pass is `backward(grad, x)`."""
    op = define("sine(Tensor x) -> Tensor", torch.sin)

    def wrap(backward, forward=op):
        class Sine(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                return forward(x)

            @staticmethod
            def backward(ctx, grad):
                return backward(grad, *ctx.saved_tensors)

        return Sine.apply

    wrap.op = op
    return wrap


def behind_torch(tensor):
    """Write where no dispatch mode sees it."""
    tensor.detach().numpy()[...] *= 2
    return tensor.clone()


@pytest.mark.parametrize(
    ("backward", "arguments"),
    [
        (lambda grad, x: grad * x.cos(), []),
        (lambda grad, x: grad.clone().mul_(x.cos()), []),
        (lambda grad, x: behind_torch(grad), [None]),
        (lambda grad, x: behind_torch(x), ["x"]),
    ],
)
def test_a_write_is_laid_to_the_op_if_its_function_is_not_watched(sine, backward, arguments):
    with opgen.watch(sine.op.default.namespace) as report:
        x = torch.ones(3, requires_grad=True)
        torch.autograd.grad(sine(backward)(x * 2), x, torch.ones(3))
    found = [(f.rule, f.op.partition("::")[2], f.argument) for f in report.findings]
    assert found == [("backward-mutation", "sine", name) for name in arguments]
    assert "opgen itself" not in str(report)


def test_a_watched_function_answers_for_its_own_backward_pass(sine):
    with opgen.watch() as report:
        sine(lambda grad, x: behind_torch(grad))(torch.ones(3, requires_grad=True)).sum().backward()
    assert [finding.op for finding in report.findings] == [f"{__name__}::Sine"]


def test_a_check_of_the_backward_pass_that_fails_is_no_pass(sine, monkeypatch):
    monkeypatch.setattr("opgen.watching.gradient_writes.BackwardPass._write", lambda *given: 1 / 0)
    with opgen.watch() as report:
        sine(lambda grad, x: grad)(torch.ones(3, requires_grad=True)).sum().backward()
    (reason,) = report.not_checked.values()
    assert reason.startswith("opgen itself failed on it: ZeroDivisionError")


def test_a_call_under_no_grad_is_not_blamed_for_the_node_before_it(sine):
    with opgen.watch(sine.op.default.namespace) as report:
        y = sine(lambda grad, x: behind_torch(grad), torch.sin)(torch.ones(3, requires_grad=True))
        with torch.no_grad():
            sine.op(y)
        y.backward(torch.ones(3))
    assert report.findings == []


def test_nothing_is_kept_alive_or_left_hooked(sine):
    run = torch.autograd._engine_run_backward
    with opgen.watch():
        x = torch.ones(3, requires_grad=True) * 2
        storage = weakref.ref(x.untyped_storage())
        sine(lambda grad, x: grad * x.cos())(x).sum().backward()
        del x
        gc.collect()
        assert storage() is None
    assert torch.autograd._engine_run_backward is run


def test_the_finding_has_the_line_and_a_reproducer(write, opgen, python):
    folder = write({"train.py": PROGRAM})
    assert opgen("watch", "--format", "json", "--output", "out.json", "train.py").status == 1
    (finding,) = json.loads((folder / "out.json").read_text())["findings"]
    assert (finding["rule"], finding["op"]) == ("backward-mutation", "shop::doubled")
    assert finding["detail"] == "in the backward pass, grad[0] went from 6.0 to 12.0"
    assert "backward()" in (folder / "train.py").read_text().splitlines()[finding["line"] - 1]
    assert "AssertionError" in python("-c", finding["reproducer"]).stderr
