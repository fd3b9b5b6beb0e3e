"""The flags and signals with which a user keeps a run in hand."""

import json
import signal
import subprocess
import sys
import time

import pytest

RULE = "--select", "undeclared-mutation"
# One job takes the ops in this order.
THREE = {
    "marks/.keep": "",
    "registry/ops.yaml": """
        - func: writes(Tensor x) -> Tensor
        - func: waits(Tensor x) -> Tensor
          autogen: waits.out
    """,
    "kernels/writes.py": """
        def writes_cpu(x):
            x[...] = 3
            return x.copy()
    """,
    "kernels/waits.py": """
        import pathlib, time

        (pathlib.Path(__file__).parents[1] / "marks/loaded").touch()

        def waits_cpu(x):
            time.sleep(600)
    """,
}


def reasons(report):
    return {row["op"]: row["reason"] for row in report["ops"]}


def test_a_skipped_op_is_neither_loaded_nor_a_gap(opgen, write, tmp_path):
    write(THREE)
    result = opgen("lint", "--skip-op", "wai*s", "--skip-op", "wats", "--format", "json", *RULE)
    assert result.json["notes"] == ["--skip-op wats matches no op"]
    assert result.findings == [("undeclared-mutation", "writes", "x")]
    assert all("--skip-op" in reasons(result.json)[op] for op in ("waits", "waits.out"))
    write({"pyproject.toml": '[tool.opgen]\nskip-op = ["waits"]'})
    assert opgen("lint", "--strict", "--select", "undeclared-alias").status == 0
    assert not (tmp_path / "marks/loaded").exists()


def test_a_skipped_op_is_not_called_as_the_twin_of_another(opgen, write, tmp_path):
    write(THREE | {"kernels/own.py": "def waits__cpu(x):\n    x[...] = 3\n    return x"})
    in_place = "- func: waits_(Tensor(a!) x) -> Tensor(a!)"
    write({"registry/more.yaml": in_place})
    result = opgen("lint", "--op", "waits_", "--skip-op", "waits", "--format", "json")
    assert reasons(result.json) == {"waits_": None}
    assert not (tmp_path / "marks/loaded").exists()


def test_a_time_limit_leaves_the_rest_not_checked(opgen, write):
    write(THREE)
    flags = "--time-limit", "1", "--timeout", "300", "--format", "json"
    result = opgen("lint", "--strict", "--op", "waits*", *flags, *RULE, timeout=100)
    assert (result.status, result.findings) == (1, [])
    assert set(reasons(result.json).values()) == {"the run reached its --time-limit"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_reports_and_keeps_what_it_has(
    opgen, write, tmp_path, monkeypatch, ending
):
    write(THREE | {"scratch/.keep": ""})
    flags = "--jobs", "1", "--timeout", "300", "--format", "json", "--fix"
    registry = (tmp_path / "registry/ops.yaml").read_bytes()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    lint = subprocess.Popen(
        [sys.executable, "-m", "opgen", "lint", *flags, *RULE],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "marks/loaded").exists():
        assert lint.poll() is None
        time.sleep(0.05)
    time.sleep(0.5)  # for the first op's result to arrive
    lint.send_signal(ending)
    out, err = lint.communicate(timeout=60)
    report, why = json.loads(out), "the run was interrupted"
    assert (lint.returncode, err.strip()) == (130, b"opgen: interrupted")
    assert [finding["op"] for finding in report["findings"]] == ["writes"]
    assert reasons(report) == {"writes": None, "waits": why, "waits.out": why}
    assert (tmp_path / "registry/ops.yaml").read_bytes() == registry
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == [".keep"]
    assert "(1 cached)" in opgen("lint", "--op", "writes", "--timeout", "300", *RULE).out


def test_the_printed_sample_is_the_furthest_call_and_can_be_finished(opgen, write):
    source = """
        import zlib
        import numpy as np

        def locked_cpu(x, key):
            if x.dtype != np.int16 or x.ndim != 3:
                raise ValueError("x must be a 3-D int16 array")
            if zlib.crc32(key.encode()) != 2964457641:
                raise ValueError("wrong key")
            x += 1
            return x.copy()
    """
    write({"registry/ops.yaml": "- func: locked(Tensor x, str key) -> Tensor"})
    write({"kernels/ops.py": source})
    printed = opgen("lint", "--print-samples", *RULE).out
    assert 'last error: "wrong key"' in printed
    scope = {}
    exec(printed, scope)
    (call,) = scope["SAMPLES"]["locked"]
    assert (call["x"].dtype, call["x"].ndim) == ("int16", 3)
    write({"samples.py": printed + "SAMPLES['locked'][0]['key'] = 'sesame'"})
    finished = opgen("lint", "--samples", "samples.py", "--format", "json", *RULE)
    assert finished.findings == [("undeclared-mutation", "locked", "x")]
