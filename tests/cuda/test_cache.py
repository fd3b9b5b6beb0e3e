"""The cache of compiled kernels."""

import ctypes
import tempfile

import pytest

from opgen.emulator.faults import UnavailableError
from opgen.emulator.sanitizer.build import build
from opgen.runtime.cuda import cache
from opgen.runtime.cuda.toolchain import compile_ptx

SOURCE = 'extern "C" __global__ void k(int* y) { *y = 1; }'


@pytest.fixture
def folders(tmp_path, monkeypatch):
    monkeypatch.setenv("OPGEN_CACHE_DIR", str(tmp_path))
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "compiled-kernels", tmp_path / "tmp"


def test_a_damaged_library_is_rebuilt_and_no_temporary_file_is_left(compiler, folders):
    kernels, temporary = folders
    path = build(SOURCE, ["k"], [])
    whole = path.read_bytes()
    for damaged in (b"", whole[:1000], whole[:500] + b"\xff" * 8 + whole[508:]):
        path.write_bytes(damaged)
        assert build(SOURCE, ["k"], []).read_bytes() == whole
    assert ctypes.CDLL(str(path)).opgen_launch
    with pytest.raises(UnavailableError):
        build(SOURCE.replace("*y = 1", 'asm("exit;")'), ["k"], [])
    assert sorted(file.suffix for file in kernels.iterdir()) == [".o", ".so"]
    assert list(temporary.iterdir()) == []


def ptx(*arguments):
    pytest.importorskip("cuda.bindings.nvrtc")
    return compile_ptx(*arguments)


@pytest.mark.parametrize("compiled", [ptx, lambda source, options: build(source, ["k"], options)])
def test_no_kernel_outlives_a_header_that_it_read(compiler, tmp_path, compiled):
    source = "#include CONFIG\n" + SOURCE.replace("1", "VALUE")
    options = ["-DCONFIG=<outer.h>", f"-I{tmp_path}/first", f"-I{tmp_path}"]
    (tmp_path / "first").mkdir()
    (tmp_path / "outer.h").write_text("#include <inner.h>")
    made = set()
    for value, name in enumerate(["inner.h", "inner.h", "first/inner.h"]):
        (tmp_path / name).write_text(f"#define VALUE {value}")
        made.add(compiled(source, options))
    assert len(made) == 3


def test_an_interrupted_write_leaves_nothing(folders, monkeypatch):
    def interrupt(*paths):
        raise KeyboardInterrupt

    monkeypatch.setattr(cache.os, "replace", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cache.cached(["key"], ".ptx", lambda: b"text")
    assert list(folders[0].iterdir()) == []


def test_a_kernel_with_a_header_is_found_again_from_another_folder(compiler, tmp_path, monkeypatch):
    source = '#include <cuda_fp16.h>\nextern "C" __global__ void k(__half* x) { x[0] = x[1]; }'
    first = build(source, ["k"], ())
    monkeypatch.chdir(tmp_path)
    assert build(source, ["k"], ()) == first
