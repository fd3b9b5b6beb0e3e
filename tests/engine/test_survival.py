"""A kernel that misbehaves costs one finding, and nothing of a run outlives it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

UNRULY = """
    import os, sys, time

    def aborts_cpu(x):
        os.abort()

    def exits_cpu(x):
        sys.exit(0)

    def hangs_cpu(x):
        time.sleep(600)

    def prints_cpu(x):
        print("noise")
        os.write(1, b"noise")
        os.write(2, b"noise")
        open("litter", "w").close()
        return x.copy()

    def crashes_then_writes_cpu(x, fast):
        if not fast:
            os.abort()
        x += 1
        return x.copy()
"""


def test_each_costs_one_finding(lint_kernels, tmp_path, run_scripts):
    schemas = [f"{name}(Tensor x) -> Tensor" for name in ("aborts", "exits", "hangs", "prints")]
    schemas.append("crashes_then_writes(Tensor x, bool fast=False) -> Tensor")
    result = lint_kernels(schemas, UNRULY, "--timeout", "1")
    assert {
        (f["op"], f["rule"], f["detail"].partition(" went")[0]) for f in result.json["findings"]
    } == {
        ("aborts", "kernel-crash", "the process crashed with SIGABRT"),
        ("exits", "kernel-crash", "the process exited with status 0"),
        ("hangs", "kernel-crash", "the process did not return within 1 s (see --timeout)"),
        ("crashes_then_writes", "kernel-crash", "the process crashed with SIGABRT"),
        ("crashes_then_writes", "undeclared-mutation", "x[0]"),
    }
    checked = {row["op"] for row in result.json["ops"] if row["status"] == "checked"}
    assert checked == {"prints", "crashes_then_writes"}
    assert "noise" not in result.out + result.err
    assert not (tmp_path / "litter").exists()
    assert set(run_scripts(f["reproducer"] for f in result.json["findings"])) == {"fails"}


def test_a_crash_after_every_check_costs_few_processes(lint_kernels, tmp_path):
    source = f"""
        import os
        import numpy as np

        class Fatal(bytearray):
            def __del__(self):
                with open({str(tmp_path / "crashes")!r}, "a") as log:
                    log.write("x")
                os._exit(1)

        def f_cpu(x):
            return np.frombuffer(Fatal(8), np.float32)
    """
    result = lint_kernels(["f(Tensor x) -> Tensor"], source)
    assert result.findings == [("kernel-crash", "f", None)]
    assert len((tmp_path / "crashes").read_text()) < 100


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_kernel_that_eats_memory(lint_kernels):
    source = """
        def eats_cpu(x):
            hoard = []
            while len(hoard) < 64:
                hoard.append(b"x" * (1 << 26))
    """
    (finding,) = lint_kernels(["eats(Tensor x) -> Tensor"], source, "--timeout", "60").json[
        "findings"
    ]
    assert finding["detail"] == "the process took more than 1 GiB of memory"


def test_a_write_that_cannot_be_repeated_is_neither_an_error_nor_clean(lint_kernels, tmp_path):
    source = f"""
        import os

        def once_cpu(x):
            if not os.path.exists({str(tmp_path / "done")!r}):
                os.mkdir({str(tmp_path / "done")!r})
                x += 1
            return x.copy()
    """
    report = lint_kernels(["once(Tensor x) -> Tensor"], source).json
    assert report["findings"] == []
    assert report["ops"][0]["status"] == "not-checked"
    assert "did not repeat" in report["ops"][0]["reason"]


def test_a_library_that_dies_as_it_loads(opgen, write):
    write(
        {"registry/ops.yaml": "- func: f(Tensor x) -> Tensor", "dies.py": "import os; os.abort()"}
    )
    result = opgen("lint", "registry", "--import", "dies.py")
    assert (result.status, "died while it loaded" in result.err) == (2, True)


def members(session):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, owner = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            continue
        if int(owner) == session and state != "Z":
            found.append(stat.parent.name)
    return found


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_is_left_behind(write, ending, tmp_path):
    note = tmp_path / "session"
    source = f"""
        import os, pathlib, time

        def waits_cpu(x):
            pathlib.Path({str(note)!r}).write_text(str(os.getsid(0)))
            time.sleep(600)
    """
    write({"registry/ops.yaml": "- func: waits(Tensor x) -> Tensor", "kernels/ops.py": source})
    lint = subprocess.Popen(
        [sys.executable, "-m", "opgen", "lint", "--timeout", "300"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: note.exists() and note.read_text())
    session = json.loads(note.read_text())
    assert members(session)
    lint.send_signal(ending)
    assert b"Traceback" not in lint.communicate()[1]
    wait_for(lambda: not members(session))
