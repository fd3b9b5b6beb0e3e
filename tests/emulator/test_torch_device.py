"""The emulated device as the commands give it. It is never turned on in this process."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = [pytest.mark.torch, pytest.mark.skipif(not find_spec("torch"), reason="needs torch")]

OPS = """
    import torch

    library = torch.library.Library("gpu", "DEF")
    library.define("sound(Tensor x) -> Tensor")
    library.define("writes(Tensor x) -> Tensor")
    library.impl("sound", lambda x: x.clone(), "CUDA")
    library.impl("writes", lambda x: x.zero_().clone(), "CUDA")

    if __name__ == "__main__":
        print(torch.cuda.is_available() and torch.cuda.get_device_name())
        if torch.cuda.is_available():
            torch.ops.gpu.writes(torch.ones(3, device="cuda"))
"""
LINT = "lint", "--import", "ops.py", "--torch", "gpu", "--select", "undeclared-mutation"


def python(*arguments, cwd, **variables):
    command, env = [sys.executable, *map(str, arguments)], os.environ | variables
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


def test_torch_behaves_as_with_a_gpu(compiler, tmp_path):
    inner = Path(__file__).with_name("on_torch_device.py")
    options = "--opgen-device", "emulated", "--opgen-gpu", "l4", "-p", "no:cacheprovider"
    done = python("-m", "pytest", "-q", inner, *options, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_lint_runs_cuda_kernels_and_proves_their_faults(compiler, opgen, write):
    folder = write({"ops.py": OPS})
    result = opgen(*LINT, "--device", "emulated", "--format", "json")
    assert result.findings == [("undeclared-mutation", "gpu::writes", "x")]
    assert {row["cuda"] for row in result.json["ops"]} == {"run on the emulated device"}
    script = result.json["findings"][0]["reproducer"]
    assert "if not torch.cuda.is_available():" in script
    assert "AssertionError" in python("-c", script, cwd=folder).stderr


def test_without_the_device_the_reason_names_the_flag(opgen, write):
    write({"ops.py": OPS})
    rows = opgen(*LINT, "--format", "json").json["ops"]
    assert ["--device emulated" in row["reason"] for row in rows] == [True, True]
    assert opgen("watch", "ops.py").out == "False\n"


def test_watch_takes_the_device_from_the_settings(compiler, opgen, write):
    write({"ops.py": OPS, "pyproject.toml": '[tool.opgen]\ndevice = "emulated"\ngpu = "T4"\n'})
    result = opgen("watch", "ops.py")
    assert (result.status, result.out) == (1, "Tesla T4\n")
    assert "undeclared-mutation" in result.err


@pytest.mark.parametrize(
    "command",
    [
        ("opgen", *LINT, "--device", "emulated"),
        ("opgen", "watch", "--device", "emulated", "ops.py"),
        ("pytest", "--opgen-device", "emulated"),
    ],
)
def test_with_no_compiler_it_says_what_to_install(write, command):
    folder = write({"ops.py": OPS})
    done = python("-m", *command, cwd=folder, CXX="absent", OPGEN_CACHE_DIR=str(folder / "cache"))
    assert (done.returncode, "install g++" in done.stderr) == (2, True), done.stderr


def test_a_build_of_torch_for_a_gpu_is_refused(opgen, write):
    folder = write(
        {"ops.py": OPS, "site/torch/__init__.py": "", "site/torch/lib/libtorch_cuda.so": ""}
    )
    result = opgen("watch", "--device", "emulated", "ops.py", env={"PYTHONPATH": f"{folder}/site"})
    assert (result.status, "needs a CPU build of torch" in result.err) == (2, True)
