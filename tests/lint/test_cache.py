"""A cached result stands for as long as its calls do what they did, and no longer."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import pytest

SCHEMA = "- func: {}(Tensor x) -> Tensor\n"
# `must_write` stands for whatever a kernel's behaviour may depend on.
KERNEL = """
import ctypes, glob, os, pathlib, sqlite3, subprocess, tempfile
import numpy as np

HOME = pathlib.Path(__file__).parents[1]

def imports(name):
    try:
        return __import__(name, fromlist=["_"])
    except ImportError:
        return None

def loads(path):
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        return None

{prelude}

def {name}_cpu(x):
    if {must_write}:
        x[...] = 1
    return np.array(x)
"""


def kernel(name, must_write="False", prelude=""):
    source = KERNEL.format(name=name, must_write=must_write, prelude=prelude)
    return {f"registry/{name}.yaml": SCHEMA.format(name), f"kernels/{name}.py": source}


@pytest.fixture
def run(opgen, tmp_path_factory):
    """Lint with a cache of its own. Returns the ops found to write, and how many were cached."""
    folder = tmp_path_factory.mktemp("cache")

    def lint(*flags, env=(), select="undeclared-mutation"):
        env = {"OPGEN_CACHE_DIR": str(folder)} | dict(env)
        result = opgen("lint", "--jobs", "1", "--select", select, *flags, env=env)
        assert result.status in (0, 1), result.err
        cached = re.search(r"\((\d+) cached\)", result.out)
        accused = re.findall(r"^error\S+ (?:\w+::)?(\w+)", result.out, re.MULTILINE)
        return set(accused), int(cached[1]) if cached else 0

    lint.folder = folder
    return lint


def database(path, value):
    script = f"create table if not exists t(v); delete from t; insert into t values ({value});"
    with sqlite3.connect(path) as connection:
        connection.executescript(script)
    connection.close()


def relink(link, target):
    link.unlink(missing_ok=True)
    link.symlink_to(target)


# For each op: when it writes, and the statement that its module starts with.
DEPENDENTS = {
    "helper": ("WRITES", "from kernels._helper import WRITES"),
    "lazy_helper": ("imports('kernels._lazy').WRITES", ""),
    "outside_helper": ("imports('outside').WRITES", ""),
    "new_module": ("imports('kernels._fast')", ""),
    "data": ("(HOME / 'data/mode.txt').read_text() == '1'", ""),
    "mapped_data": ("np.memmap(HOME / 'data/table.bin')[0]", ""),
    "new_file": ("FAST", "FAST = (HOME / 'data/built').exists()"),
    "removed_file": ("not os.path.isfile(HOME / 'data/safe')", ""),
    "listing": ("glob.glob(f'{HOME}/plugins/*.on')", ""),
    "link": ("(HOME / 'data/current').resolve().read_text() == '1'", ""),
    "table": (
        "V",
        "(V,) = sqlite3.connect(HOME / 'data/t.db').execute('select * from t').fetchone()",
    ),
}


def test_only_the_ops_that_rest_on_a_change_run_again(run, write, tmp_path):
    for name, dependence in DEPENDENTS.items():
        write(kernel(name, *dependence))
    modules = "kernels/_helper.py", "kernels/_lazy.py", "lib/outside.py"
    scratch = "with tempfile.TemporaryDirectory() as folder: os.listdir(folder)"
    write(
        kernel("own") | kernel("bystander", prelude=scratch) | dict.fromkeys(modules, "WRITES = 0")
    )
    write({"data/mode.txt": "0", "data/table.bin": b"\0", "data/safe": "", "plugins/a.off": ""})
    write({"data/old": "0", "data/new": "1"})
    relink(tmp_path / "data/current", "old")
    database(tmp_path / "data/t.db", 0)
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path / "lib"), *sys.path])}
    everything = len(DEPENDENTS) + 2
    assert run(env=env) == (set(), 0)
    assert run(env=env) == (set(), everything)

    for name in modules:  # Neither the size nor the time of the file gives the edit away.
        before = (tmp_path / name).stat()
        write({name: "WRITES = 1"})
        os.utime(tmp_path / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    write(kernel("own", "True"))
    write({"data/mode.txt": "1", "data/table.bin": b"\1", "data/built": "", "plugins/a.on": ""})
    (tmp_path / "data/safe").unlink()
    relink(tmp_path / "data/current", "new")
    database(tmp_path / "data/t.db", 1)
    changed = {"own", *DEPENDENTS} - {"new_module"}
    assert run(env=env) == (changed, 2)

    write({"kernels/_fast.py": ""})
    assert run("--op", "new_module", env=env) == ({"new_module"}, 0)


@pytest.mark.parametrize("prelude", ["", "LIMIT = limit()"])
def test_a_data_file_that_affects_no_stored_call(run, write, prelude):
    reader = "def limit(): return int((HOME / 'limit.txt').read_text())"
    must_write = "x.size > LIMIT" if prelude else "x.size > limit()"
    write(kernel("f", must_write, f"{reader}\n{prelude}") | {"limit.txt": "9" * 12})
    assert [run(), run()] == [(set(), 0), (set(), 1)]
    write({"limit.txt": "50000"})
    assert run() == ({"f"}, 0)


def test_an_edit_of_the_registry_or_of_the_settings(run, write):
    write(kernel("f", "True") | {"registry/f.yaml": "- func: f(Tensor(a!) x) -> Tensor"})
    assert run() == (set(), 0)
    write(kernel("f", "True"))
    assert run() == ({"f"}, 0)

    for place, writes in ("a", "False"), ("b", "True"):
        write({f"{place}/kernels/f.py": kernel("f", writes)["kernels/f.py"]})
    write({"pyproject.toml": '[tool.opgen]\nkernels = "a/kernels"'})
    assert run() == (set(), 0)
    write({"pyproject.toml": '[tool.opgen]\nkernels = "b/kernels"'})
    assert run() == ({"f"}, 0)


def test_options_samples_and_the_environment_are_part_of_the_key(run, write):
    write(kernel("f", "os.environ.get('FAST') or x.sum() == int('7' * 7)"))
    write({"samples.py": "import numpy as np\nSAMPLES = {'f': [(np.array([2.0]),)]}"})
    assert run(select="undeclared-alias", env={"FAST": "1"}) == (set(), 0)
    assert run(env={"FAST": "1"}) == ({"f"}, 0)
    assert [run(), run("--samples", "samples.py")] == [(set(), 0)] * 2
    write({"samples.py": "import numpy as np\nSAMPLES = {'f': [(np.array([7777777.0]),)]}"})
    assert run("--samples", "samples.py") == ({"f"}, 0)


def test_stale_bytecode_is_never_run(run, write, tmp_path):
    write(kernel("f", "0"))
    subprocess.run([sys.executable, "-m", "compileall", "-q", "kernels"], cwd=tmp_path, check=True)
    before = (tmp_path / "kernels/f.py").stat()
    write(kernel("f", "1"))
    os.utime(tmp_path / "kernels/f.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run() == ({"f"}, 0)


def test_a_variable_that_is_no_part_of_the_key_shows_in_the_replay(run, write):
    write(kernel("f", "os.environ.get('RUNNER_FAST') and x.size > 300"))
    assert [run(), run(env={"RUNNER_NAME": "other"})] == [(set(), 0), (set(), 1)]
    assert run(env={"RUNNER_FAST": "1"}) == ({"f"}, 0)


def test_a_cache_beside_the_kernels_does_not_hide_them(run, write, tmp_path):
    env = {"OPGEN_CACHE_DIR": str(tmp_path)}
    write(kernel("f"))
    assert run(env=env) == (set(), 0)
    write(kernel("f", "True"))
    assert run(env=env) == ({"f"}, 0)


def test_a_file_that_changes_during_the_run_is_not_relied_on(run, write):
    write(kernel("edited", prelude="os.utime(__file__)") | kernel("plain"))
    assert [run(), run()] == [(set(), 0), (set(), 1)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.usefixtures("compiler")
def test_shared_libraries(run, write, tmp_path):
    def build(name, source, *flags):
        command = ["c++", "-shared", "-fPIC", "-o", name, "-x", "c", "-", "-x", "none", *flags]
        subprocess.run(command, input=source.encode(), cwd=tmp_path, check=True)

    def needing(folder):
        build(f"{folder}/libdep.so.0", "int dep() { return 0; }")
        build(f"{folder}/libdep.so.1", "int dep() { return 1; }")
        relink(tmp_path / folder / "libdep.so", "libdep.so.0")
        flags = f"-L{folder}", "-ldep", "-Wl,-rpath,$ORIGIN"
        build(f"{folder}/lib.so", "int dep(); int writes() { return dep(); }", *flags)

    for name in ("rebuilt", "dependency", "relinked", "built_later", "untouched"):
        write(kernel(name, "LIB and LIB.writes()", f"LIB = loads(HOME / '{name}/lib.so')"))
        (tmp_path / name).mkdir()
        if name != "built_later":
            needing(name)
    assert run() == (set(), 0)
    build("rebuilt/lib.so", "int writes() { return 1; }")
    build("built_later/lib.so", "int writes() { return 1; }")
    shutil.copy(tmp_path / "dependency/libdep.so.1", tmp_path / "dependency/libdep.so.0")
    relink(tmp_path / "relinked/libdep.so", "libdep.so.1")
    assert run() == ({"rebuilt", "dependency", "relinked", "built_later"}, 1)


@pytest.mark.usefixtures("compiler")
def test_a_header(run, write):
    source = """
        import pathlib
        import numpy as np
        from opgen.runtime import RawKernel

        HOME = pathlib.Path(__file__).parents[1]
        COPY = RawKernel(
            '#include "outer.cuh"\\n'
            'extern "C" __global__ void copy(const float* x, float* y) { *y = *x * SCALE; }',
            "copy",
            (f"-I{HOME}/first", f"-I{HOME}/second"),
        )

        def f_cpu(x):
            if x.dtype != np.float32 or x.shape != (1,):
                raise ValueError("x must be float32, of shape (1,)")
            return x.copy()

        def f_cuda(x):
            y = x.copy()
            COPY((1,), (1,), (x, y))
            return y
    """
    write({"registry/f.yaml": SCHEMA.format("f"), "kernels/f.py": source})
    write({"second/outer.cuh": '#include "inner.cuh"', "second/inner.cuh": "#define SCALE 1"})
    write({"first/README": ""})

    def lint():
        return run(select="backend-mismatch")

    assert [lint(), lint()] == [(set(), 0), (set(), 1)]
    write({"second/inner.cuh": "#define SCALE 2"})
    assert lint() == ({"f"}, 0)
    write({"first/outer.cuh": "#define SCALE 1"})
    assert lint() == (set(), 0)


@pytest.mark.torch
@pytest.mark.slow
def test_a_torch_library(run, write):
    source = """
        import torch
        from helper import WRITES

        @torch.library.custom_op("cached::f", mutates_args=())
        def f(x: torch.Tensor) -> torch.Tensor:
            return (x.add_(1) if WRITES else x).clone()
    """
    write({"library.py": source, "helper.py": "WRITES = 0"})
    flags = "--import", "library.py", "--torch", "cached"
    assert [run(*flags), run(*flags)] == [(set(), 0), (set(), 1)]
    write({"helper.py": "WRITES = 1"})
    assert run(*flags) == ({"f"}, 0)


@pytest.mark.slow
def test_a_damaged_cache_costs_only_time(run, write):
    write(kernel("f", "True") | kernel("g") | kernel("h"))
    assert run("--no-cache") == ({"f"}, 0) and not list(run.folder.iterdir())
    run()
    stored = sorted(run.folder.glob("corpora/*"), key=lambda path: path.stat().st_size)
    damages = lambda data: b"", lambda data: data[:-9], lambda data: data[:-9] + bytes(9)
    for path, damage in zip(stored, cycle(damages)):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run(), run("--no-cache")] == [({"f"}, 0), ({"f"}, 3), ({"f"}, 0)]


def test_a_cache_that_cannot_be_written_costs_only_time(run, write, tmp_path):
    write(kernel("f", "True") | {"file": ""})
    assert run(env={"OPGEN_CACHE_DIR": str(tmp_path / "file")}) == ({"f"}, 0)


def test_runs_at_once_leave_a_whole_cache(run, write):
    write(kernel("f", "True") | kernel("g"))
    with ThreadPoolExecutor() as pool:
        assert [found for found, _ in pool.map(lambda _: run(), range(2))] == [{"f"}] * 2
    assert run() == ({"f"}, 2)
