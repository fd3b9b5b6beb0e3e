"""What each derived variant promises its caller."""

import numpy as np
import pytest

REGISTRY = """
    - func: flip(Tensor self, Tensor(a!) calls) -> Tensor
      autogen: flip.functional, flip.out, flip_
    - func: scale_(Tensor(a!)[] self, Tensor(b!)? total, float by) -> ()
      autogen: scale, scale.out
    - func: halves(Tensor! out_low, Tensor! out_high, Tensor input) -> ()
      autogen: halves.functional, halves.new, halves.out
    - func: copy(Tensor! result, Tensor input) -> ()
      autogen: copy.new, copy.out, copy_
    - func: extremes(Tensor x) -> (Tensor low, int count, Tensor high)
      autogen: extremes.out
    - func: square.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)
      autogen: square
    - func: >-
        ones(int[] size, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None,
        bool? pin_memory=None) -> Tensor
      autogen: ones.out
"""
KERNELS = """
    def flip_cpu(self, calls):
        calls += 1
        return self[::-1].copy()
    def scale__cpu(self, total, by):
        for tensor in self:
            tensor *= by
        if total is not None:
            total += 1
    def halves_cpu(out_low, out_high, input):
        out_low[...], out_high[...] = np.split(input, 2)
    def halves_shape(input):
        return (Shaped([input.shape[0] // 2], input.dtype),) * 2
    def copy_cpu(result, input):
        for index in range(len(input)):
            result[index] = input[index]
    def extremes_cpu(x): return x.min(), x.size, x.max()
    def square_out_cpu(x, *, out): return np.square(x, out=out)
    def ones_cpu(size, *, dtype, layout, device, pin_memory): return np.ones(size, dtype)
"""


@pytest.fixture
def ops(library):
    return library(REGISTRY, KERNELS).ops


def test_functional_returns_the_results_then_the_new_values(ops):
    calls = np.zeros(1)
    result, new_calls = ops.flip.functional(np.arange(3), calls)
    assert (result.tolist(), new_calls.tolist(), calls.tolist()) == ([2, 1, 0], [1], [0])


def test_functional_keeps_views_of_one_buffer_apart(ops):
    buffer = np.arange(6.0)
    new, total = ops.scale([buffer[:2], buffer[2:4], buffer[3:]], None, 10)
    assert [part.tolist() for part in new] == [[0, 10], [20, 30], [30, 40, 50]]
    assert (total, buffer.tolist()) == (None, [0, 1, 2, 3, 4, 5])


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((1, 3)), ValueError, r"`out` has shape \(1, 3\), but the result has \(3,\)"),
        (np.zeros(3, "float32"), TypeError, "`out` has dtype float32, but the result has float64"),
        (np.broadcast_to(np.zeros(1), 3), ValueError, "`out` is broadcast"),
        (np.frombuffer(bytes(24)), ValueError, "`out` is read-only"),
    ],
)
def test_out_is_checked_before_anything_is_written(ops, out, error, message):
    calls = np.zeros(1)
    with pytest.raises(error, match=rf"flip\.out: {message}"):
        ops.flip(np.arange(3.0), calls, out=out)
    assert not out.any()
    assert not calls.any()


def test_one_array_cannot_be_two_destinations(ops):
    both = np.zeros(4)
    with pytest.raises(ValueError, match="`out0` and `out1` share memory"):
        ops.halves(np.arange(4.0), out0=both[:2], out1=both[:2])
    ops.halves(np.arange(4.0), out0=both[::2], out1=both[1::2])
    assert both.tolist() == [0, 2, 1, 3]


def test_out_may_interleave_but_not_overlap_itself(ops):
    def out(*strides):
        return np.lib.stride_tricks.as_strided(np.zeros(99, "int8"), (3, 2), strides)

    x = np.arange(6, dtype="int8").reshape(3, 2)
    assert ops.copy(x, out=out(2, 3)).tolist() == x.tolist()
    for strides in ((1, 1), (0, 40)):
        with pytest.raises(ValueError, match="overlaps itself"):
            ops.copy(x, out=out(*strides))


def test_no_out_is_written_if_a_later_one_is_wrong(ops):
    good = np.zeros(2)
    with pytest.raises(ValueError, match=r"`out\[1\]` has shape"):
        ops.scale([np.ones(2), np.ones(2)], None, 2, out=[good, np.zeros(3)])
    with pytest.raises(ValueError, match="`out` has 1 tensors, but the result has 2"):
        ops.scale([np.ones(2), np.ones(2)], None, 2, out=[good])
    assert not good.any()


