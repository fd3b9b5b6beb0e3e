"""Projects as they are shipped: wheels side by side, and code that an earlier release generated."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from opgen import __version__
from opgen.codegen.requirement import opgen_source
from opgen.codegen.scaffold import init
from opgen.errors import OpgenError

USE_BOTH = """
import pickle
import numpy as np
from first import ops as first
from second import ops as second
x = np.array([1.0])
assert (first.softsign(x)[0], second.softsign(x)[0]) == (0.5, 0.25)
assert pickle.loads(pickle.dumps(second.softsign)) is second.softsign
"""
IN_TORCH = """
import first.torch_ops, second.torch_ops, torch
assert torch.ops.first.softsign(torch.ones(1)) == 2 * torch.ops.second.softsign(torch.ones(1))
"""
# As opgen 0.1.0 wrote it, without the files that only add to these.
FORMAT_1 = {
    "old/__init__.py": "from opgen.runtime.support import require_format\nrequire_format(1)",
    "old/operators.py": """
        from pathlib import Path
        from opgen.runtime.support import KernelFolder, Kernels, Operator, Parameter, Result
        FOLDER = KernelFolder(Path(__file__).parent / "../kernels")
        twice_default = Operator(
            "old::twice(Tensor self) -> Tensor",
            [Parameter("self", "Tensor")],
            [Result("Tensor")],
            Kernels(FOLDER, cpu="twice_cpu", cuda="twice_cuda", shape="twice_shape"),
            tags=["pointwise"],
        )
    """,
    "kernels/twice.py": """
        import numpy as np
        from opgen.runtime import FLOATING
        C_TYPES = dict(zip(map(np.dtype, FLOATING), ["__half", "float", "double"], strict=True))
        def twice_cpu(self): return self + self
    """,
}
USE_FORMAT_1 = """
import torch
from old.operators import twice_default
from opgen.runtime.support import overloads, register_with_torch
assert overloads(twice_default)(torch.ones(1).numpy()) == 2
libraries = register_with_torch(twice_default, namespace="generated")
assert torch.ops.old.twice(torch.ones(1)) == 2
"""


def python(*arguments, cwd, path=()):
    paths = os.pathsep.join([*map(str, path), os.environ.get("PYTHONPATH", "")]).strip(os.pathsep)
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.torch
def test_two_wheels_work_side_by_side(opgen, tmp_path):
    pytest.importorskip("torch")
    site, tops = tmp_path / "site", set()
    for name, divisor in (("first", 1), ("second", 3)):
        (root := tmp_path / f"{name}-project").mkdir()
        assert opgen("init", name, cwd=root).status == 0
        kernels = root / f"src/{name}/kernels/example.py"
        kernels.write_text(kernels.read_text().replace("(1 + ", f"({divisor} + "))
        python("-m", "hatchling", "build", "--target", "wheel", cwd=root)
        with zipfile.ZipFile(next(root.glob("dist/*.whl"))) as wheel:
            tops |= {member.partition("/")[0] for member in wheel.namelist()}
            wheel.extractall(site)
            assert b"Requires-Dist: opgen @ file:" in wheel.read(f"{name}-0.1.0.dist-info/METADATA")
    assert tops == {"first", "second", "first-0.1.0.dist-info", "second-0.1.0.dist-info"}
    python("-c", USE_BOTH + IN_TORCH, cwd=tmp_path, path=[site])


@pytest.mark.parametrize(
    ("record", "source"),
    [
        (None, f">={__version__}"),
        ({"url": "file:///wheels/opgen.whl", "archive_info": {}}, " @ file:///wheels/opgen.whl"),
        (
            {
                "url": "file:///r",
                "vcs_info": {"vcs": "git", "commit_id": "ab"},
                "subdirectory": "s",
            },
            " @ git+file:///r@ab#subdirectory=s",
        ),
    ],
)
def test_a_package_depends_on_the_opgen_that_wrote_it(write, monkeypatch, record, source):
    site = write({"opgen-1.dist-info/METADATA": "Name: opgen"})
    if record:
        write({"opgen-1.dist-info/direct_url.json": json.dumps(record)})
    monkeypatch.setattr("opgen.__file__", str(site / "opgen/__init__.py"))
    assert opgen_source() == source


@pytest.mark.parametrize("first", ["pass", "sys.modules['kernels'] = sys"])
def test_an_application_finds_its_kernels_in_its_zip(write, regenerate, tmp_path_factory, first):
    kernels = {"__init__.py": "BY = 2", "a.py": "from . import BY\ndef f_cpu(x): return BY * x"}
    root = write({f"kernels/{name}": text for name, text in kernels.items()})
    write({"registry/a.yaml": "- func: f(Tensor x) -> Tensor"})
    regenerate()
    elsewhere = tmp_path_factory.mktemp("zipped")
    archive = shutil.make_archive(elsewhere / "application", "zip", root)
    script = f"import sys, numpy, generated; {first}; assert generated.ops.f(numpy.ones(1)) == 2"
    python("-c", script, cwd=elsewhere, path=[archive])


@pytest.mark.torch
def test_code_in_format_1_still_runs(write):
    pytest.importorskip("torch")
    python("-c", USE_FORMAT_1, cwd=write(FORMAT_1))


@pytest.mark.usefixtures("compiler")
def test_a_new_package_passes_its_own_test_and_hooks(opgen, tmp_path, monkeypatch):
    assert opgen("init", "my_ops").status == opgen("generate", "--check").status == 0
    python("-m", "pytest", "-k", "not torch", cwd=tmp_path)
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / ".git/pre-commit"))
    python("-m", "pre_commit", "run", "--all-files", cwd=tmp_path)


@pytest.mark.parametrize("name", ["my-ops", "../up", "class", "numpy", "json", "_hidden", ""])
def test_a_name_that_cannot_be_a_package_is_refused(tmp_path, name):
    with pytest.raises(OpgenError, match=f"`{name}`"):
        init(tmp_path, name)
    assert not [*tmp_path.iterdir()]


def test_a_package_is_not_added_to_settings_that_exist(opgen, write):
    root = write({"pyproject.toml": "[project]\n"})
    result = opgen("init", "my_ops")
    assert (result.status, [path.name for path in root.iterdir()]) == (2, ["pyproject.toml"])
    assert "pyproject.toml exists already" in result.err
