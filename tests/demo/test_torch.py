"""The demo library as PyTorch ops, beside PyTorch's own."""

from functools import reduce
from pathlib import Path

import numpy as np
import pytest

from opgen.runtime.arrays import map_leaves
from opgen.runtime.parameters import REQUIRED
from opgen.sources.project import load_project
from opgen.sources.registry import read_registry

torch = pytest.importorskip("torch")
exchange = pytest.importorskip("opgen.runtime.pytorch.exchange")
pytestmark = pytest.mark.torch
compiles = pytest.mark.skipif(not hasattr(torch.Tag, "inplace"), reason="needs a newer PyTorch")

PROJECT = load_project(Path(__file__).parents[2])
REGISTRY = read_registry(PROJECT.registry, PROJECT)
NAMES = sorted(op.schema.full_name for op in (*REGISTRY.ops, *REGISTRY.derived))
# The binary bitwise ops differ in their kernels alone, so one stands for all in the slow tests.
DISTINCT = [n for n in NAMES if not any(w in n for w in ("and", "xor", "shift")) or n == "rand"]


def overload(namespace, name):
    return reduce(getattr, [*name.split("."), "default"][:2], namespace)


@pytest.fixture
def tensors(overloads, sample):
    def convert(value):
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    def arguments(name, **options):
        args, kwargs = sample(overloads[name], **options)
        return map_leaves(convert, args), {k: map_leaves(convert, v) for k, v in kwargs.items()}

    return arguments


class Calls(torch.nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, args, kwargs):
        return self.op(*args, **kwargs)


def demo_nodes(graph):
    return [node.target for node in graph.nodes if str(node.target).startswith("demo.")]


def assert_same(actual, expected):
    if expected is None or isinstance(expected, bool | int | float):
        assert actual == expected
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected)
    else:
        values = [v.values() if isinstance(v, dict) else v for v in (actual, expected)]
        for pair in zip(*values, strict=True):
            assert_same(*pair)


@pytest.mark.parametrize("name", [n for n in NAMES if n.startswith(("bitwise", "__"))])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64"])
def test_bitwise_ops_agree_with_aten(demo, tensors, name, dtype):
    renamed = name.replace("__invert__", "bitwise_not")
    if "shift" in name and name.startswith("bitwise"):
        renamed = name.replace(".Scalar", ".Tensor_Scalar")
    ours, theirs = tensors(name, integer=dtype), tensors(name, integer=dtype)
    result = overload(demo, name)(*ours[0], **ours[1])
    expected = overload(torch.ops.aten, renamed)(*theirs[0], **theirs[1])
    assert_same((result, ours), (expected, theirs))


@pytest.mark.parametrize("name", ["__lshift__", "__rshift__"])
def test_shifts_past_the_width_agree_with_aten(demo, name):
    values = torch.tensor([[-5], [5]], dtype=torch.int16)
    counts = torch.tensor([-1, 15, 16, 99], dtype=torch.int16)
    assert_same(getattr(demo, name)(values, counts), getattr(values, name)(counts))


@pytest.mark.parametrize("training", [False, True])
def test_rrelu_agrees_with_aten(demo, training):
    x = torch.linspace(-3, 3, 25)
    ours, theirs = torch.zeros(25), torch.zeros(25)
    # With equal bounds, the two random streams cannot show.
    bounds = (0.25, 0.25) if training else (0.1, 0.4)
    result = demo.rrelu_with_noise(x, ours, *bounds, training)
    expected = torch.ops.aten.rrelu_with_noise(x, theirs, *bounds, training)
    assert_same((result, ours), (expected, theirs))


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_agrees_with_aten(demo, tensors, training):
    ours, (x, weight, bias, mean, var, *_) = (
        tensors("batch_norm", training=training)[0] for _ in range(2)
    )
    expected = torch.nn.functional.batch_norm(x, mean, var, weight, bias, training)
    assert_same((demo.batch_norm(*ours), ours[3:5]), (expected, (mean, var)))


