"""examples/layers: kernels that are filled-in stubs, and a package that ships."""

import difflib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE, KERNELS = ROOT / "examples/layers", "src/layers/kernels"


def test_only_the_marked_lines_of_fresh_stubs_were_changed(regenerate, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    assert regenerate(check=True) == []
    shutil.rmtree(tmp_path / KERNELS)
    stubs = [change.path for change in regenerate() if change.path.stem != "__init__"]
    assert len(stubs) == 6
    for path in stubs:
        stub, kept = (p.read_text().splitlines() for p in (path, EXAMPLE / KERNELS / path.name))
        for change, start, end, *_ in difflib.SequenceMatcher(None, stub, kept).get_opcodes():
            if change != "equal":
                assert all("TODO" in line for line in stub[start:end]) and end > start, path.name


@pytest.mark.usefixtures("compiler", "nvrtc")
def test_it_passes_strict_lint(opgen):
    result = opgen("lint", "--strict", "--no-cache", cwd=EXAMPLE)
    assert result.status == 0, result.out + result.err
    assert "compiled, run on the host" in result.out


def test_its_wheel_names_this_opgen_and_trains_while_zipped(tmp_path):
    if not hasattr(pytest.importorskip("torch").Tag, "inplace"):
        pytest.skip("needs a newer PyTorch")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=EXAMPLE, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    metadata = zipfile.Path(wheel, "layers-0.1.0.dist-info/METADATA").read_text()
    assert f"Requires-Dist: opgen @ {ROOT.as_uri()}\n" in metadata
    test = shutil.copy(EXAMPLE / "tests/test_training.py", tmp_path)
    zipped = os.environ | {"PYTHONPATH": str(wheel)}
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], cwd=tmp_path, env=zipped, check=True
    )
