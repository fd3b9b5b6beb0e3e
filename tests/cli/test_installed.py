"""opgen as users get it: outside the checkout, with only its own dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
FAULTY = {
    "registry/ops.yaml": "- func: bump(Tensor self) -> Tensor",
    "kernels/ops.py": "def bump_cpu(self):\n    self += 1\n    return self.copy()",
}


def run(*command, cwd, check=True, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def commit(folder):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        run(*GIT, *arguments, cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, with the folders that a wheel must leave out."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("opgen", "kernels", "registry"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    commit(folder)
    return folder


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder)
    return folder / ("Scripts" if os.name == "nt" else "bin")


def pip(*arguments, cwd):
    run(sys.executable, "-m", "pip", "--disable-pip-version-check", "-q", *arguments, cwd=cwd)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_init_generate_lint_without_torch(repository, scripts, tmp_path, source):
    target = f"git+{repository.as_uri()}"
    if source == "wheel":
        pip("wheel", "--no-deps", "-w", "dist", repository, cwd=tmp_path)
        (target,) = (tmp_path / "dist").iterdir()
        tops = {name.split("/")[0] for name in zipfile.ZipFile(target).namelist()}
        assert {top for top in tops if not top.endswith(".dist-info")} == {"opgen"}
    in_venv = "--python", scripts / "python"
    pip(*in_venv, "uninstall", "-y", "opgen", cwd=tmp_path)
    pip(*in_venv, "install", "--no-compile", target, cwd=tmp_path)
    project = tmp_path / "project"
    project.mkdir()
    assert run(scripts / "python", "-c", "import torch", cwd=project, check=False).returncode
    for command in ("init", "generate"):
        run(scripts / "opgen", command, cwd=project)
    assert run(scripts / "opgen", "lint", cwd=project).stdout.count("No errors") == 1
    if shutil.which("c++"):  # Without one, the CUDA kernels are not run, which --strict refuses.
        strict = run(scripts / "opgen", "lint", "--strict", cwd=project)
        assert strict.stdout.count("No errors") == 1


def test_the_hooks_under_real_pre_commit(repository, opgen, write, tmp_path):
    pytest.importorskip("pre_commit")
    good, bad = tmp_path / "good", tmp_path / "bad"
    good.mkdir()
    opgen("init", cwd=good)
    opgen("generate", cwd=good)
    write({f"bad/{name}": text for name, text in FAULTY.items()})
    commit(good)
    commit(bad)

    def try_repo(project, *hook):
        command = sys.executable, "-m", "pre_commit", "try-repo", repository, *hook, "--all-files"
        return run(*command, cwd=project, check=False, PRE_COMMIT_HOME=str(tmp_path / "home"))

    passed = try_repo(good)
    assert (passed.returncode, passed.stdout.count("Passed")) == (0, 3), passed.stdout
    failed = try_repo(bad, "opgen-lint")
    assert failed.returncode == 1 and "error[undeclared-mutation]: bump" in failed.stdout
