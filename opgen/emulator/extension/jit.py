"""Has `torch.utils.cpp_extension.load` and `load_inline` build CUDA sources for the emulator."""

import inspect
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from opgen.emulator.extension.spec import CUDA_SUFFIX, Extension

_MODULE = "torch.utils.cpp_extension"

# A build may take minutes. A process whose work is timed sets this to what stops its clock.
untimed: Callable[[], AbstractContextManager[None]] = nullcontext


def install() -> None:
    """That module is slow to import, so it is changed only when the program imports it."""
    if _MODULE in sys.modules:
        _redirect(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _OnImport())


class _OnImport(MetaPathFinder):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _MODULE else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_redirect(module: ModuleType) -> None:
                execute(module)
                _redirect(module)

            loader.exec_module = execute_and_redirect
        return spec


def _redirect(module: Any) -> None:
    original = module._jit_compile

    @wraps(original)
    def jit_compile(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(original).bind(*args, **kwargs).arguments
        sources = tuple(Path(os.path.abspath(source)) for source in given["sources"])
        if not given["with_cuda"] and all(source.suffix != CUDA_SUFFIX for source in sources):
            return original(*args, **kwargs)
        flags = [*(given["extra_cflags"] or ()), *(given["extra_cuda_cflags"] or ())]
        folders = *(given["extra_include_paths"] or ()), *_values("-I", flags)
        include_dirs = tuple(Path(os.path.abspath(folder)) for folder in folders)
        extension = Extension(given["name"], sources, include_dirs, tuple(_values("-D", flags)))
        return _load(extension, given["is_python_module"])

    module._jit_compile = jit_compile


def _values(option: str, flags: Sequence[str]) -> Iterator[str]:
    """Of both `-Ivalue` and `-I value`. torch joins its flags for a shell, so they are split so."""
    words = iter(shlex.split(" ".join(flags)))
    return (
        word.removeprefix(option) or next(words, "") for word in words if word.startswith(option)
    )


def _load(extension: Extension, is_module: bool) -> ModuleType | str:
    from opgen.emulator import torch_device
    from opgen.emulator.extension.build import build
    from opgen.emulator.extension.loading import loaded

    # The program may have written new text to the same files, so nothing is remembered.
    with untimed():
        built = build.__wrapped__(extension, torch_device.claimed_gpu())
    for note in built.notes():
        print(f"opgen: {note}", file=sys.stderr)
    spec = loaded(built).find_spec(extension.name)
    if not is_module:
        return str(built.library)
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
