"""What a user says of an extension: its name and its files."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from opgen.errors import OpgenError

CUDA_SUFFIX = ".cu"
SOURCE_SUFFIXES = (CUDA_SUFFIX, ".cpp", ".cc", ".cxx")
_ROOT_MARKS = (".git", "pyproject.toml", "setup.py")


@dataclass(frozen=True)
class Extension:
    """`sources` are files or folders. Paths are absolute, and a define is NAME or NAME=VALUE."""

    name: str
    sources: tuple[Path, ...]
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()

    def files(self) -> list[Path]:
        found: list[Path] = []
        for source in self.sources:
            if not source.exists():
                raise OpgenError(f"extension `{self.name}`: there is no {source}")
            inside = sorted(source.rglob("*")) if source.is_dir() else [source]
            files = [path for path in inside if path.suffix in SOURCE_SUFFIXES and path.is_file()]
            if not files:
                kinds = ", ".join(SOURCE_SUFFIXES)
                raise OpgenError(f"extension `{self.name}`: {source} has no source file ({kinds})")
            found += files
        return list(dict.fromkeys(found))

    def header_folders(self, file: Path) -> list[Path]:
        """Those given, then the file's own and those above it, each with its `include` folder."""
        above = list(file.parents)
        is_root = [any(os.path.exists(up / mark) for mark in _ROOT_MARKS) for up in above]
        if not any(is_root):
            is_root = [up in self.sources or up == Path.cwd() for up in above]
            last = max((height for height, is_it in enumerate(is_root) if is_it), default=0)
        else:
            last = is_root.index(True)
        near = (each for up in above[: last + 1] for each in (up, up / "include") if each.is_dir())
        return list(dict.fromkeys([*self.include_dirs, *near]))


def is_dotted_name(name: str) -> bool:
    return name.isascii() and all(part.isidentifier() for part in name.split("."))


def with_flags(configured: Iterable[Extension], flags: Iterable[str]) -> tuple[Extension, ...]:
    """The extensions of the settings, and the file or folder that each NAME=PATH adds."""
    by_name = {extension.name: extension for extension in configured}
    for flag in flags:
        name, _, path = flag.partition("=")
        if not path or not is_dotted_name(name):
            raise OpgenError(f"--extension takes NAME=PATH, as in 'ops=csrc', and not '{flag}'")
        known = by_name.get(name, Extension(name, ()))
        by_name[name] = replace(known, sources=(*known.sources, Path(os.path.abspath(path))))
    return tuple(by_name.values())
