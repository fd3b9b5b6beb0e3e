"""Generated ops under PyTorch's autograd and autocast."""

import importlib
import subprocess
import sys
import warnings

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch
compiles = pytest.mark.skipif(not hasattr(torch.Tag, "inplace"), reason="needs a newer PyTorch")

REGISTRY = """
    - func: mul(Tensor self, Tensor other, *, float by=1.0) -> Tensor
      tags: pointwise
      autogen: mul.out, mul_
      derivatives:
        self: mul(grad, other, by=by)
        other: mul(grad, self, by=by)
    - func: square_(Tensor(a!) self) -> Tensor(a!)
      autogen: square, square.out
      derivatives: {self: "mul(grad, self, by=2)"}
    - func: exp(Tensor! result, Tensor x) -> ()
      autogen: exp.new, exp.functional
      derivatives: {x: "mul(grad, result)"}
    - func: negate.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)
      autogen: negate
      derivatives: {x: negate(grad)}
    - func: noisy(Tensor self, Tensor(a!) noise) -> Tensor
      autogen: noisy_, noisy.functional
      derivatives: {self: "mul(grad, noise)", noise: non_differentiable}
    - func: accumulate(Tensor! out, Tensor x) -> ()
      derivatives: {x: grad}
    - func: add_up(Tensor! out, Tensor x) -> ()
      derivatives: {out: grad, x: grad}
    - func: track(Tensor x, Tensor! total) -> Tensor
      derivatives: {x: grad}
    - func: with_square(Tensor x) -> (Tensor cube, Tensor square)
      derivatives: {x: 3 * grad * square}
    - func: mean(Tensor x, Tensor shift) -> (Tensor mean, Tensor copy)
      output_differentiability: [true, false]
      derivatives: {x: "spread(grad / x.numel(), x.shape)", shift: non_differentiable}
    - func: spread(Tensor x, SymInt[] size) -> Tensor
    - func: pair(Tensor x, Tensor? y) -> (Tensor same, Tensor scaled, Tensor constant)
      derivatives: {x: "pair_backward(grad_same, grad_scaled, y)"}
    - func: pair_backward(Tensor first, Tensor second, Tensor? y) -> Tensor
    - func: triple(Tensor[] xs) -> Tensor[]
      derivatives: {xs: triple(grad)}
    - func: cumsum(Tensor self, int dim) -> Tensor
      autogen: cumsum_
    - func: running_total(Tensor x) -> Tensor
    - func: median(Tensor x) -> float
    - func: fill(Tensor! out, Tensor x) -> ()
    - func: project(Tensor x, Tensor weight) -> Tensor
      autocast: low
      dispatch: {CPU: first}
    - func: as_given(Tensor x, Tensor weight) -> Tensor
      autocast: none
      dispatch: {CPU: first}
"""
KERNELS = """
    def mul_cpu(self, other, *, by): return np.asarray(self * other * by)
    def square__cpu(self): self *= self; return self
    def exp_cpu(result, x): result[...] = np.exp(x)
    def negate_out_cpu(x, *, out): return np.negative(x, out=out)
    def noisy_cpu(self, noise): noise[...] = 3; return self * noise
    def accumulate_cpu(out, x): out += x
    def add_up_cpu(out, x): out += x
    def track_cpu(x, total): total += x; return x.copy()
    def with_square_cpu(x): return x**3, x**2
    def mean_cpu(x, shift): return x.mean() + shift, x.copy()
    def spread_cpu(x, size): return np.full(size, x)
    def pair_cpu(x, y): return x.copy(), x * (2 if y is None else y), x.copy()
    def pair_backward_cpu(first, second, y): return first + second * (2 if y is None else y)
    def triple_cpu(xs): return [3 * x for x in xs]
    def cumsum_cpu(self, dim): require_dtype(FLOATING, self=self); return self.cumsum(dim)
    def running_total_cpu(x): return np.cumsum(x[x > 0].astype(np.uint8))
    def median_cpu(x): return float(np.median(x))
    def fill_cpu(out, x): out[...] = x
    def first(x, weight): return x.copy()
"""


@pytest.fixture
def ops(library):
    package = library(REGISTRY, KERNELS).__name__
    importlib.import_module(f"{package}.torch_ops")
    return getattr(torch.ops, package.partition(".")[0])


def leaf(*shape):
    return (
        torch.linspace(0.5, 2, torch.Size(shape).numel()).double().reshape(shape).requires_grad_()
    )


