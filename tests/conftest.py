import json
import os
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def findings(self):
        """The rule, op and argument of each finding in a JSON report."""
        return [(found["rule"], found["op"], found["argument"]) for found in self.json["findings"]]


@pytest.fixture
def opgen(tmp_path):
    """Run the real command line in a process of its own, by default in `tmp_path`."""

    def run(*arguments, cwd=tmp_path, env=None, timeout=300):
        inherited = {k: v for k, v in os.environ.items() if k not in ("FORCE_COLOR", "NO_COLOR")}
        done = subprocess.run(
            [sys.executable, "-m", "opgen", *map(str, arguments)],
            cwd=cwd,
            env=inherited | (env or {}),
            capture_output=True,
            timeout=timeout,
        )
        result = Result(done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace"))
        assert "opgen: internal error" not in result.err, result.err
        return result

    return run


@pytest.fixture
def write(tmp_path):
    """Write files under `tmp_path`, and return it. Text is dedented; bytes go in as they are."""

    def write_files(files):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)
        return tmp_path

    return write_files


@pytest.fixture(scope="session")
def native_functions():
    """The path of the installed torch's own native_functions.yaml."""
    spec = find_spec("torchgen")
    if spec is None:
        pytest.skip("needs PyTorch")
    return Path(spec.origin).parent / "packaged/ATen/native/native_functions.yaml"
