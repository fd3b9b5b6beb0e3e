"""The engine by itself, on kernels that run in this process."""

import gc
import re
from textwrap import dedent

import pytest

from opgen.backends.numpy_backend import NumpyBackend
from opgen.effects import Effect, Kind
from opgen.executor import tracer
from opgen.executor.execution import Checks, Settings, Status
from opgen.executor.harness import Harness
from opgen.executor.rejection import read_rejection
from opgen.fuzz.examine import Guidance, examine
from opgen.fuzz.siblings import Siblings
from opgen.inputs.case import TensorSpec
from opgen.schema.parser import parse_schema
from opgen.sources.hints.documented import documented_shapes
from opgen.sources.hints.model import KernelHints
from opgen.sources.op import Op
from opgen.targets.base import LoadedOp
from opgen.targets.binding import Callee

WRITE = Effect(Kind.WRITES, "x")
KINDS = frozenset({Kind.WRITES, Kind.OUT_OF_BOUNDS_WRITE})


class PlainFunctions(NumpyBackend):
    def call(self, function, args, kwargs, interceptor):
        return interceptor(function, args, kwargs)


def load(schema, source):
    source, module = "import numpy as np\n" + dedent(source), {"__name__": "kernels"}
    exec(source, module)
    callee = Callee(module["kernel"], (source,), "kernel")
    return LoadedOp(PlainFunctions(), parse_schema(schema), callee)


@pytest.fixture
def as_if_compiled(monkeypatch):
    monkeypatch.setattr(tracer, "FOREIGN", {*tracer.FOREIGN, "kernels"})


def fuzz(op, seed=0, **guidance):
    settings = Settings(seed, kinds=KINDS)
    with Harness(op, settings) as harness:
        return examine(op, harness, settings, Guidance(**guidance))


def test_each_outcome_of_a_call_has_a_status():
    source = """
        def kernel(x):
            if x.ndim != 1:
                raise ValueError("x must be 1-D")
            x += 1
    """
    op = load("f(Tensor x) -> ()", source)
    specs = TensorSpec((3,)), TensorSpec((2, 2)), TensorSpec((3,), "complex32")
    with Harness(op, Settings()) as harness:
        done, refused, skipped = harness.run([{"x": spec} for spec in specs], Checks())
    assert (done.status, done.written) == (Status.OK, ("x",))
    assert done.observation(WRITE)
    assert (refused.status, refused.message) == (Status.REJECTED, "x must be 1-D")
    assert skipped.status is Status.SKIPPED


@pytest.mark.parametrize("seed", range(5))
def test_a_write_under_three_conditions_is_found_with_just_those(seed):
    source = """
        def kernel(x, mode, bits, scale):
            if mode not in ("int", "fp4", "nf4"):
                raise ValueError("unknown mode")
            if mode == "nf4" and bits == 4 and x.dtype == np.float16:
                x *= 2
            return x * scale
    """
    op = load("f(Tensor x, str mode, int bits=8, float scale=1.0) -> Tensor", source)
    evidence = fuzz(op, seed).result.evidence
    assert evidence[WRITE].condition == "mode='nf4' and bits=4 and x is float16"


def test_the_case_in_a_reproducer_is_as_small_as_the_fault_allows():
    source = """
        def kernel(x):
            if x.size > 300:
                x.flat[0] += 1
            return x.copy()
    """
    proof = fuzz(load("f(Tensor x) -> Tensor", source)).result.evidence[WRITE]
    assert 280 <= int(re.fullmatch(r"x has more than (\d+) elements", proof.condition)[1]) <= 300


def test_errors_that_name_no_tensor_are_followed_one_by_one(as_if_compiled):
    source = """
        def read(array, dtype, rank):
            if array.ndim != rank:
                raise ValueError(f"expected {rank} dims but tensor has {array.ndim}")
            if array.dtype != dtype:
                raise TypeError(f"expected type {dtype} but found {array.dtype}")

        def kernel(a, b, c, d, e, f, x):
            read(a, "float32", 3)
            read(b, "int32", 1)
            read(c, "float64", 2)
            read(d, "uint8", 1)
            read(e, "int64", 4)
            read(f, "int32", 2)
            read(x, "float16", 1)
            x += 1
    """
    schema = f"f({', '.join(f'Tensor {name}' for name in 'abcdefx')}) -> ()"
    result = fuzz(load(schema, source)).result
    assert WRITE in result.evidence
    assert result.counters["repair"].goals and "havoc" not in result.counters


def test_the_callbacks_of_the_collector_are_no_part_of_a_kernel(as_if_compiled):
    source = """
        def kernel(x):
            lists = [[] for _ in range(5000)]
            return x.copy()
    """
    gc.callbacks.append(lambda phase, info: None)
    try:
        with Harness(load("f(Tensor x) -> Tensor", source), Settings()) as harness:
            (done,) = harness.run([{"x": TensorSpec((3,))}], Checks())
    finally:
        gc.callbacks.pop()
    assert (done.status, done.progress) == (Status.OK, 0)


def test_an_error_is_followed_at_each_rank(as_if_compiled):
    source = """
        def kernel(x, points):
            if points.shape[-1:] != (x.ndim - 2,):
                raise ValueError(f"points needs size {x.ndim - 2} last, but got {points.shape}")
            if x.ndim != 5 or points.shape[:-1] != x.shape[:-1]:
                raise ValueError("unsupported")
            x += 1
    """
    result = fuzz(load("f(Tensor x, Tensor points) -> ()", source)).result
    assert WRITE in result.evidence
    assert result.counters["other ranks"].goals