def every_form(ops, x, y):
    into, view_of = torch.zeros_like(x), x * 1
    ops.exp(into, x)
    ops.exp(into[1], y)  # It has a history by now.
    ops.add_up(into, x)
    ops.square_(view_of[1:])
    twice = x * 1
    return (
        ops.mul(x, y, by=3.0),
        ops.mul_(x * 1, y),
        ops.mul_(twice, twice),
        ops.square(x),
        view_of,
        into,
        ops.exp.new(x),
        ops.exp.functional(torch.zeros_like(x), x),
        ops.negate(x),
        ops.noisy_(x * 1, torch.zeros_like(x)),
        ops.noisy.functional(x, torch.zeros_like(x))[0],
        ops.pair(x, None)[1],
        *ops.triple([x, y, x.detach()])[:2],
    )


def test_every_form_has_its_entrys_gradient(ops):
    assert torch.autograd.gradcheck(lambda *xy: every_form(ops, *xy), [leaf(2, 3), leaf(3)])


def test_a_formula_is_itself_differentiable(ops):
    assert torch.autograd.gradgradcheck(lambda x, y: ops.square_(ops.mul(x, y)), [leaf(3), leaf(3)])


@compiles
def test_inductor_gives_the_same_gradients_and_raises_only_in_the_backward_pass(ops):
    def loss(x, y):
        return sum((index * value).sum() for index, value in enumerate(every_form(ops, x, y), 1))

    inputs = leaf(2, 3), leaf(3)
    grads = [
        torch.autograd.grad(f(*inputs), inputs) for f in (torch.compile(loss, fullgraph=True), loss)
    ]
    torch.testing.assert_close(*grads)
    total = torch.compile(lambda x: ops.cumsum(x, 0), fullgraph=True)(leaf(3))
    with pytest.raises(NotImplementedError, match="`derivatives:`"):
        total.sum().backward()


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_after_a_graph_break_a_kernel_still_runs_on_numpy(ops, mode):
    torch.compiler.reset()
    compiled = torch.compile(lambda x: (ops.running_total(x), ops.median(x)), backend="aot_eager")
    with mode():
        total, median = compiled(torch.tensor([1.0, -2, 200, 100]))
    assert (total.tolist(), median) == ([1, 201, 301], 50.5)


@compiles
@pytest.mark.slow
def test_a_changed_formula_is_not_served_from_the_compilers_cache(write, regenerate):
    script = """
import generated.torch_ops, torch
x = torch.ones(1, requires_grad=True)
torch.compile(lambda x: torch.ops.generated.f(x))(x).backward(x.detach())
print(x.grad.item())
"""
    for by in (2, 5):
        entry = (
            f"- func: f(Tensor x, float by=1.0) -> Tensor\n  derivatives:\n    x: f(grad, {by}.0)"
        )
        root = write({"registry/a.yaml": entry, "kernels/a.py": "def f_cpu(x, by): return x * by"})
        regenerate()
        assert float(subprocess.check_output([sys.executable, "-Bc", script], cwd=root)) == by


def test_what_is_marked_has_no_history(ops):
    noise, x, shift = torch.zeros(3), leaf(4), leaf()
    assert ops.noisy(leaf(3), noise).grad_fn.name() == "NoisyBackward"
    assert (noise.tolist(), noise.requires_grad) == ([3] * 3, False)
    mean, copy = ops.mean(x, shift)
    assert (copy.requires_grad, mean.grad_fn.saved_tensors) == (False, ())
    mean.backward()
    assert (x.grad.tolist(), shift.grad) == ([0.25] * 4, None)


@compiles
def test_compiled_code_refuses_a_dropped_gradient_only_if_one_arrives(ops):
    compiled, x = torch.compile(ops.with_square, backend="aot_eager", fullgraph=True), leaf(3)
    assert torch.equal(torch.autograd.grad(compiled(x)[0].sum(), x)[0], 3 * x**2)
    with pytest.raises(NotImplementedError, match=r"`grad_square`.*`output_differentiability:`"):
        compiled(x)[1].sum().backward()