def test_out_honours_strides_and_keeps_the_ops_other_writes(ops):
    buffer, calls = np.zeros(6), np.zeros(1)
    ops.flip(np.arange(1.0, 4), calls, out=buffer[::-2])
    assert (buffer.tolist(), calls.tolist()) == ([0, 1, 0, 2, 0, 3], [1])


def test_out_may_overlap_an_input_even_where_the_kernel_cannot_bear_that(ops):
    buffer = np.arange(5)
    ops.copy(buffer[:-1], out=buffer[1:])
    assert buffer.tolist() == [0, 0, 1, 2, 3]


def test_in_place_returns_its_argument(ops):
    x = np.arange(3)
    assert ops.flip_(x, np.zeros(1)) is x
    assert ops.copy_(x) is x
    assert x.tolist() == [2, 1, 0]


def test_destination_first_has_three_forms(ops):
    x, low, high = np.arange(4), np.zeros(2, int), np.zeros(2, int)
    for halves in (ops.halves(x), ops.halves.functional(low, high, x)):
        assert [half.tolist() for half in halves] == [[0, 1], [2, 3]]
    assert not high.any()
    ops.halves(x, out0=low, out1=high)
    assert high.tolist() == [2, 3]


def test_a_guessed_destination_names_the_shape_function_to_write(ops):
    with pytest.raises(TypeError, match=r"(?s)has dtype int8.*shape function `copy_shape`"):
        ops.copy(np.ones(2), out=np.zeros(2, "int8"))


def test_a_destination_is_made_on_the_device_of_the_inputs(library, mock_cupy):
    registry = "- func: f(Tensor! result, Tensor x) -> ()\n  autogen: f.new"
    ops = library(registry, "def f_cpu(result, x): pass\ndef f_cuda(result, x): pass").ops
    mock_cupy.zeros = lambda shape, dtype: mock_cupy.entered[-1]
    x = mock_cupy.ndarray(np.ones(2))
    assert ops.f.new(x) is x.device


def test_a_kernel_runs_on_the_one_device_of_its_arguments(library, mock_cupy):
    kernels = "import sys\ndef f_cuda(x, y): return sys.modules['cupy'].entered[-1]"
    ops = library("- func: f(Tensor x, Tensor y) -> Tensor", f"{kernels}\nf_cpu = max").ops
    first, second = (mock_cupy.ndarray(np.ones(2)) for _ in range(2))
    second.device = type(first.device)()
    second.device.id = 1
    assert (ops.f(first, first).id, ops.f(second, second).id) == (0, 1)
    with pytest.raises(ValueError, match="cannot mix devices: cuda:0 and cuda:1"):
        ops.f(first, second)


def test_a_pointwise_kernel_too_refuses_one_array_as_two_destinations(library):
    registry = "- func: f(Tensor x) -> (Tensor s, Tensor c)\n  tags: pointwise\n  autogen: f.out"
    kernels = "from opgen.runtime import Pointwise\nf_cpu = max\nf_cuda = Pointwise('s = c = x;')"
    both = np.zeros(2)
    with pytest.raises(ValueError, match="share memory"):
        library(registry, kernels).ops.f.out.on_host(np.ones(2), out0=both, out1=both)


def test_a_written_keyword_argument_keeps_its_value(library):
    registry = "- func: f(Tensor x, *, Tensor(a!) total) -> Tensor\n  autogen: f.functional"
    ops = library(registry, "def f_cpu(x, *, total):\n    total += x\n    return -x").ops
    total = np.array([10])
    assert ops.f.functional(np.array([1]), total=total) == (-1, 11)
    assert total == 10


def test_other_results_are_returned_beside_out(ops):
    low, high = np.zeros(()), np.zeros(())
    assert ops.extremes(np.array([4.0, 9, 2]), out0=low, out2=high) == 3
    assert (low, high) == (2, 9)


def test_functional_from_out(ops):
    assert ops.square(np.arange(3)).tolist() == [0, 1, 4]


def test_a_factory_takes_its_options_from_out(ops):
    assert ops.ones([2], out=np.zeros(2, "int8")).tolist() == [1, 1]


