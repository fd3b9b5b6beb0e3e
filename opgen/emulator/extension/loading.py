"""Loads a built extension into this process, as a module and as a library of ops."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_size_t
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from opgen.emulator import journal, torch_device
from opgen.emulator.extension.build import Build, build
from opgen.emulator.extension.launches import ExtensionLauncher, LaunchRequest
from opgen.emulator.extension.spec import Extension
from opgen.emulator.faults import KernelFault, LaunchError, UnavailableError
from opgen.emulator.sanitizer.build import binutils
from opgen.emulator.torch_device import waits
from opgen.errors import OpgenError

_OnLaunch = CFUNCTYPE(c_bool, POINTER(LaunchRequest))
_OnUseMemory = CFUNCTYPE(c_bool, c_char_p, c_size_t, c_size_t, c_bool, c_size_t)
_OnCallMissing = CFUNCTYPE(c_bool, c_char_p)


class _Handlers(ctypes.Structure):
    _fields_ = (("launch", _OnLaunch), ("use_memory", _OnUseMemory), ("missing", _OnCallMissing))


_LOADED: dict[Path, "LoadedExtension"] = {}


def load_extension(extension: Extension) -> Build:
    """Its ops are then registered, and its name can be imported."""
    torch_device.enable()
    return loaded(build(extension, torch_device.claimed_gpu())).build


def loaded(built: Build) -> "LoadedExtension":
    if built.library not in _LOADED:
        _LOADED[built.library] = LoadedExtension(built)
    return _LOADED[built.library]


def why_missing(op: str) -> UnavailableError | None:
    """The failure of a file that would have registered or implemented the op."""
    return next(filter(None, (each.build.why_missing(op) for each in _LOADED.values())), None)


def loading_statements() -> tuple[str, ...]:
    """What a script needs, to load the extensions that this process has."""
    calls = []
    for extension in (each.build.extension for each in _LOADED.values()):
        lists = extension.sources, extension.include_dirs, extension.defines
        given = [list(map(str, each)) for each in lists]
        while not given[-1]:
            given.pop()
        calls.append(f"extension.load({', '.join(map(repr, [extension.name, *given]))})")
    return ("from opgen.emulator import extension", *calls) if calls else ()


class LoadedExtension(MetaPathFinder, Loader):
    def __init__(self, built: Build) -> None:
        self.build = built
        try:
            self._launcher = ExtensionLauncher(built)
        except OSError as error:
            raise OpgenError(
                f"extension `{built.extension.name}` does not load: {error}"
            ) from error
        self._handlers = _Handlers(
            _OnLaunch(self._handler(lambda request: self._launcher.launch(request.contents))),
            _OnUseMemory(
                self._handler(lambda call, *rest: self._launcher.use_memory(call.decode(), *rest))
            ),
            _OnCallMissing(self._handler(self._call_missing)),
        )
        self._launcher.library.handle.opgen_set_handlers(ctypes.byref(self._handlers))
        waits.NATIVE_CALLERS.append(self._launcher.calling_line)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.build.extension.name:
            return None
        origin, loader = str(self.build.library), self
        is_module = name.rpartition(".")[2] in self.build.modules
        spec = ModuleSpec(
            name, ExtensionFileLoader(name, origin) if is_module else loader, origin=origin
        )
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """A library of ops alone is an empty module. Say so if more was meant."""
        if self.build.modules:
            raise ImportError(f"the extension's source names its module `{self.build.modules[0]}`")
        if error := self.build.why_no_module():
            raise ImportError(str(error))

    def _call_missing(self, symbol: bytes) -> None:
        signature = _demangled(symbol.decode())
        name = signature.partition("(")[0].partition("<")[0].partition("[")[0].split()[-1]
        error = self.build.why_missing(name.rpartition("::")[2])
        raise journal.record(error or UnavailableError(f"no file that was built defines `{name}`"))

    def _handler(self, work: Callable[..., None]) -> Callable[..., bool]:
        """No exception can cross C++, so its message is handed over, to be thrown from there."""

        def handle(*arguments: Any) -> bool:
            try:
                work(*arguments)
            except (LaunchError, UnavailableError) as error:
                message = str(error)
            except KernelFault as error:
                journal.stopped()
                message = str(error)
            except BaseException as error:
                message = str(journal.record(UnavailableError(f"the emulator failed: {error!r}")))
            else:
                return False
            self._launcher.library.handle.opgen_fail(message.encode("utf-8", "replace"))
            return True

        return handle


@cache
def _demangled(symbol: str) -> str:
    return binutils("c++filt", symbol)
