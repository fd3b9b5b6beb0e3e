import pytest

SCHEMAS = ["sealed(Tensor key, Tensor x, bool reuse=False) -> Tensor"]
KERNEL = """
    import zlib

    def sealed_cpu(key, x, reuse):
        if zlib.crc32(key.tobytes()) != zlib.crc32(b"open sesame"):
            raise ValueError("wrong key")
        if reuse:
            x *= 2
        return x.copy()
"""
SAMPLE = """
    import numpy as np

    key = np.frombuffer(b"open sesame", "uint8")
    SAMPLES = {"sealed": [%s]}
"""


def test_without_a_sample_the_reason_asks_for_one(lint_kernels):
    (row,) = lint_kernels(SCHEMAS, KERNEL).json["ops"]
    assert row["reason"] == (
        'no valid input found; last error: "wrong key"; give it a sample with --samples'
    )


@pytest.mark.parametrize("call", ["dict(key=key, x=np.ones(3))", "(key, np.ones((2, 3)).T)"])
def test_a_sample_is_varied(lint_kernels, write, run_scripts, call):
    write({"samples.py": SAMPLE % call})
    (finding,) = lint_kernels(SCHEMAS, KERNEL, "--samples", "samples.py").json["findings"]
    assert (finding["argument"], finding["condition"]) == ("x", "reuse=True")
    assert run_scripts([finding["reproducer"]]) == ["fails"]


def test_a_refused_sample_is_the_reason(lint_kernels, write):
    write({"samples.py": SAMPLE % "(key[1:], key)"})
    (row,) = lint_kernels(SCHEMAS, KERNEL, "--samples", "samples.py").json["ops"]
    assert row["reason"] == 'it refused its sample: "wrong key"'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nSAMPLES = missing", "samples.py:1: NameError"),
        ("CALLS = {}", "defines no dict named SAMPLES"),
        ("SAMPLES = {'sealed': [dict(key=1)]}", "lacks `x`"),
        ("SAMPLES = {'sealed': [dict(key=1, x=1, y=1)]}", "has arguments that"),
        ("SAMPLES = {'sealed': dict(key=1, x=1)}", "must be a list of calls"),
        ("SAMPLES = {'saeled': [()]}", "did you mean `sealed`"),
    ],
)
def test_bad_samples(lint_kernels, write, text, message):
    write({"samples.py": text})
    result = lint_kernels(SCHEMAS, KERNEL, "--samples", "samples.py")
    assert result.status == 2
    assert message in result.err and "Traceback" not in result.err
