"""A launcher's source gives the first call, with no search. No kernel is run here."""

import runpy
from random import Random
from textwrap import dedent

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from opgen.dtypes import DTYPES  # noqa: E402
from opgen.inputs.case import TensorSpec  # noqa: E402
from opgen.inputs.constraints import Solver  # noqa: E402
from opgen.inputs.dictionary import Dictionary  # noqa: E402
from opgen.inputs.domain import Domain  # noqa: E402
from opgen.inputs.generator import Generator  # noqa: E402
from opgen.targets.launchers.reader import hints_of  # noqa: E402
from opgen.targets.signatures import schema_of  # noqa: E402


@pytest.fixture(params=range(3))
def first_call(write, request):
    def solve(source):
        path = write({"f.py": "import torch\n" + dedent(source)}) / "f.py"
        namespace = runpy.run_path(path)
        namespace["f"].__globals__.update(namespace)
        schema, rng = schema_of("f", namespace["f"], "f"), Random(request.param)
        generator = Generator(Domain(schema, tuple(DTYPES)), Dictionary(), rng)
        solver = Solver(generator, hints_of(namespace["f"], schema))
        return solver.solve(generator.case(TensorSpec((3, 4))))

    return solve


def test_the_checks_of_a_function_and_of_its_helpers_are_met(first_call):
    case = first_call("""
        def require(tensor, size):
            if tensor.dtype not in (torch.bfloat16, torch.float16) or tensor.shape != (size,):
                raise ValueError

        def f(x, y, mode):
            batch, rows, width = x.shape
            assert width % 16 == 0 and mode in ("up", "down")
            require(*(y, 2 * width))
    """)
    _, _, width = case["x"].shape
    assert width and width % 16 == 0
    assert case["y"].shape == (2 * width,) and case["y"].dtype in ("float16", "bfloat16")
    assert case["mode"] in ("up", "down")


def test_documented_shapes_are_met(first_call):
    case = first_call('''
        def f(x, table, labels):
            """
            x: (B*T, H) where B is the batch
            table: a tensor of shape [V, 2 * H]
            labels: (B*T), each in [0, V)
            """
    ''')
    rows, width = case["x"].shape
    assert (case["table"].shape[1], case["labels"].shape) == (2 * width, (rows,))


def test_a_tensor_is_as_large_as_a_triton_kernel_reaches(first_call):
    pytest.importorskip("triton")
    case = first_call("""
        import triton
        import triton.language as tl

        @triton.heuristics({"WIDTH": lambda args: 2 * args["half"]})
        @triton.jit
        def kernel(x, gains, target, slots, half, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
            row, at = tl.program_id(0), tl.arange(0, BLOCK)
            gain = tl.load(gains + at, mask=at < WIDTH) * tl.log(tl.load(target + row))
            tl.store(x + tl.load(slots + row), tl.sum(gain))

        def f(x, g, target, s):
            rows, half = x.shape
            kernel[(rows,)](x, g, target, s, half, BLOCK=64)
    """)
    rows, half = case["x"].shape
    assert (case["g"].numel, case["target"].numel, case["s"].numel) == (2 * half, rows, rows)
    assert (case["target"].dtype, case["s"].dtype[:3]) == ("float32", "int")


def test_what_only_the_backward_pass_takes_for_granted_is_met(first_call):
    pytest.importorskip("triton")
    case = first_call("""
        import triton
        import triton.language as tl

        @triton.jit
        def kernel(x, width):
            tl.load(x + tl.program_id(0) * width + tl.program_id(1))

        class Rows(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, width):
                assert width == 5
                ctx.width = width
                ctx.save_for_backward(x.view(*x.shape))
                return x.clone()

            @staticmethod
            def backward(ctx, grad):
                (x,) = ctx.saved_tensors
                kernel[(grad.shape[0], ctx.width)](x, ctx.width)

        def f(x, width):
            return Rows.apply(x, width)
    """)
    assert case["x"].numel == 5 * case["x"].shape[0]
