import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, or each worker would make it."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs.values()
        if any(definitions[-1].scope == "module" for definitions in fixtures):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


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

    @property
    def places(self):
        """The rule, line and column of each finding."""
        return [(found["rule"], found["line"], found["column"]) for found in self.json["findings"]]

    @property
    def messages(self):
        return [found["message"] for found in self.json["findings"]]

    @property
    def ops(self):
        return [row["op"] for row in self.json["ops"]]


def run_opgen(*arguments, cwd, env=None, timeout=300):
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


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)
    return folder


@pytest.fixture
def opgen(tmp_path):
    """Run the real command line in a process of its own, by default in `tmp_path`."""
    return partial(run_opgen, cwd=tmp_path)


@pytest.fixture
def write(tmp_path):
    """Write files under `tmp_path`, and return it. Text is dedented; bytes go in as they are."""
    return partial(write_files, tmp_path)


@pytest.fixture(scope="session")
def opgen_on(tmp_path_factory):
    """Write files to a new folder and run the command line there, for tests that share a run."""

    def run(files, *arguments, folder=None, **options):
        folder = write_files(folder or tmp_path_factory.mktemp("shared"), files)
        return run_opgen(*arguments, cwd=folder, **options)

    return run


@pytest.fixture
def lint(write, tmp_path, monkeypatch):
    """Write files, lint their folder with `--static` in this process, and return the JSON report.

    A lone string is `ops.yaml`, which is then named as the path. `fix` repairs the files.
    """
    from opgen.lint.driver import Lint
    from opgen.lint.request import Request
    from opgen.report.formats import render

    monkeypatch.chdir(tmp_path)

    def run(files=(), *, paths=None, fix=False, format="json", **flags):
        is_lone = isinstance(files, str | bytes)
        write({"ops.yaml": files} if is_lone else dict(files))
        paths = (["ops.yaml"] if is_lone else ["."]) if paths is None else paths
        started = Lint(Request(tuple(map(Path, paths)), static=True, **flags))
        if fix:
            started.fix().write()
        report = started.report()
        return Result(int(report.fails(strict=started.request.strict)), render(report, format), "")

    return run


@pytest.fixture(scope="session")
def native_functions():
    """The path of the installed torch's own native_functions.yaml."""
    spec = find_spec("torchgen")
    if spec is None:
        pytest.skip("needs PyTorch")
    return Path(spec.origin).parent / "packaged/ATen/native/native_functions.yaml"


@pytest.fixture
def compiler():
    if not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
