"""An out= form with another algorithm is an error only where that algorithm is wrong."""

import pytest

SCHEMAS = [
    "f(Tensor x) -> Tensor",
    "f.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)\n  dispatch: {CPU: f_into}",
]
QUANTIZED = "np.rint(x / (top(x) / 127)).astype(np.int8)"
SOFTMAX = "np.exp(x - x.max()) / np.exp(x - x.max()).sum()"

PAIRS = {
    "a sum in reverse": ("x.sum()", "x[::-1].sum()", None),
    "a long sum, term by term": ("x.sum()", "np.cumsum(x)[-1]", None),
    "a product in reverse": (
        "(x * np.exp(46.0).item()).prod()",
        "(x[::-1] * np.exp(46.0).item()).prod()",
        "warning",
    ),
    "a sum without its last term": ("x.sum()", "x[:-1].sum()", "error"),
    "a norm that cannot overflow": ("np.sqrt((x * x).sum())", "np.hypot.reduce(abs(x))", None),
    "a softmax that overflows": (SOFTMAX, "np.exp(x) / np.exp(x).sum()", "error"),
    "a clamp of huge numbers": ("x", "np.clip(x, -np.exp(20), np.exp(20))", "error"),
    "the last of equal maxima": ("x.argmax()", "len(x) - 1 - x[::-1].argmax()", "warning"),
    "the wrong index": ("x.argmax()", "x.argmin()", "error"),
    "a scale by its reciprocal": (QUANTIZED, "np.rint(x * (127 / top(x)))", "warning"),
    "a truncation for a rounding": (QUANTIZED, "np.trunc(x / (top(x) / 127))", "error"),
    "a NaN that is dropped": ("np.maximum(x, 0)", "np.fmax(x, 0)", "warning"),
    "another sign for zero": ("np.where(x > 0, 1.0, 0.0)", "np.where(x >= 0, 1.0, 0.0)", "error"),
}


def test_a_flag_that_misses_a_nan_is_an_error(lint_kernels):
    schemas = [
        "g(Tensor flag, Tensor x) -> Tensor",
        "g_(Tensor(a!) flag, Tensor x) -> Tensor(a!)",
    ]
    source = """
        import numpy as np

        def g_cpu(flag, x):
            return flag.copy() if np.isfinite(x).all() else np.ones_like(flag)

        def g__cpu(flag, x):
            np.isfinite(x)
            return flag
    """
    report = lint_kernels(schemas, source, "--select", "variant-mismatch").json
    assert [finding["severity"] for finding in report["findings"]] == ["error"]


@pytest.mark.parametrize(("functional", "out", "severity"), PAIRS.values(), ids=PAIRS)
def test_severity(lint_kernels, write, run_scripts, functional, out, severity):
    source = f"""
        import numpy as np

        def top(x):
            return np.nan_to_num(abs(x)).max().clip(1e-3, 1e30)

        def f_cpu(x):
            if x.dtype not in (np.float32, np.float64) or x.ndim != 1 or not x.size:
                raise ValueError("expected a 1-D array of floats")
            return np.array({functional})

        def f_into(x, *, out):
            f_cpu(x)
            out[...] = {out}
            return out
    """
    # Half of the largest number lies on a rounding boundary.
    call = "dict(x=np.float32([4.5, 9]), out=np.int8([0, 0]))"
    sample = f"import numpy as np\nSAMPLES = {{'f.out': [{call}]}}"
    write({"samples.py": sample})
    flags = "--select", "variant-mismatch", *["--samples", "samples.py"] * (functional == QUANTIZED)
    report = lint_kernels(SCHEMAS, source, *flags).json
    assert {row["status"] for row in report["ops"]} == {"checked"}
    assert [finding["severity"] for finding in report["findings"]] == [severity] * bool(severity)
    assert set(run_scripts(finding["reproducer"] for finding in report["findings"])) <= {"fails"}
