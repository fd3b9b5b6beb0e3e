"""Compiles one file of an extension, or finds why it cannot be compiled."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from opgen.emulator.extension.failures import Failure
from opgen.emulator.extension.headers import INCLUDE
from opgen.emulator.extension.rewriting import SHARED_ALIGNMENT, rewritten
from opgen.emulator.extension.spec import CUDA_SUFFIX, Extension
from opgen.emulator.extension.toolchain import (
    LINE_NUMBERS,
    NVCC_MACROS,
    PRELUDE,
    RejectedError,
    toolchain,
)
from opgen.emulator.gpus import Gpu
from opgen.emulator.sanitizer import x86
from opgen.runtime.cuda.cache import cached_with_inputs, content_of, inputs_of, up_to_date
from opgen.runtime.places import scratch_folder

SHARED_SECTION = "opgen_shared"

# Build scripts define one of these to ask for the CUDA half of an extension.
_USUAL_MACROS = ("USE_CUDA", "WITH_CUDA", "TORCH_API_INCLUDE_EXTENSION_H")
_ENTERED_FILE = re.compile(r'^# 1 "((?:\\.|[^"\\])*)"(?: 1)?$', re.MULTILINE)
_LIBRARY_CALL = re.compile(
    r"^\t(call|jmp|bl|b)\t(mem(?:cpy|move|set)|malloc|__assert_fail)\b", re.M
)
_SHARED_VARIABLE = re.compile(
    rf"^\t\.section\t\.(bss|data)[^,\n]*(,.*\n\t\.align\s(?:{SHARED_ALIGNMENT}|16\n(?=.*%object)))",
    re.MULTILINE,
)


class _PassingError(Exception):
    """A failure that is not cached, since no file that was read is its cause."""


@dataclass(frozen=True)
class TranslationUnit:
    extension: Extension
    file: Path
    gpu: Gpu

    @property
    def is_cuda(self) -> bool:
        return self.file.suffix == CUDA_SUFFIX

    def is_compiled(self) -> bool:
        return bool(up_to_date(self._key, ".o"))

    def inputs(self) -> list[Path]:
        """The user's files that went into it."""
        return [Path(path) for path in inputs_of(self._key) if is_users(path)] or [self.file]

    def compiled(self) -> Path | Failure:
        try:
            path = cached_with_inputs(self._key, ".o", self._compile)
        except _PassingError as error:
            failure: Failure = error.args[0]
            return failure
        with path.open("rb") as stored:
            is_failure = stored.read(1) == b"{"
        return Failure(**json.loads(content_of(path))) if is_failure else path

    def syntax_error(self) -> Failure | None:
        """A first answer to whether it compiles, at a fraction of the cost."""
        tools = toolchain()
        with scratch_folder() as scratch:
            try:
                source = self._as_cpp(self._preprocessed(Path(scratch), True), Path(scratch))
                tools.run(*tools.flags, "-fsyntax-only", source)
            except RejectedError as error:
                return Failure.parse(str(error), str(self.file), is_users)
        return None

    @cached_property
    def _key(self) -> list[str]:
        folders = map(str, self._folders)
        return [*toolchain().key, _own_source(), str(self.file), self._settings, *folders]

    @cached_property
    def _folders(self) -> list[Path]:
        tools = toolchain()
        return [*tools.own_folders, *self.extension.header_folders(self.file), *tools.torch_folders]

    @property
    def _settings(self) -> str:
        """What comes between torch's precompiled headers and the file."""
        gpu, (major, minor) = self.gpu, self.gpu.capability
        fields = (major, minor, gpu.multiprocessors, gpu.threads_per_multiprocessor)
        sizes = (gpu.shared_memory, gpu.memory, gpu.l2_cache)
        lines = [f'#define OPGEN_GPU "{gpu.name}", {", ".join(map(str, fields + sizes))}']
        if self.is_cuda:
            lines += "#include <opgen_nvcc.h>", f"#define __CUDA_ARCH__ {major}{minor}0"
        else:
            lines += (f"#undef {macro.partition('=')[0]}" for macro in NVCC_MACROS)
        name = f"TORCH_EXTENSION_NAME={self.extension.name.rpartition('.')[2]}"
        for define in (*_USUAL_MACROS, name, *self.extension.defines):
            macro, has_value, value = define.partition("=")
            lines.append(f"#define {macro} {value if has_value else 1}")
        return "\n".join([*lines, "#include <assert.h>", ""])  # It heeds NDEBUG anew each time.

    def _compile(self) -> tuple[bytes, set[str]]:
        """First with a quicker set of torch's headers. An error may come of that, so then as is."""
        inputs = {str(self.file)}
        for is_quick in True, False:
            with scratch_folder() as scratch:
                try:
                    text = self._preprocessed(Path(scratch), is_quick)
                    inputs |= _entered_files(text, scratch)
                    return self._object(text, Path(scratch)), inputs
                except RejectedError as error:
                    failure = Failure.parse(str(error), str(self.file), is_users)
            if failure.is_fatal:
                raise _PassingError(failure)
            if failure.construct:
                break
            if failure.is_in_assertion and "NDEBUG" not in self.extension.defines:
                # A project that is always built for release has never compiled its assertions.
                release = replace(self.extension, defines=(*self.extension.defines, "NDEBUG"))
                return replace(self, extension=release)._compile()
        return json.dumps(asdict(failure)).encode(), inputs

    def _preprocessed(self, scratch: Path, is_quick: bool) -> str:
        tools, settings = toolchain(), scratch / "settings.h"
        settings.write_text(self._settings, "utf-8")
        folders = [INCLUDE / "light", *self._folders] if is_quick else self._folders
        precompiled = tools.precompiled() if is_quick else None
        first = [f"-I{precompiled}", "-fpch-preprocess", "-include", PRELUDE] if precompiled else []
        macros = [f"-D{macro}" for macro in NVCC_MACROS] if precompiled or self.is_cuda else []
        search = (f"-I{folder}" for folder in folders)
        file = "-include", settings, "-E", "-x", "c++", self.file
        return tools.run(*self._flags, *macros, *first, *search, *file)

    @property
    def _flags(self) -> list[str]:
        return [*toolchain().flags, *LINE_NUMBERS] if self.is_cuda else toolchain().flags

    def _as_cpp(self, preprocessed: str, scratch: Path) -> Path:
        source = scratch / "source.ii"
        text = rewritten(preprocessed) if self.is_cuda else preprocessed
        source.write_bytes(text.encode("utf-8", "surrogateescape"))
        return source

    def _object(self, preprocessed: str, scratch: Path) -> bytes:
        tools, target = toolchain(), scratch / "object.o"
        source = self._as_cpp(preprocessed, scratch)
        if self.is_cuda:
            assembly = _for_the_device(tools.run(*self._flags, "-S", "-o-", source))
            tools.run("-c", "-o", target, "-x", "assembler", "-", text=assembly)
        else:
            tools.run(*self._flags, "-c", "-o", target, source)
        return target.read_bytes()


