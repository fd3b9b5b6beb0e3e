"""The schema that is made up for a callable which has none."""

import runpy
from textwrap import dedent

import pytest

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.torch

from opgen.inputs.case import TensorSpec  # noqa: E402
from opgen.targets.signatures import schema_of  # noqa: E402

PRELUDE = "import functools, torch\nfrom typing import *\nfrom torch import Tensor\n"


def spelled(callee, examples=()):
    arguments = schema_of("f", callee, "f", examples).arguments
    return ", ".join(f"{each.type} {each.name}".replace("(a)", "") for each in arguments)


@pytest.fixture
def define(write):
    return lambda source: runpy.run_path(write({"f.py": PRELUDE + dedent(source)}) / "f.py")["f"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "def f(a: Tensor, b: Optional[Tensor], c: 'int | None', d: list[Tensor]): ...",
            "Tensor a, Tensor? b, int? c, Tensor[] d",
        ),
        (
            "def f(a: tuple[int, int], b: Literal['x'], c: torch.dtype, **rest): ...",
            "int[2] a, str b, ScalarType c",
        ),
        (
            "def f(a, b=1, c=1.0, d='x', *, e=False, g=(1, 2)): ...",
            "Tensor a, int b, float c, str d, bool e, int[] g",
        ),
        (
            """
            def f(a, b, c, d, e=None):
                if e is not None:
                    a = a + e.contiguous()
                return a.view(b, -1) if c == "rows" else a.sum(dim=d)
            """,
            "Tensor a, int b, str c, int d, Tensor? e",
        ),
        (
            """
            def helper(p, q: float): return p.clone()
            def f(a, b): return helper(b, q=a)
            """,
            "float a, Tensor b",
        ),
        (
            "def f(x, eps, num_heads, inplace): ...",
            "Tensor x, float eps, int num_heads, bool inplace",
        ),
        (
            """
            def careless(inner):
                def wrapper(*args, **kwargs): return inner(*args, **kwargs)
                return wrapper
            class f(torch.autograd.Function):
                @staticmethod
                @careless
                def forward(ctx, a, b=2): ...
            """,
            "Tensor a, int b",
        ),
        (
            """
            class Base(torch.autograd.Function):
                @staticmethod
                def forward(a, b: bool): ...
                @staticmethod
                def setup_context(ctx, inputs, output): ...
            class Derived(Base): ...
            f = Derived.apply
            """,
            "Tensor a, bool b",
        ),
        ("def f(*parts): return torch.cat(parts)", "Tensor[] parts"),
    ],
)
def test_types_come_from_annotations_defaults_uses_and_names(define, source, expected):
    assert spelled(define(source)) == expected


def test_a_sample_outranks_a_guess(define):
    example = {"eps": TensorSpec((3,)), "x": 2, "y": None}
    assert spelled(define("def f(eps, x, y): ..."), [example]) == "Tensor eps, int x, Tensor? y"


def test_a_pybind11_function_is_read_from_its_docstring():
    expected = "str kind, str name, str dispatch, str file, int linenum"
    assert spelled(torch._C._dispatch_library) == expected
