"""Builds an extension for the emulated device, a file at a time. It does not import torch."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from opgen.emulator.extension.compiling import TranslationUnit
from opgen.emulator.extension.failures import Failure
from opgen.emulator.extension.linking import linked
from opgen.emulator.extension.spec import Extension
from opgen.emulator.extension.toolchain import toolchain
from opgen.emulator.faults import UnavailableError
from opgen.emulator.gpus import Gpu
from opgen.emulator.sanitizer.build import binutils
from opgen.emulator.torch_device.build import library_path
from opgen.errors import OpgenError

# With fewer files to compile, precompiling torch's headers takes longer than it saves.
_FILES_TO_PRECOMPILE_FOR = 4
_MEMORY_FOR_A_JOB = 2 << 30
_REGISTRATION = re.compile(r"TORCH_LIBRARY_(?:init_(\w+)|FRAGMENT_init_(\w+)_\d+)\(")


@dataclass(frozen=True)
class Build:
    """`inputs` are the user's sources and headers, and `failures` the files that were left out."""

    extension: Extension
    library: Path
    inputs: Sequence[Path] = field(compare=False, repr=False)
    failures: Mapping[Path, Failure] = field(compare=False, repr=False)

    @property
    def built(self) -> list[Path]:
        return [file for file in self.extension.files() if file not in self.failures]

    @cached_property
    def _symbols(self) -> str:
        return binutils("nm", "-Cp", "--defined-only", self.library)

    @property
    def namespaces(self) -> list[str]:
        """Those of its `TORCH_LIBRARY` blocks."""
        return sorted({"".join(names) for names in _REGISTRATION.findall(self._symbols)})

    @property
    def registers_by_name(self) -> bool:
        """Whether it has ops whose namespaces are only in strings, and so in no symbol."""
        return "c10::RegisterOperators" in self._symbols

    @property
    def modules(self) -> list[str]:
        return re.findall(r" T PyInit_(\w+)", self._symbols)

    @property
    def binds_functions(self) -> bool:
        return "pybind11::module_::def<" in self._symbols

    def why_missing(self, function: str) -> UnavailableError | None:
        """The failure of a file that has this name in it, or best of all defines it."""
        name = re.escape(function)
        texts = {file: file.read_text("utf-8", "replace") for file in self.failures}
        for sign in rf"\b{name}\s*\([^;{{}}]*\)\s*\{{", rf"\b{name}\b":
            for file, text in texts.items():
                if re.search(sign, text):
                    return self.failures[file].error()
        return None

    def why_no_module(self) -> UnavailableError | None:
        return None if self.modules else self.why_missing("PYBIND11_MODULE")

    def notes(self) -> list[str]:
        return [
            f"{os.path.relpath(file)} was not built: {failure.error()}"
            for file, failure in self.failures.items()
        ]


@cache
def build(extension: Extension, gpu: Gpu) -> Build:
    library_path()  # It explains a torch that will not do.
    units = [TranslationUnit(extension, file, gpu) for file in extension.files()]
    units.sort(key=lambda unit: not unit.is_cuda)
    try:
        results = _compile(units)
        objects = [result for result in results.values() if isinstance(result, Path)]
        library = linked(extension.name, objects)
    except UnavailableError as error:
        raise OpgenError(f"extension `{extension.name}`: {error}") from error
    failures = {file: result for file, result in results.items() if isinstance(result, Failure)}
    inputs = dict.fromkeys([*results, *(path for unit in units for path in unit.inputs())])
    return Build(extension, library, list(inputs), failures)


def _compile(units: Sequence[TranslationUnit]) -> dict[Path, Path | Failure]:
    stale = [unit for unit in units if not unit.is_compiled()]
    if len(stale) >= _FILES_TO_PRECOMPILE_FOR:
        toolchain().precompile()
    results = {}
    pool = ThreadPoolExecutor(_jobs())
    try:
        largest_first = sorted(stale, key=lambda unit: -unit.file.stat().st_size)
        running = {pool.submit(unit.compiled): unit.file for unit in largest_first}
        for count, done in enumerate(as_completed(running), 1):
            results[running[done]] = result = done.result()
            verb = "built" if isinstance(result, Path) else "could not build"
            progress = f"opgen: [{count}/{len(stale)}] {verb} {os.path.relpath(running[done])}"
            print(progress, file=sys.stderr, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return {unit.file: results.get(unit.file) or unit.compiled() for unit in units}


def _jobs() -> int:
    """MAX_JOBS is what torch's own builds go by."""
    if os.environ.get("MAX_JOBS", "").isdigit():
        return max(int(os.environ["MAX_JOBS"]), 1)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(min(len(os.sched_getaffinity(0)), memory // _MEMORY_FOR_A_JOB), 1)