def is_users(path: str) -> bool:
    """Whether a file is neither opgen's, nor torch's, nor the system's."""
    tools = toolchain()
    others = (*tools.own_folders, *tools.torch_folders, *tools.system_folders)
    return os.path.isfile(path) and not any(map(Path(path).resolve().is_relative_to, others))


def _entered_files(preprocessed: str, scratch: str) -> set[str]:
    """All but the system's headers and torch's, for which the toolchain's key stands."""
    fixed = (scratch, "<", *map(str, toolchain().torch_folders))
    paths = (re.sub(r"\\(.)", r"\1", path) for path in _ENTERED_FILE.findall(preprocessed))
    return {os.path.normpath(path) for path in paths if not path.startswith(fixed)}


def _for_the_device(assembly: str) -> str:
    assembly = _LIBRARY_CALL.sub(r"\t\1\t__tsan_\2", assembly)
    assembly = _SHARED_VARIABLE.sub(rf"\t.section\t{SHARED_SECTION}.\1\2", assembly)
    return x86.like_a_gpu(assembly) if platform.machine() == "x86_64" else assembly


@cache
def _own_source() -> str:
    beside = [Path(__file__).with_name(name) for name in ("ptx.py", "rewriting.py")]
    return "".join(
        path.read_text("utf-8") for path in (*beside, Path(x86.__file__), Path(__file__))
    )