def test_torch_func_gives_what_autograd_gives(ops):
    def loss(x, y):
        return sum((index * value).sum() for index, value in enumerate(every_form(ops, x, y), 1))

    xs, y = leaf(2, 2, 3), leaf(3)
    rows = [x.detach().requires_grad_() for x in xs]
    expected = [
        *map(
            torch.stack, zip(*(torch.autograd.grad(loss(x, y), (x, y)) for x in rows), strict=True)
        )
    ]
    per_sample = torch.vmap(torch.func.grad(loss, (0, 1)), (0, None))
    torch.testing.assert_close(per_sample(xs, y), expected)
    torch.testing.assert_close(
        torch.autograd.grad(torch.vmap(loss, (0, None))(xs, y).sum(), xs)[0], expected[0]
    )
    pulled = torch.func.vjp(loss, xs[0], y)[1](torch.tensor(1.0).double())
    torch.testing.assert_close(pulled, [each[0] for each in expected])


def test_nested_transforms_give_second_derivatives(ops):
    x = leaf(3)
    hessian = torch.func.jacrev(torch.func.grad(lambda x: ops.square_(ops.mul(x, x)).sum()))(x)
    torch.testing.assert_close(hessian, torch.diag(12 * x**2))


def test_a_transform_refuses_a_write_to_a_tensor_from_outside_it(ops):
    outside = torch.zeros(3).double()
    with pytest.raises(RuntimeError, match="captured"):
        torch.func.grad(lambda x: written(ops.add_up, outside, x).sum())(leaf(3))
    with pytest.raises(RuntimeError, match="vmap"):
        torch.vmap(lambda x: written(ops.add_up, outside, x))(leaf(2, 3).detach())
    assert not outside.any()


def written(op, target, *others):
    op(target, *others)
    return target


@pytest.mark.parametrize(
    "call",
    [
        lambda ops, x: ops.cumsum(x, 0),
        lambda ops, x: ops.cumsum_(x * 1, 0),
        lambda ops, x: written(ops.fill, torch.zeros_like(x), x),
        lambda ops, x: written(ops.fill, x * 1, torch.zeros_like(x)),
        lambda ops, x: ops.pair(torch.ones_like(x), x)[1],
        lambda ops, x: written(ops.accumulate, x * 1, torch.zeros_like(x)),
        lambda ops, x: written(lambda total: ops.track(x, total), torch.zeros_like(x)),
        lambda ops, x: ops.track(x.detach(), x * 1),
        lambda ops, x: ops.with_square(x)[1],
        lambda ops, x: torch.autograd.grad(ops.with_square(x)[0].sum(), x, create_graph=True)[0],
    ],
)
def test_with_no_formula_the_backward_pass_raises_and_names_the_key(ops, call):
    x = leaf(3)
    loss = (call(ops, x) + x).sum()
    with pytest.raises(NotImplementedError, match=r"has no gradient .*`derivatives:`"):
        loss.backward()


def test_a_missing_gradient_that_is_not_asked_for_does_not_raise(ops):
    x, y = leaf(3), leaf(3)
    assert torch.equal(torch.autograd.grad(ops.pair(x, y)[1].sum(), x)[0], y)


def test_what_pytorchs_own_ops_refuse_is_refused(ops):
    x = leaf(3)
    for call in (lambda: ops.square(x, out=x.detach()), lambda: ops.negate(x.detach(), out=x * 1)):
        with pytest.raises(RuntimeError, match=r"out=\.\.\. arguments don't support"):
            call()
    with pytest.raises(RuntimeError, match="a leaf Variable"):
        ops.square_(x)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(ops.square, (x.detach(),), (x.detach(),))


def test_register_autograd_replaces_the_error_for_the_op_and_its_variants(ops):
    with warnings.catch_warnings(action="error"):
        torch.library.register_autograd(
            ops.cumsum.default, lambda ctx, grad: (grad.flip(0).cumsum(0).flip(0), None)
        )
    x = leaf(3)
    for total in (ops.cumsum(x, 0), ops.cumsum_(x * 1, 0)):
        assert torch.autograd.grad((total + x).sum(), x)[0].tolist() == [4, 3, 2]


def test_autocast_policies(ops):
    low, full = torch.ones(3, dtype=torch.bfloat16), torch.ones(3)
    with torch.autocast("cpu", torch.bfloat16):
        assert ops.project(full, full).dtype == ops.as_given(low, full).dtype == low.dtype
        assert ops.project(full.double(), full).dtype == torch.float64
        assert ops.noisy(low, full.clone()).dtype == full.dtype
        assert ops.mul_(low, full) is low
        with pytest.raises(TypeError, match="autocast: float32"):
            ops.cumsum(low, 0)
    assert ops.project(full, full).dtype == full.dtype
