"""opgen under the oldest release of each dependency that pyproject.toml allows."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 12), reason="they have no wheels for it")


def test_the_oldest_dependencies_and_pytest_6(write, tmp_path):
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = [*(each.replace(">=", "==") for each in required), "pytest==6.2.5"]
    install = "-m", "pip", "install", "-q", "--no-compile", "--target", tmp_path / "oldest", *pins
    subprocess.run([sys.executable, *install], check=True, capture_output=True)
    project = write({"project/test_a.py": "def test_a(): pass"}) / "project"

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": f"{tmp_path / 'oldest'}{os.pathsep}{ROOT}"}
        command = [sys.executable, "-S", "-m", *arguments]
        return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)

    for command in (["init"], ["generate"], ["lint", "--jobs", "1"]):
        done = run("opgen", *command)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "checked" in done.stdout
    with_plugin = "pytest", "-p", "opgen.pytest_plugin", "test_a.py"
    assert "1 passed" in run(*with_plugin).stdout
    assert "needs pytest 7 or later" in run(*with_plugin, "--opgen").stderr
