"""What a worker builds from a recipe is what a reproducer's source builds."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.backends.base import UnreadableTensorError
from opgen.backends.builder import Builder
from opgen.backends.numpy_backend import NumpyBackend
from opgen.inputs.case import TensorSpec
from opgen.inputs.clues import read_clues
from opgen.inputs.fills import FILLS
from opgen.inputs.strides import STRIDED
from opgen.repro.script import reproducer
from opgen.repro.terms import Apply, arguments
from opgen.schema.model import Schema
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee


def torch_backend():
    pytest.importorskip("torch")
    from opgen.backends.torch_backend import TorchBackend

    return TorchBackend()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "make", [NumpyBackend, pytest.param(torch_backend, marks=pytest.mark.torch)]
)
@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(data=st.data())
def test_script_and_builder_agree(make, data):
    backend = make()
    names = ["plain", "padded", "offset", "expanded", *STRIDED]
    spec = TensorSpec(
        tuple(data.draw(st.lists(st.sampled_from([0, 1, 2, 3, 7]), max_size=4))),
        data.draw(st.sampled_from(backend.dtypes)),
        data.draw(st.sampled_from([*FILLS, "poison"])),
        data.draw(st.sampled_from(names + ["reversed"] * backend.negative_strides)),
    )
    built = Builder(backend, seed=3).build({"x": spec})["x"]
    op, scope = LoadedOp(backend, Schema("f"), Callee(print, (), "print")), {}
    with pytest.raises(AssertionError):
        exec(reproducer(op, Apply(arguments({"x": spec})), "", 3), scope)
    written = scope["fault"]["x"]
    assert backend.describe(built) == backend.describe(written) == (spec.shape, spec.dtype, "dense")
    np.testing.assert_array_equal(backend.values(built), backend.values(written))
    if spec.numel:
        ours, theirs = (backend.parts(tensor)[0].view for tensor in (built, written))
        assert (ours.offset, ours.size) == (theirs.offset, theirs.size)
        strides = zip(spec.shape, ours.strides, theirs.strides, strict=True)
        assert all(a == b for size, a, b in strides if size > 1)


def test_clues_tell_what_is_wanted_from_what_was_given():
    message = "expected gradOutput to be at::kLong of size [2, 5], but got Float"
    clues = read_clues(message, ("self", "grad_output"), ("float32", "int64"))
    assert (clues.arguments, clues.dtypes, clues.shapes) == (
        ("grad_output",),
        ("int64",),
        ((2, 5),),
    )


def test_other_numbers_and_dtypes_are_no_news():
    first, second = (
        read_clues(f"size {size} is not implemented for '{dtype}'", (), ()).topic
        for size, dtype in (("[1, 2]", "Half"), ("[7]", "Float8_e5m2"))
    )
    assert first == second


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_a_tensor_that_a_kernel_left_with_a_negative_size_is_unreadable(dtype):
    torch = pytest.importorskip("torch")
    broken = torch.zeros(2, 2, dtype=getattr(torch, dtype))
    with pytest.raises(RuntimeError):
        broken.resize_(2, -6)
    with pytest.raises(UnreadableTensorError):
        torch_backend().values(broken)
