"""Triton on the emulated device, which is never turned on in this process."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("triton")), reason="needs torch and Triton"
)


def test_operations_and_faults(compiler, tmp_path):
    inner = sorted(Path(__file__).parent.glob("on_device_*.py"))
    options = "-q", "--opgen-device", "emulated", "-p", "no:cacheprovider"
    command = [sys.executable, "-m", "pytest", *inner, *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