def test_fused_add_rms_norm_agrees_with_its_parts(demo, tensors):
    (result, x, residual, weight, eps), _ = tensors("fused_add_rms_norm")
    total = x + residual
    demo.fused_add_rms_norm(result, x, residual, weight, eps)
    assert_same((result, residual), (torch.rms_norm(total, (7,), weight, eps), total))


def test_fused_sgd_agrees_with_torch_optim(demo, tensors):
    (params, grads, _), options = tensors("fused_sgd_")
    buffers, theirs = [torch.zeros_like(p) for p in params], [p.clone() for p in params]
    optimizer = torch.optim.SGD(theirs, **options)
    for param, grad in zip(theirs, grads, strict=True):
        param.grad = grad.clone()
    for _ in range(3):
        optimizer.step()
        demo.fused_sgd_(params, grads, buffers, **options)
    assert_same(params, theirs)


def test_masked_fill_agrees_with_aten(demo, tensors):
    (x, mask, value), _ = tensors("masked_fill_")
    expected = x.masked_fill(mask, value)
    assert demo.masked_fill_(x, mask, value) is x
    assert_same(x, expected)


def test_narrow_is_the_view_that_aten_gives(demo):
    x = torch.arange(40.0).reshape(5, 8)[1:].t()
    ours, theirs = demo.narrow(x, 0, -3, 2), x.narrow(0, -3, 2)
    assert ours.is_set_to(theirs)


def test_random_ops_follow_torchs_seed_and_generators(demo):
    def draw(seed, **options):
        torch.manual_seed(seed)
        return demo.rand([1000], **options)

    assert torch.equal(draw(1), draw(1))
    assert not torch.equal(draw(1), draw(2))
    first, second = (draw(s, generator=torch.Generator().manual_seed(7)) for s in (1, 2))
    assert torch.equal(first, second)
    assert abs(first.mean() - 0.5) < 0.05
    assert draw(1, dtype=torch.float16).dtype == torch.float16


def test_a_factory_op_never_answers_on_another_device(demo):
    made = demo.rand([2, 3], device="meta")
    assert (made.device.type, made.shape) == ("meta", (2, 3))
    with pytest.raises(NotImplementedError, match="no kernel for the device xpu"):
        demo.rand([2], device="xpu")


def test_a_call_that_draws_nothing_leaves_the_generator_alone(demo):
    before = torch.get_rng_state()
    demo.rrelu_with_noise(torch.ones(3), torch.ones(3))
    assert torch.equal(torch.get_rng_state(), before)


def test_kernels_write_through_strides_with_no_copy_and_no_lasting_mark(demo):
    base = torch.zeros(4, 4, dtype=torch.int64)
    demo.bitwise_or_(base[::2, 1:].t(), 5)
    assert base.tolist() == [[0, 5, 5, 5], [0] * 4] * 2
    base.resize_(100)


