"""From a call of `ops.NAME` to a kernel: overloads, devices, overriding types and modes."""

import inspect
import pickle
import threading
from typing import NamedTuple

import numpy as np
import pytest

from opgen.runtime import MissingKernelError, Mode

REGISTRY = """
    - func: add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor
      dispatch: {CPU: add, CUDA: on_cuda}
      autogen: add.Tensor_out, add_.Tensor
    - func: add.Scalar(Tensor self, Scalar other, *, Scalar alpha=1) -> Tensor
      dispatch: {CPU: add}
      autogen: add_.Scalar
    - func: show.real(Tensor self, float x, int[2] size=1, *, ScalarType dtype=long) -> str
      dispatch: {CPU: show}
    - func: show.whole(Tensor self, int x) -> str
      dispatch: {CPU: show}
    - func: cat(Tensor[] tensors) -> Tensor
    - func: ones(int size, *, Device? device=None) -> Tensor
      dispatch: {CPU: ones, CUDA: on_cuda}
    - func: bump(Tensor(a!) counts) -> ()
      autogen: bump.functional
"""
KERNELS = """
    def add(self, other, *, alpha): return self + alpha * other
    def on_cuda(*args, **kwargs): return "cuda"
    def show(self, *args, **kwargs): return args, kwargs
    def cat_cpu(tensors): return np.concatenate(tensors)
    def ones(size, *, device): return np.ones(size)
    def bump_cpu(counts): counts += 1
"""
X = np.arange(3.0)


@pytest.fixture
def generated(library):
    return library(REGISTRY, KERNELS)


@pytest.fixture
def ops(generated):
    return generated.ops


def test_picks_the_overload_on_the_first_call_and_on_later_ones(ops):
    out = np.empty(3)
    for alpha in (2, 3):
        assert ops.add(X, X, alpha=alpha).tolist() == (X + alpha * X).tolist()
        assert ops.add(other=alpha, self=X).tolist() == (X + alpha).tolist()
        assert ops.add(X, X, out=out) is out
        assert ops.add(X, 1, out=None).tolist() == [1, 2, 3]


def test_an_exact_fit_wins_and_a_kernel_gets_every_argument(ops):
    for _ in range(2):
        assert ops.show(X, 2) == ((2,), {})
        assert ops.show(X, 2.0) == ((2.0, [1, 1]), {"dtype": np.dtype("int64")})
        (x, size), options = ops.show(X, 2, 5, dtype="float32")
        assert (type(x), size, options["dtype"].name) == (float, [5, 5], "float32")


def test_functional_is_only_called_by_name(ops):
    counts = np.zeros(2)
    assert ops.bump.functional(counts).tolist() == [1, 1]
    assert ops.bump(counts) is None
    assert counts.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda add: add(X), "needs the argument `other`"),
        (lambda add: add([1], X), "`self` must be Tensor, got a list of int"),
        (lambda add: add(X, X, alpha="2"), "`alpha` must be Scalar, got '2'"),
        (lambda add: add(X, X, beta=2), "has no argument `beta`"),
        (lambda add: add(X, X, 2), "takes at most 2 positional"),
        (lambda add: add(X, X, other=X), "got `other` twice"),
        (lambda add: add.Scalar(X, X), "`other` must be Scalar, got ndarray"),
    ],
)
def test_a_wrong_call_names_the_op_the_argument_and_the_overloads(ops, call, reason):
    with pytest.raises(TypeError) as raised:
        call(ops.add)
    first, *listed = str(raised.value).splitlines()
    assert "::add" in first
    assert reason in first
    assert [line.strip() for line in listed] == [op.schema for op in ops.add]


def test_the_arguments_pick_the_library(ops, mock_cupy):
    on_device = mock_cupy.ndarray(X)
    assert ops.add(on_device, on_device) == "cuda"
    assert [ops.ones(1, device=d) for d in ("cuda", "cpu", "cuda:1")] == ["cuda", 1, "cuda"]
    with pytest.raises(TypeError, match=r"`self` is for NumPy .* `other` is for CuPy"):
        ops.add(X, on_device)
    with pytest.raises(TypeError, match="cannot mix"):
        ops.cat([X, on_device])
    with pytest.raises(TypeError, match="`out` is for CuPy"):
        ops.add(X, X, out=on_device)
    with pytest.raises(MissingKernelError, match=r"add\.Scalar has no CUDA kernel"):
        ops.add(on_device, 1)


def test_overrides_go_subclass_first_then_left_to_right_once_each(ops):
    asked = []

    class Declines:
        def __opgen_function__(self, op, types, args, kwargs):
            asked.append((self, op, types))
            return NotImplemented

    class Base(Declines): ...

    class Child(Base): ...

    class Other(Declines): ...

    other, base, child = Other(), Base(), Child()
    with pytest.raises(TypeError, match=r"::cat: .*Other, .*Child, .*Base$"):
        ops.cat([X, other, base, Base(), child])
    assert asked == [(each, ops.cat, (Other, Child, Base)) for each in (other, child, base)]


