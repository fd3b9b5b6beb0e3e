"""A fault on a well-formed call is an error. One on an odd call is a missing input check."""

import pytest

# `flat` and `at` stand for a C pointer, which knows no bounds and no strides.
FILES = {
    "registry/ops.yaml": """
        - func: gelu(Tensor! out, Tensor x) -> ()
        - func: one_too_far(Tensor! out, Tensor x) -> ()
        - func: segment_starts(Tensor! marks, Tensor cu_seqlens) -> ()
        - func: store(Tensor! cache, Tensor x, int start_pos) -> ()
        - func: odd_write(Tensor x, int start_pos) -> Tensor
    """,
    "kernels/ops.py": """
        import ctypes, os
        import numpy as np

        def floats(*arrays):
            for a in arrays:
                if a.dtype != np.float32 or a.ndim != 1 or not a.flags.c_contiguous or not a.size:
                    raise ValueError("expected a contiguous 1-D float32 array that is not empty")

        def put(array, index, value):
            if not -8 <= index < array.size + 8:
                os.abort()
            ctypes.c_float.from_address(array.ctypes.data + 4 * index).value = value

        def gelu_cpu(out, x):
            floats(out, x)
            for i in range(x.size):
                put(out, i, x[i] + 1)

        def one_too_far_cpu(out, x):
            floats(out, x)
            if out.shape != x.shape:
                raise ValueError("out must have the same shape as x")
            for i in range(x.size + 1):
                put(out, i, 1.5)

        def segment_starts_cpu(marks, cu_seqlens):
            floats(marks)
            if cu_seqlens.dtype != np.int32 or cu_seqlens.ndim != 1:
                raise ValueError("cu_seqlens must be a 1-D int32 array")
            for start in cu_seqlens.tolist():
                put(marks, min(start, marks.size - 1), 1.5)

        def store_cpu(cache, x, start_pos):
            floats(cache, x)
            put(cache, min(start_pos, cache.size - 1), x[0] + 1)

        def odd_write_cpu(x, start_pos):
            floats(x)
            if start_pos < 0:
                x += 1
            return x.copy()
    """,
}


@pytest.fixture(scope="module")
def reports(opgen_on, tmp_path_factory):
    """The second run finds its results in the cache."""
    folder = tmp_path_factory.mktemp("severity")
    flags = "lint", "--select", "undeclared-mutation,out-of-bounds-write,kernel-crash"
    return [opgen_on(FILES, *flags, "--format", f, folder=folder) for f in ("json", "text")]


def findings_of(reports, op):
    return [found for found in reports[0].json["findings"] if found["op"] == op]


@pytest.mark.parametrize(
    ("op", "precondition"),
    [
        ("gelu", "`out` has shape"),
        ("segment_starts", "`cu_seqlens` holds"),
        ("store", "`start_pos` is -"),
    ],
)
def test_a_missing_input_check_is_a_warning_that_names_the_precondition(reports, op, precondition):
    found = findings_of(reports, op)
    assert {finding["severity"] for finding in found} == {"warning"}
    (overrun,) = (finding for finding in found if finding["rule"] == "out-of-bounds-write")
    assert precondition in overrun["oddity"]
    (line,) = (line for line in reports[1].out.splitlines() if op in line)
    assert line.startswith("warning[") and "lacks an input check" in line


def test_an_overrun_on_a_well_formed_call_is_an_error(reports):
    (finding,) = findings_of(reports, "one_too_far")
    assert (finding["rule"], finding["severity"]) == ("out-of-bounds-write", "error")


def test_an_undeclared_write_is_an_error_on_any_call(reports):
    (finding,) = findings_of(reports, "odd_write")
    assert (finding["rule"], finding["severity"]) == ("undeclared-mutation", "error")
