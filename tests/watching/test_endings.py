"""However a watched program ends, what was seen is reported, and no file of the user's is lost."""

import json
import subprocess
import sys

import pytest

FAULT = """
import ctypes, os, signal, sys, time
import numpy as np
from generated import ops

def fault():
    ops.median(np.array([3.0, 1.0, 2.0]))
"""
RECORDING = (
    '{"format": "opgen-recording", "version": 1, "calls": [{"op": "a::f", "arguments": {}}]}'
)


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("fault(); os._exit(0)", "left by os._exit or exec"),
        ("fault(); os.execv(sys.executable, ['python', '-c', ''])", "left by os._exit or exec"),
        ("fault(); os.closerange(3, 99); ctypes.string_at(0)", "killed by signal 11"),
        ("os.fork() or (fault(), os._exit(0)); os.wait()", "seen in 1 call\n"),
        ("fault(); os.fork() or sys.exit(); os.wait()", "seen in 1 call\n"),
    ],
)
def test_a_finding_outlives_the_program(numpy_project, write, opgen, ending, said):
    write({"main.py": FAULT + ending})
    done = opgen("watch", "main.py")
    assert done.status == 1
    assert done.err.count("median writes `self`") == 1
    assert said in done.err


def test_a_cancelled_job_gets_a_report_that_says_so(numpy_project, write):
    write({"main.py": FAULT + "fault(); print(flush=True); time.sleep(100)"})
    command = [sys.executable, "-m", "opgen", "watch", "--format=sarif", "main.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        watch.stdout.readline()
        watch.terminate()
        (run,) = json.loads(watch.stderr.read())["runs"]
    assert (watch.returncode, len(run["results"])) == (1, 1)
    assert run["invocations"][0]["executionSuccessful"] is False


@pytest.mark.parametrize(
    "ending",
    [
        {"test_all.py": FAULT + "def test_all():\n    fault(); os._exit(0)"},
        {
            "test_all.py": FAULT + "def test_all():\n    fault()",
            "conftest.py": "import os\ndef pytest_sessionfinish():\n    os._exit(0)",
        },
    ],
)
def test_a_finding_outlives_the_tests(numpy_project, write, python, ending):
    write(ending)
    done = python("-m", "pytest", "--opgen")
    assert (done.returncode, done.stdout.count("median writes `self`")) == (1, 1)


def test_a_failed_program_only_adds_to_a_recording(numpy_project, write, opgen):
    def recorded(source):
        write({"main.py": source})
        opgen("watch", "--record", "calls.json", "main.py")
        calls = json.loads((numpy_project / "calls.json").read_text())["calls"]
        return [call["op"] for call in calls]

    write({"calls.json": RECORDING})
    assert recorded("") == ["a::f"]
    assert recorded(FAULT + "fault(); os.abort()") == ["a::f", "stats::median"]
    assert recorded(FAULT + "fault()") == ["stats::median"]


def test_a_report_replaces_only_a_report(numpy_project, write, opgen):
    write({"main.py": "print('ran')", "notes.txt": "No errors so far.\n"})
    for format_ in ("text", "github", "json", "sarif", "text"):
        assert opgen("watch", "--format", format_, "--output", "report", "main.py").status == 0
    for option, name in (("--output", "notes.txt"), ("--record", "report")):
        before = (numpy_project / name).read_bytes()
        done = opgen("watch", option, name, "main.py")
        assert (done.status, done.out, (numpy_project / name).read_bytes()) == (2, "", before)
    assert "No ops found" in opgen("watch", "--output", "/dev/stdout", "main.py").out


def test_a_report_is_shown_if_the_program_took_its_file(numpy_project, write, opgen):
    write({"main.py": FAULT + "fault(); open('out.txt', 'w').write('weights')"})
    done = opgen("watch", "--output", "out.txt", "main.py")
    assert (done.status, (numpy_project / "out.txt").read_text()) == (2, "weights")
    assert "median writes `self`" in done.err
