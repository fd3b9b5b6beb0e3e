"""A watch checks each autograd.Function, forward and backward."""

import gc
import json
import threading
import weakref

import pytest

import opgen

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

PROGRAM = """
import torch

class Halve(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, divisor, unused=None):
        if ctx.needs_input_grad[0]:
            x.detach().numpy()[0] += 2
        ctx.divisor = divisor
        return x / divisor

    @staticmethod
    def backward(ctx, grad):
        grad.numpy()[...] /= ctx.divisor
        return grad, None

if __name__ == "__main__":
    x = torch.ones(3, requires_grad=True)
    y = Halve.apply(x, 2)
    (y + x).square().sum().backward()
    print(x.grad.tolist())
"""


def spoil(tensor):
    """Write as a compiled kernel does, where neither autograd nor a dispatch mode sees it."""
    tensor.detach().numpy()[...] += 1
    return tensor.detach().clone()


def function(forward=lambda ctx, x, state: x * 2, backward=lambda ctx, grad: grad * 2):
    class Example(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu")
        def forward(ctx, x, state):
            return forward(ctx, x, state)

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, grad):
            return backward(ctx, grad), None

    return Example.apply


def step(apply):
    x = torch.ones(3, requires_grad=True)
    return torch.autograd.grad(apply(x * 2, torch.zeros(3)), x, torch.ones(3))


def found(report):
    assert "opgen itself" not in str(report)
    return [(each.rule, each.severity, each.argument) for each in report.findings]


def dirty(ctx, x, state):
    spoil(x)
    ctx.mark_dirty(x)
    return x


@pytest.mark.parametrize(
    ("forward", "expected"),
    [
        (lambda ctx, x, state: spoil(x.clone()), []),
        (lambda ctx, x, state: x.view(3), []),
        (dirty, []),
        (lambda ctx, x, state: spoil(x), [("error", "x")]),
        (lambda ctx, x, state: x.mul_(2).clone(), [("error", "x")]),
        (lambda ctx, x, state: x + spoil(state), [("warning", "state")]),
        (lambda ctx, x, state: (spoil(state), dirty(ctx, x, state))[1], [("warning", "state")]),
    ],
)
def test_forward_may_write_only_what_it_marks_dirty(forward, expected):
    apply = function(forward)
    with opgen.watch() as report:
        step(apply)
    assert found(report) == [("undeclared-mutation", *each) for each in expected]
    assert report.checked[f"{__name__}::Example"] == 1
    assert all("mark_dirty" in each.advice and not each.fix for each in report.findings)


def saving(ctx, x, state):
    result = x * 2
    ctx.save_for_backward(x.view(1, 3), state, result, x + 1, None)
    ctx.x, ctx.workspace = x.detach(), torch.zeros(3)
    return result


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (lambda ctx, grad: grad * ctx.saved_tensors[0][0], []),
        (lambda ctx, grad: ctx.workspace, []),
        (lambda ctx, grad: grad, [("error", None)]),
        (lambda ctx, grad: ctx.saved_tensors[0][0], [("error", "x")]),
        (lambda ctx, grad: ctx.x, [("error", "x")]),
        (lambda ctx, grad: ctx.saved_tensors[1], [("warning", "state")]),
        (lambda ctx, grad: ctx.saved_tensors[2], [("warning", None)]),
        (lambda ctx, grad: ctx.saved_tensors[3], [("warning", None)]),
    ],
)
def test_backward_may_write_nothing_that_it_was_given(written, expected):
    with opgen.watch() as report:
        step(function(saving, lambda ctx, grad: spoil(written(ctx, grad))))
    assert found(report) == [("backward-mutation", *each) for each in expected]
    assert all("went from" in each.detail for each in report.findings)


def test_setup_context_and_a_list_of_arguments(tmp_path):
    class Gather(torch.autograd.Function):
        @staticmethod
        def forward(scale, *parts):
            spoil(parts[0])
            return parts[0], spoil(parts[1]) * scale

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.mark_dirty(inputs[1])

        @staticmethod
        def backward(ctx, first, second):
            return None, first, spoil(second)

    with opgen.watch(__name__.partition(".")[0], record=tmp_path / "calls.json") as report:
        x = torch.ones(3, requires_grad=True)
        torch.autograd.grad(Gather.apply(2.0, x * 1, x * 1), x, [torch.ones(3), torch.ones(3)])
    assert [each.detail for each in report.errors] == [
        "parts[1][0] went from 1.0 to 2.0",
        "in the backward pass, grads[1][0] went from 1.0 to 2.0",
    ]
    (call,) = json.loads((tmp_path / "calls.json").read_text())["calls"]
    assert (call["op"], call["arguments"]["scale"]) == (f"{__name__}::Gather", 2.0)
    assert len(call["arguments"]["parts"]) == 2


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpointed_function_unpacks_once_and_alone_is_blamed(reentrant):
    from torch.utils.checkpoint import checkpoint

    apply = function(saving, lambda ctx, grad: spoil(ctx.saved_tensors[0][0]))
    with opgen.watch() as report:
        x = torch.ones(3, requires_grad=True)
        checkpoint(
            lambda x: apply(x * 2, torch.zeros(3)), x, use_reentrant=reentrant
        ).sum().backward()
    assert found(report) == [("backward-mutation", "error", "x")]


def test_a_backward_pass_is_checked_though_its_forward_pass_was_not():
    y = function(backward=lambda ctx, grad: spoil(grad))(torch.ones(3, requires_grad=True), None)
    with opgen.watch() as report:
        y.backward(torch.ones(3))
    assert found(report) == [("backward-mutation", "error", None)]


def test_other_namespaces_and_threads_are_left_alone():
    apply = function(lambda ctx, x, state: spoil(x))
    with opgen.watch(__name__[:-1]) as elsewhere, opgen.watch(__name__) as here:
        other = threading.Thread(target=step, args=[apply])
        other.start()
        other.join()
        step(apply)
    assert (elsewhere.checked, here.checked) == ({}, {f"{__name__}::Example": 1})


def test_nothing_is_kept_alive_left_hooked_or_added_to_the_ops(tmp_path):
    hooked = torch.autograd.function.BackwardCFunction, torch.autograd.Function.__base__
    before = [dict(vars(each)) for each in hooked]
    with opgen.watch() as plain:
        step(function(saving))
    with opgen.watch(record=tmp_path / "calls.json") as recorded:
        step(function(saving))
    assert recorded.checked == plain.checked
    with opgen.watch():
        x = torch.ones(3, requires_grad=True) * 2
        storage = weakref.ref(x.untyped_storage())
        function(saving)(x, None).sum().backward()
        del x
        gc.collect()
        assert storage() is None
    assert [dict(vars(each)) for each in hooked] == before


def test_a_program_is_told_the_line_and_keeps_its_results(write, opgen):
    folder = write({"train.py": PROGRAM})
    done = opgen("watch", "--format", "json", "--output", "out.json", "train.py")
    # Both branches get the halved gradient, with or without a watch.
    assert (done.status, done.out) == (1, "[9.0, 3.0, 3.0]\n")
    forward, finding = json.loads((folder / "out.json").read_text())["findings"]
    assert (forward["argument"], "requires_grad_" in forward["reproducer"]) == ("x", True)
    assert (finding["rule"], finding["op"]) == ("backward-mutation", "train::Halve")
    assert "Halve.apply" in (folder / "train.py").read_text().splitlines()[finding["line"] - 1]
    assert "Halve.apply" in finding["reproducer"]
