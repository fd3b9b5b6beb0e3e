"""Random ops, views and data-dependent sizes behave as PyTorch's own do."""

import importlib

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch
compiles = pytest.mark.skipif(not hasattr(torch.Tag, "inplace"), reason="needs a newer PyTorch")

REGISTRY = """
    - func: noise(SymInt[] size, *, Generator? generator=None) -> Tensor
      tags: nondeterministic_seeded
    - func: add_noise(Tensor! x, *, Generator? generator=None) -> ()
      tags: nondeterministic_seeded
    - func: interrupted(Tensor x, *, Generator? generator=None) -> Tensor
      tags: nondeterministic_seeded
    - func: below(Tensor x, float limit) -> Tensor
    - func: finite(Tensor x) -> Tensor
    - func: places(Tensor x, int value) -> Tensor
      tags: dynamic_output_shape
      autogen: places.out
    - func: rows_with(Tensor x, int value) -> Tensor
    - func: without_40(Tensor x) -> Tensor
    - func: scaled(Tensor x) -> (Tensor, Tensor scale)
      tags: pointwise
    - func: head(Tensor x) -> Tensor
      tags: pointwise
    - func: add(Tensor x, Tensor y) -> Tensor
      tags: pointwise
    - func: drop(Tensor x, bool training=True) -> (Tensor, Tensor mask)
      tags: nondeterministic_seeded
      derivatives: {x: grad * mask}
    - func: jitter(Tensor x) -> Tensor
      tags: nondeterministic_seeded
      derivatives: {x: grad * result / x}
    - func: shared(Tensor x) -> (Tensor, Tensor, Tensor, Tensor[], Tensor)
    - func: double_all(Tensor(a!)[] xs) -> ()
    - func: second_half(Tensor(a) x) -> Tensor(a)
    - func: positive_head(Tensor(a) x) -> Tensor(a)
    - func: flat(Tensor(a) x) -> Tensor(a)
    - func: row(Tensor(a) x, int index) -> Tensor(a)
"""
KERNELS = """
    def noise_cpu(size, *, generator): return generator.random(size, np.float32)
    def add_noise_cpu(x, *, generator): x += generator.random(x.shape, np.float32)
    def below_cpu(x, limit): return x[x < limit]
    def finite_cpu(x): return x[np.isfinite(x)]
    def places_cpu(x, value): return np.flatnonzero(x == value)
    def rows_with_cpu(x, value): return x[(x == value).any(1)]
    def rows_with_shape(x, value): return Shaped((None, x.shape[1]), x.dtype)
    def without_40_cpu(x): return x[x != 40]
    def scaled_cpu(x): return x / x.max(), x.max()
    def head_cpu(x): return x[:5].copy()
    def add_cpu(x, y): return x + y
    def jitter_cpu(x): return x * np.random.default_rng().random(x.shape, np.float32)
    def double_all_cpu(xs): [np.multiply(x, 2, out=x) for x in xs]
    def second_half_cpu(x): return np.split(x, 2, axis=-1)[1]
    def positive_head_cpu(x): return x[: np.count_nonzero(x > 0)]

    def drop_cpu(x, training):
        mask = np.random.random(x.shape) < 0.5 if training else np.ones(x.shape, bool)
        return x * mask, mask

    TABLE = np.ones(2, np.float32)

    def shared_cpu(x):
        new = x.copy()
        return x, new, new[:], [TABLE, x[:]], TABLE.reshape(-1)

    def flat_cpu(x): return x.reshape(-1)
    def row_cpu(x, index): return x[index]

    def interrupted_cpu(x, *, generator):
        import torch
        return torch.rand(x.shape).numpy()  # As another thread might, in the meantime.
"""


@pytest.fixture
def ops(library):
    package = library(REGISTRY, KERNELS).__name__
    importlib.import_module(f"{package}.torch_ops")
    torch.compiler.reset()
    return getattr(torch.ops, package.partition(".")[0])