@pytest.mark.torch
def test_every_variant_is_a_torch_op_with_a_true_fake(library):
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tag, "inplace"):
        pytest.skip("needs a newer PyTorch")
    generated = library(REGISTRY, KERNELS)
    __import__(f"{generated.__name__}.torch_ops")
    ops = getattr(torch.ops, generated.__name__.partition(".")[0])
    x, half, one = torch.arange(4.0), torch.zeros(2), torch.zeros(())
    calls = [
        (ops.flip.functional, (x, one), {}),
        (ops.flip.out, (x, one), {"out": x.clone()}),
        (ops.scale.default, ([x, half], one, 2.0), {}),
        (ops.scale.out, ([x], None, 2.0), {"out": [x.clone()]}),
        (ops.halves.new, (x,), {}),
        (ops.halves.out, (x,), {"out0": half, "out1": half.clone()}),
        (ops.copy_.default, (x,), {}),
        (ops.square.default, (x,), {}),
        (ops.ones.default, ([2],), {"dtype": torch.int8}),
        (ops.ones.out, ([2],), {"out": half}),
    ]
    for op, args, kwargs in calls:
        assert set(torch.library.opcheck(op, args, kwargs).values()) == {"SUCCESS"}


@pytest.mark.torch
@pytest.mark.parametrize(
    ("schema", "returned"),
    [
        ("(Tensor! x, int n) -> Tensor!", "x"),
        ("(Tensor(a!) x, int n) -> Tensor!", "x"),
        ("(Tensor! x, int mode) -> Tensor!", "x"),
        ("(Tensor! x, int n) -> Tensor[]", "[-x, x * 2]"),
        ("(Tensor! x, int n) -> (Tensor, int)", "-x, n"),
        ("(Tensor! x, int mode) -> ()", "None"),
        ("(Tensor(a!) x, int dispatch_key) -> Tensor(a!)", "x"),
    ],
)
def test_a_write_that_pytorch_cannot_functionalize_alone_compiles(library, schema, returned):
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tag, "inplace"):
        pytest.skip("needs a newer PyTorch")
    kernels = f"def f_cpu(x, n):\n    x += n\n    return {returned}\n"
    kernels += "def f_shape(x, n): return x, n" * schema.endswith("int)")
    generated = library(f"- func: f{schema}", kernels)
    __import__(f"{generated.__name__}.torch_ops")
    op = getattr(torch.ops, generated.__name__.partition(".")[0]).f.default
    torch._dynamo.reset()
    compiled = torch.compile(lambda x: op(x, 2), fullgraph=True, backend="aot_eager")
    ours, theirs = torch.ones(2), torch.ones(2)
    torch.testing.assert_close(compiled(ours), op(theirs, 2))
    assert ours.tolist() == [3, 3]
    torch.library.opcheck(op, (ours, 2), test_utils="test_schema")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("returns", "value"),
    [("Tensor", "x[x > 0]"), ("Tensor", "np.unique(x)"), ("int", "x.argmax()")],
)
def test_a_fake_kernel_does_not_guess_at_what_depends_on_data(library, returns, value):
    torch = pytest.importorskip("torch")
    generated = library(f"- func: hits(Tensor x) -> {returns}", f"def hits_cpu(x): return {value}")
    __import__(f"{generated.__name__}.torch_ops")
    hits = getattr(torch.ops, generated.__name__.partition(".")[0]).hits
    assert hits(torch.tensor([2])) == (0 if returns == "int" else 2)
    why = "needs the shape function `hits_shape`" if returns == "int" else "data.dependent"
    with pytest.raises(RuntimeError, match=why):
        hits(torch.ones(3, device="meta"))


@pytest.mark.torch
@pytest.mark.parametrize(
    "view",
    [
        "x.T[1:, None]",
        "np.moveaxis(x, 0, -1).swapaxes(0, 1).diagonal()",
        "np.broadcast_to(np.expand_dims(x[0].ravel(), 0), (2, 4))",
        "np.lib.stride_tricks.sliding_window_view(x[1], 2)",
    ],
)
def test_a_views_fake_has_the_real_ones_layout(library, view):
    torch = pytest.importorskip("torch")
    generated = library("- func: v(Tensor(a) x) -> Tensor(a)", f"def v_cpu(x): return {view}")
    __import__(f"{generated.__name__}.torch_ops")
    op = getattr(torch.ops, generated.__name__.partition(".")[0]).v
    real, fake = (op(torch.ones(4, 4, device=device)[1:]) for device in ("cpu", "meta"))
    layouts = [
        (t.shape, t.squeeze().stride(), t.storage_offset(), t._is_view()) for t in (real, fake)
    ]
    assert layouts[0] == layouts[1]
