"""Declarations in C++ and CUDA files, and what the kernels there do with their arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.sources.files import CPP_SUFFIXES, suffix_of

if TYPE_CHECKING:
    from opgen.sources.registry import Registry
    from opgen.sources.text import SourceFile


def cpp_files(registry: Registry) -> list[SourceFile]:
    files = (contents.file for contents in registry.files)
    return [file for file in files if suffix_of(file.path) in CPP_SUFFIXES]


def has_cpp_kernels(registry: Registry) -> bool:
    """Whether any file may register a kernel. If none does, the analysis need not be loaded."""
    return any(contents.may_register for contents in registry.files)