def test_autograd_learns_of_a_write(demo):
    x = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * x).sum()
    demo.masked_fill_(x, torch.ones(3, dtype=torch.bool), 2.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_a_tensor_and_its_array_share_their_memory_in_any_dtype(demo, name):
    x = torch.arange(12.0).reshape(3, 4).to(getattr(torch, name)).t()
    array = exchange.as_array(x)
    assert (array.dtype.name, array.ctypes.data) == (name, x.data_ptr())
    assert array.astype(complex).tolist() == x.to(torch.complex128).tolist()
    back = exchange.as_tensor(array.T)
    assert (back.dtype, back.data_ptr()) == (x.dtype, x.data_ptr())
    assert demo.narrow(x, 0, 1, 2).is_set_to(x.narrow(0, 1, 2))


def test_a_dtype_that_no_array_has_is_refused(demo):
    with pytest.raises(TypeError, match=r"cannot take torch\.bits8"):
        demo.gelu(torch.empty(3, dtype=torch.bits8))


@compiles
@pytest.mark.parametrize("name", DISTINCT)
def test_opcheck_passes(demo, tensors, name):
    outcome = torch.library.opcheck(overload(demo, name), *tensors(name, training=True))
    assert set(outcome.values()) == {"SUCCESS"}


@compiles
@pytest.mark.parametrize("name", DISTINCT)
def test_an_op_is_one_node_under_fx_export_and_compile(demo, tensors, name):
    op, graphs = overload(demo, name), []

    def backend(graph, inputs):
        graphs.append(graph.graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    ours, theirs = tensors(name, training=True), tensors(name, training=True)
    torch.manual_seed(0)
    result = torch.compile(Calls(op), fullgraph=True, backend=backend)(*ours)
    torch.manual_seed(0)
    assert_same((result, ours), (op(*theirs[0], **theirs[1]), theirs))
    graphs.append(torch.export.export(Calls(op), ours).graph)
    graphs.append(torch.fx.symbolic_trace(lambda first: op(first, *ours[0][1:], **ours[1])).graph)
    assert [demo_nodes(graph) for graph in graphs] == [[op]] * 3


@compiles
def test_inductor_keeps_every_write_and_every_draw(demo):
    def step(x, noise, flags):
        y = x * 2
        demo.rrelu_with_noise_(y, noise, 0.25, 0.25, True)
        demo.narrow(y[1:], 1, 1, 2).add_(100)
        demo.narrow(noise, 0, 0, 1).mul_(3)
        demo.__ior__(flags, 8)
        z = demo.bitwise_xor(flags, flags + 1, out=torch.empty_like(flags))
        return y + noise, z, (demo.rand([64]) == demo.rand([64])).all()

    def arguments():
        return torch.linspace(-1, 1, 12).reshape(3, 4), torch.zeros(5, 4)[2:], torch.arange(4)

    ours, theirs = arguments(), arguments()
    assert_same((torch.compile(step, fullgraph=True)(*ours), ours), (step(*theirs), theirs))


@compiles
def test_inductor_takes_every_op_with_its_defaults_and_without(demo, overloads, tensors):
    def calls():
        others = {"training": True, "lower": 0.25, "upper": 0.25, "eps": 0.5, "momentum": 0.5}
        others |= {"dim": 1, "approximate": True}
        for name in sorted({*DISTINCT} - {"rand"}):
            args, kwargs = tensors(name, **others)
            yield overload(demo, name), args, kwargs
            args, kwargs = tensors(name)
            required = [p for p in overloads[name].parameters[: len(args)] if p.default is REQUIRED]
            if len(required) < len(args):
                yield overload(demo, name), args[: len(required)], kwargs

    ops = [op for op, _, _ in calls()]

    def run_all(arguments):
        return [op(*args, **kwargs) for op, (args, kwargs) in zip(ops, arguments, strict=True)]

    ours, theirs = ([call[1:] for call in calls()] for _ in range(2))
    assert_same((torch.compile(run_all, fullgraph=True)(ours), ours), (run_all(theirs), theirs))


@compiles
def test_a_factory_op_takes_a_traced_size(demo):
    class EdgeDropout(torch.nn.Module):
        def forward(self, row):
            return demo.rand([row.size(0)]) >= 0.5

    graphs = []

    def backend(graph, inputs):
        graphs.append(graph.graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    traced = torch.fx.symbolic_trace(EdgeDropout())
    sizes = {"row": {0: torch.export.Dim("edges")}}
    exported = torch.export.export(EdgeDropout(), (torch.arange(5),), dynamic_shapes=sizes)
    compiled = torch.compile(EdgeDropout(), fullgraph=True, dynamic=True, backend=backend)
    for module in (traced, exported.module(), compiled):
        assert [module(torch.arange(size)).shape for size in (6, 9)] == [(6,), (9,)]
    assert [len(demo_nodes(g)) for g in (traced.graph, exported.graph, *graphs)] == [1, 1, 1]