@compiles
def test_two_equal_calls_of_a_random_op_stay_apart_in_training(ops):
    def differences(weight):
        first, second = torch.zeros(8), torch.zeros(8)
        ops.add_noise(first)
        ops.add_noise(second)
        return weight * (ops.noise([8]) - ops.noise([8])), weight * (first - second)

    compiled = torch.compile(differences, backend="aot_eager", fullgraph=True)
    made, written = compiled(torch.ones(8, requires_grad=True))
    assert made.any() and written.any()


def test_an_op_that_drew_nothing_does_not_rewind_past_the_draws_of_others(ops):
    assert not ops.interrupted(torch.zeros(8)).equal(ops.interrupted(torch.zeros(8)))


@compiles
@pytest.mark.parametrize(
    ("name", "rest", "count"), [("below", [0.0], 2), ("below", [100.0], 3), ("finite", [], 4)]
)
def test_a_size_that_depends_on_the_data_is_no_constant(ops, name, rest, count):
    op = getattr(ops, name)
    compiled = torch.compile(lambda x: x * len(op(x, *rest)), backend="aot_eager")
    assert compiled(torch.tensor([1.0, -2, -4, 500, torch.nan]))[0] == count


class Calls(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def tracers(function, example):
    for backend in ("eager", "aot_eager"):
        torch.compiler.reset()
        yield torch.compile(function, backend=backend, fullgraph=True)
    yield torch.export.export(Calls(function), (example,)).module()


@compiles
def test_sizes_that_are_declared_to_follow_the_data_stay_in_one_graph(ops):
    def count(x):
        rows, places = ops.rows_with(x, 40), ops.places(x, 40)
        into = ops.places(x, 2, out=torch.empty(1, dtype=torch.int64))
        return ops.add(rows, rows).sum() + places.shape[0] + into

    few, many = torch.tensor([[40, 2], [1, 1]]), torch.tensor([[40, 40], [2, 40]])
    for traced in tracers(count, few):
        assert (traced(few), traced(many)) == (84 + 1 + 1, 244 + 3 + 2)


@compiles
def test_a_guessed_size_never_gives_a_wrong_number(ops):
    def count(x):
        return x * len(ops.without_40(x))

    usual, rare = torch.ones(3), torch.tensor([1.0, 40, 1])
    assert torch.compile(count, backend="aot_eager")(rare)[0] == 2
    for traced in tracers(count, usual):
        assert traced(usual)[0] == 3
        with pytest.raises(RuntimeError, match=r"dynamic_output_shape|Runtime assertion failed"):
            traced(rare)


def test_a_false_pointwise_tag_gives_no_false_shape(ops):
    results = ops.scaled(torch.empty(8, 16, device="meta"))
    assert [result.shape for result in results] == [(8, 16), ()]
    assert ops.head(torch.empty(8, 16, device="meta")).shape == (5, 16)


def test_an_expanded_tensor_is_not_written(ops):
    with pytest.raises(RuntimeError, match="elements share memory"):
        ops.double_all([torch.ones(1).expand(3)])


def test_a_new_result_shares_its_memory_with_nothing(ops):
    x = torch.ones(2)
    for _ in range(2):
        first, second, third, listed, last = ops.shared(x)
        for result in (first, second, third, *listed, last):
            assert result.add_(1).tolist() == [2, 2]
    assert x.tolist() == [1, 1]


def test_numpys_global_generator_follows_torchs_for_the_call(ops):
    from torch.utils.checkpoint import checkpoint

    np.random.seed(0)
    x = torch.ones(64, requires_grad=True)
    y = checkpoint(lambda x: ops.drop(x)[0], x, use_reentrant=False)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert not torch.equal(y, ops.drop(x)[0])
    assert np.random.random() == np.random.RandomState(0).random()
    with pytest.raises(RuntimeError, match="`Generator"):
        checkpoint(ops.jitter, x, use_reentrant=False).sum().backward()


@pytest.mark.parametrize(("randomness", "count"), [("same", 1), ("different", 4), ("error", None)])
def test_vmap_draws_as_it_is_told(ops, randomness, count):
    x = torch.ones(4, 64)

    def added(row):
        row = row.clone()
        ops.add_noise(row)
        return row

    for draw in (lambda row: ops.drop(row)[0], lambda row: row * ops.noise([64]), added):
        if count:
            assert len(torch.vmap(draw, randomness=randomness)(x).unique(dim=0)) == count
        else:
            with pytest.raises(RuntimeError, match="randomness error mode"):
                torch.vmap(draw)(x)
    assert torch.vmap(lambda row: ops.drop(row, False)[0], randomness=randomness)(x).equal(x)
    if randomness != "different":
        with pytest.raises(RuntimeError, match="`Generator"):
            torch.vmap(ops.jitter, randomness=randomness)(x)


@pytest.mark.filterwarnings("ignore")
def test_torchscript_keeps_each_draw_and_each_write(ops):
    def run(x):
        copy = x.clone()
        ops.double_all([copy])
        return copy, ops.drop(x)[0] - ops.drop(x)[0]

    traced = torch.jit.trace(run, torch.zeros(64), check_trace=False)
    for _ in range(3):  # It optimizes after the first run.
        doubled, difference = traced(torch.ones(64))
        assert doubled.eq(2).all() and difference.any()


@compiles
def test_a_compiled_view_has_the_elements_that_it_has_eagerly(ops):
    x = torch.arange(12.0).view(3, 4)
    compiled = torch.compile(lambda x: ops.second_half((x * 2)[1:]) + 1, fullgraph=True)
    assert compiled(x).tolist() == [[13, 15], [21, 23]]
    head = torch.compile(lambda x: ops.positive_head(x) * 2, backend="aot_eager")
    assert head(torch.tensor([1.0, 2, -1])).tolist() == [2, 4]


def test_a_view_that_follows_the_data_has_the_gradient_of_that_view(ops):
    x = torch.tensor([1.0, 2, -1], requires_grad=True)
    assert torch.autograd.grad(ops.positive_head(x).sum(), x)[0].tolist() == [1, 1, 0]


def test_a_view_under_vmap_can_be_written_through(ops):
    x = torch.ones(2, 2)
    torch.vmap(lambda row: ops.second_half(row).mul_(3), in_dims=1)(x)
    assert x.tolist() == [[1, 1], [3, 3]]


def test_a_view_op_that_copies_keeps_the_signs_of_a_conjugate(ops):
    conjugate = torch.tensor([[1 + 1j, 2 + 2j], [3 + 3j, 4 + 4j]]).conj().t()
    for x in (conjugate, conjugate.imag):
        assert ops.flat(x).tolist() == x.reshape(-1).tolist()


def test_a_view_of_rank_0_can_be_written_through(ops):
    x = torch.ones(3)
    ops.row(x, 1).mul_(5)
    assert x.tolist() == [1, 5, 1]


@compiles
def test_the_key_of_the_compilers_caches_follows_what_a_kernel_imports(library, monkeypatch):
    kernel = "import os\ndef part_cpu(x): return x[int(os.environ['START']) :][:2]"
    package = library("- func: part(Tensor(a) x) -> Tensor(a)", kernel).__name__
    importlib.import_module(f"{package}.torch_ops")
    part = getattr(torch.ops, package.partition(".")[0]).part
    for start in (0, 2):
        monkeypatch.setenv("START", str(start))
        torch.compiler.reset()
        with torch.compiler.config.patch(cache_key_tag="mine"):
            assert torch.compile(lambda x: part(x) * 2)(torch.arange(5))[0] == 2 * start
            assert torch.compiler.config.cache_key_tag.startswith("mine+opgen")
