"""Random ops, views and data-dependent sizes behave as PyTorch's own do."""

import importlib
import subprocess
import sys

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
    - func: flat(Tensor(a) x) -> Tensor(a)
    - func: row(Tensor(a) x, int index) -> Tensor(a)
"""
KERNELS = """
    def noise_cpu(size, *, generator): return generator.random(size, np.float32)
    def add_noise_cpu(x, *, generator): x += generator.random(x.shape, np.float32)
    def below_cpu(x, limit): return x[x < limit]
    def finite_cpu(x): return x[np.isfinite(x)]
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


def test_a_view_op_that_copies_keeps_the_signs_of_a_conjugate(ops):
    conjugate = torch.tensor([[1 + 1j, 2 + 2j], [3 + 3j, 4 + 4j]]).conj().t()
    for x in (conjugate, conjugate.imag):
        assert ops.flat(x).tolist() == x.reshape(-1).tolist()


def test_a_view_of_rank_0_can_be_written_through(ops):
    x = torch.ones(3)
    ops.row(x, 1).mul_(5)
    assert x.tolist() == [1, 5, 1]


@compiles
def test_an_edit_of_a_kernel_changes_the_key_of_the_compilers_caches(write, regenerate):
    def key_for(body):
        entry = "- func: part(Tensor(a) x) -> Tensor(a)"
        root = write({"registry/a.yaml": entry, "kernels/a.py": f"def part_cpu(x): {body}"})
        regenerate()
        script = "import generated.torch_ops, torch; print(torch.compiler.config.cache_key_tag)"
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=root)

    assert key_for("return x[:2]") != key_for("return x[2:]")