def test_an_override_gets_the_call_as_it_was_made(ops):
    class Takes(np.ndarray):
        def __opgen_function__(self, op, types, args, kwargs):
            return op, len(args), list(kwargs)

    taker = X.view(Takes)
    assert ops.add(X, X, out=taker) == (ops.add, 2, ["out"])
    assert ops.add.Scalar(taker, other=1) == (ops.add.Scalar, 1, ["other"])
    with pytest.raises(TypeError, match="has no argument `beta`"):
        ops.add(taker, X, beta=1)


def test_a_named_tuple_may_override_and_so_may_a_class_method(ops):
    class Pair(NamedTuple):
        real: object
        imaginary: object

        @classmethod
        def __opgen_function__(cls, op, types, args, kwargs):
            return types

    assert ops.add(X, Pair(X, X)) == ops.cat([X, Pair(X, X)]) == (Pair,)


def test_what_only_looks_like_a_dtype_or_a_generator_is_refused(library):
    ops = library("- func: f(ScalarType? dtype=None, Generator? generator=None) -> ()").ops
    for name, value in {"dtype": "f4,,", "generator": np.random.PCG64(0)}.items():
        with pytest.raises(TypeError, match=f"`{name}` must be"):
            ops.f(**{name: value})


def test_the_mixin_gives_a_wrapper_methods_and_operators(generated):
    class Boxed(generated.TensorMethods):
        def __init__(self, array):
            self.array = array

        def __opgen_function__(self, op, types, args, kwargs):
            return Boxed(op(*(getattr(a, "array", a) for a in args), **kwargs))

    x = same = Boxed(X.copy())
    x += 1
    assert x is same
    results = x.add(x, alpha=2), x + X, X + x, 1 + x
    assert [r.array.tolist() for r in results] == [[3, 6, 9], [1, 3, 5], [1, 3, 5], [2, 3, 4]]
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "text"


def test_the_tables_cover_every_op_with_its_true_signature(generated, ops):
    (overridable,) = generated.get_overridable_functions().values()
    dummies = generated.get_testing_overrides()
    assert generated.get_ignored_functions() == {ops.ones, ops.ones.default}
    assert list(dummies) == overridable
    assert {ops.add, ops.add.Tensor_out, ops.cat, ops.bump.functional} <= set(overridable)
    assert str(inspect.signature(dummies[ops.add.Tensor])) == "(self, other, *, alpha=1)"
    assert str(inspect.signature(dummies[ops.add])) == "(self, other, *, alpha=1, out=None)"
    assert dummies[ops.add](X, X) == -1
    with pytest.raises(TypeError):
        dummies[ops.cat]()


def test_modes_nest_and_see_every_call_of_their_thread(ops):
    seen = []

    class Log(Mode):
        def __opgen_dispatch__(self, op, args, kwargs):
            seen.append((self, op, kwargs))
            return op(*args, **kwargs)

    ops.ones(2)
    with Log() as outer, Log() as inner:
        assert ops.ones(2).tolist() == [1, 1]
        elsewhere = threading.Thread(target=ops.ones, args=(2,))
        elsewhere.start()
        elsewhere.join()
    ops.ones(2)
    assert seen == [(mode, ops.ones.default, {"device": None}) for mode in (inner, outer)]


def test_a_mode_outlives_a_kernels_error(ops):
    calls = []

    class Count(Mode):
        def __opgen_dispatch__(self, op, args, kwargs):
            calls.append(op)
            return op(*args, **kwargs)

    with Count():
        with pytest.raises(ValueError, match="broadcast"):
            ops.add(X, X[:2])
        ops.add(X, X)
    assert len(calls) == 2


NAMED = (
    "- func: top(Tensor x, ScalarType dtype=bfloat16) -> (Tensor values, Tensor from)\n"
    "  autogen: top.out",
    '''
    def top_cpu(x, dtype):
        """The largest element, and where it is."""
        return x.max(keepdims=True).astype(dtype), x.argmax(keepdims=True)
    ''',
)


def test_results_have_their_names_and_an_op_has_its_references_docstring(library):
    ops, x = library(*NAMED).ops, np.array([1.0, 5.0])
    for _ in range(2):
        values, _ = result = ops.top(x)
        assert (result.values is values, result.from_[0], values.dtype) == (True, 1, "bfloat16")
    assert ops.top(x, out0=values, out1=np.zeros(1, int)).values is values
    assert pickle.loads(pickle.dumps(result)).from_[0] == 1
    for op in (ops.top, ops.top.default, ops.top.out):
        assert op.__doc__.count("The largest element") == 1
        assert pickle.loads(pickle.dumps(op)) is op


@pytest.mark.torch
def test_a_torch_tensor_is_told_of_torch_ops(library):
    tensor, generated = pytest.importorskip("torch").ones(1), library(*NAMED)
    package = generated.__name__.partition(".")[0]
    advice = f"import {package}.generated.torch_ops, and call torch.ops.{package}.top"
    with pytest.raises(TypeError, match=advice):
        generated.ops.top(tensor)
