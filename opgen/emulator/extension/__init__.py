"""Builds a PyTorch extension's C++ and CUDA for the emulated device, with no nvcc."""

import os
from collections.abc import Iterable
from pathlib import Path

from opgen.emulator.extension.spec import Extension


def load(
    name: str,
    sources: Iterable[str | Path],
    include_dirs: Iterable[str | Path] = (),
    defines: Iterable[str] = (),
) -> None:
    """Turn the emulated device on, and build and load an extension. `import name` then finds it."""
    from opgen.emulator.extension.loading import load_extension

    load_extension(Extension(name, _absolute(sources), _absolute(include_dirs), tuple(defines)))


def _absolute(paths: Iterable[str | Path]) -> tuple[Path, ...]:
    return tuple(Path(os.path.abspath(path)) for path in paths)