def test_an_error_that_names_a_number_in_words_points_at_it(as_if_compiled):
    source = """
        def kernel(x, eps, max_count):
            if not max_count:
                raise ValueError("Max count is zero")
            x += 1
    """
    op = load("f(Tensor x, float eps=0., float max_count=0.) -> ()", source)
    assert fuzz(op).result.counters["repair"].goals


def test_the_reason_quotes_the_check_that_was_reached_last():
    source = """
        def kernel(x, strict):
            if strict:
                raise ValueError("strict is not supported")
            if x.ndim != 3:
                raise ValueError("x must be 3-D")
            raise ValueError("wrong checksum")
    """
    result = fuzz(load("f(Tensor x, bool strict=False) -> Tensor", source)).result
    assert '"wrong checksum"' in result.reason
    assert result.example is None


def test_a_large_constant_does_not_become_every_size():
    source = """
        def kernel(x):
            assert x.size < 10_000_000, "too large"
            return np.minimum(x, 1000)
    """
    op, largest = load("f(Tensor x) -> Tensor", source), []
    call = op.callee.function
    object.__setattr__(op.callee, "function", lambda x: largest.append(x.size) or call(x))
    assert fuzz(op).result.reason is None
    assert max(largest) < 1 << 21


def test_a_sibling_lends_the_call_that_the_search_cannot_find(as_if_compiled):
    source = """
        def kernel(table, x, gain):
            if table.shape != (7, 11, 13) or x.shape != (17,):
                raise ValueError("no")
            x *= gain
    """
    op = load("g(Tensor table, Tensor x, float gain) -> ()", source)
    lender = Op(parse_schema("f(Tensor table, Tensor x, int steps) -> Tensor"), "")
    call = {"table": TensorSpec((7, 11, 13)), "x": TensorSpec((17,)), "steps": 3}
    loans = Siblings({lender: [call]}).lend(Op(op.schema, ""))
    assert WRITE in fuzz(op, borrowed=loans).result.evidence


def test_a_seed_gives_the_same_result_each_time():
    op = load("f(Tensor x, int n=1) -> ()", "def kernel(x, n):\n    x += n > 2")
    assert fuzz(op, 3).result == fuzz(op, 3).result


def test_the_time_in_a_logged_message_is_left_out():
    error = RuntimeError("[F1225 20:30:36.413956913 ops.cpp:650] Check failed: T > 0")
    assert read_rejection(error)[0] == "ops.cpp:650 Check failed: T > 0"


def test_a_seed_loses_the_dimensions_that_a_compiled_kernel_does_not_read(as_if_compiled):
    source = """
        def kernel(image, boxes):
            if image.ndim < 4 or boxes.ndim < 2:
                raise ValueError("bad input")
            return np.ones((len(boxes), *image.shape[1:4]))
    """
    result = fuzz(load("f(Tensor image, Tensor boxes) -> Tensor", source)).result
    assert [shape.count(",") + 1 for shape in re.findall(r"\[.*?\]", result.example)] == [4, 2]


@pytest.mark.parametrize("strays", [True, False])
def test_a_failure_of_opgen_is_its_own_unless_the_kernel_corrupts_memory(strays):
    class Fragile(Harness):
        def _observe(self, case, expected):
            assert case["x"].dtype != "int8"
            return super()._observe(case, expected)

    source = f"""
        def kernel(x):
            if x.ndim != 1 or not x.size or x.strides[0] <= 0:
                raise ValueError("x must be 1-D")
            np.lib.stride_tricks.as_strided(x, [x.size + {strays}])[-1] = 1
    """
    op, settings = load("f(Tensor(a!) x) -> ()", source), Settings(kinds=KINDS)
    with Fragile(op, settings) as harness:
        result = examine(op, harness, settings, Guidance()).result
    assert result.is_internal_error != strays
    assert (Effect(Kind.OUT_OF_BOUNDS_WRITE, "x") in result.evidence) == strays


def test_a_scalar_is_tried_as_each_type_of_one():
    op, seen = load("f(Tensor x, Scalar alpha) -> Tensor", "def kernel(x, alpha): ..."), set()
    object.__setattr__(op.callee, "function", lambda x, alpha: seen.add(repr(alpha)) or x.copy())
    fuzz(op)
    assert {"1", "1.0", "True"} <= seen


@pytest.mark.parametrize(("limit", "is_error"), [("2 * len(out)", False), ("0", True)])
def test_a_call_that_breaks_a_documented_shape_proves_no_error(limit, is_error):
    source = f"""
        def kernel(out, x):
            if out.ndim != 1 or x.ndim != 1 or not x.size or x.strides[0] <= 0:
                raise ValueError("both must be 1-D")
            if len(x) > {limit}:
                np.lib.stride_tricks.as_strided(x, [x.size + 1])[-1] = 1
            return out.copy()
    """
    op = load("f(Tensor out, Tensor x) -> Tensor", source)
    hints = KernelHints(constraints=tuple(documented_shapes({"out": "[d]", "x": "[2 * d]"}, {})))
    proof = fuzz(op, hints=hints).result.evidence[Effect(Kind.OUT_OF_BOUNDS_WRITE, "x")]
    assert (proof.precondition is None) == is_error
