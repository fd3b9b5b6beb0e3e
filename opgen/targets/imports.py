"""Load what `--import` names, with statements that a reproducer can repeat."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from opgen.errors import OpgenError
from opgen.targets.expressions import attribute, is_module_name

_LEAST_SECONDS = 20
_SHARED_SUFFIXES = {".so", ".dylib", ".dll", ".pyd"}
_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_LIBRARY = traceback.__file__.removesuffix("traceback.py") + "importlib"


class Import(NamedTuple):
    """A module, a Python file or a shared library to load, and the folder it was named from."""

    target: str
    folder: Path


class FunctionGlob(NamedTuple):
    """What one `--function` says."""

    module: Import
    glob: str

    @classmethod
    def parse(cls, text: str, folder: Path) -> "FunctionGlob":
        module, _, glob = text.rpartition(":")
        if not module.rstrip(":") or not glob:
            raise OpgenError(f"--function takes MODULE:GLOB, as in '{text.strip(':')}:*'")
        return cls(Import(module.rstrip(":"), folder), glob)


class LoadedModule(NamedTuple):
    """A module's name and members, and the statements that load it.

    One that `import` cannot load is kept in `sys.modules` under `key`, as a dictionary.
    """

    name: str
    members: Mapping[str, Any]
    statements: tuple[str, ...]
    key: str = ""

    def expression(self, member: str) -> str:
        module = f'__import__("sys").modules[{self.key or self.name!r}]'
        return f"{module}[{member!r}]" if self.key else attribute(module, member)

    def binding(self, member: str, alias: str) -> str:
        """A statement that gives a member another name."""
        if self.key:
            return f"{alias} = {self.expression(member)}"
        return f"from {self.name} import {member}" + (f" as {alias}" if alias != member else "")


def time_to_import(timeout: float) -> float:
    """The seconds that an import may take, if a call may take `timeout`."""
    return max(6 * timeout, _LEAST_SECONDS)


def _nobody(name: str | None) -> None:
    """The supervisor in a process that has none. It does nothing."""


# Is told the name of the user's code that is about to be imported, and None when that is done.
supervisor: Callable[[str | None], None] = _nobody


@contextmanager
def importing(
    name: str, unless: type[Exception] | tuple[type[Exception], ...] = OpgenError
) -> Iterator[None]:
    """Wrap an import of the user's code, which may fail or block.

    An exception becomes an `OpgenError`, unless it is of a type in `unless`.
    """
    supervisor(name)
    try:
        yield
    except unless:
        raise
    except (Exception, SystemExit) as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [f for f in stack if not f.filename.startswith(("<", _PACKAGE, _LIBRARY))]
        where = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
        raise OpgenError(f"cannot import {name}: {type(error).__name__}: {error}{where}") from error
    finally:
        supervisor(None)


@cache
def load(named: Import) -> tuple[str, ...]:
    """Load it, once, and return the statements that did. Its folder is searched first."""
    statements = _statements(*named)
    with importing(named.target), chdir(named.folder):
        exec("\n".join(statements), {})
    return statements


def load_module(named: Import, earlier: tuple[str, ...] = ()) -> LoadedModule:
    """Load it as a module, after what the `earlier` statements load."""
    path = (named.folder / named.target).resolve()
    if path.is_file() and not _SHARED_SUFFIXES.isdisjoint(path.suffixes):
        name = path.name.partition(".")[0]
        found_there = (*earlier, *load(Import("torch", path.parent)))
        return load_module(Import(name, path.parent), found_there)
    statements = (*earlier, *load(named))
    if str(path) in sys.modules:
        members: Any = sys.modules[str(path)]
        return LoadedModule(path.stem, members, statements, str(path))
    name = statements[-1].removeprefix("import ")
    return LoadedModule(name, vars(sys.modules[name]), statements)


def _statements(target: str, folder: Path) -> tuple[str, ...]:
    path = (folder / target).resolve()
    is_shared = not _SHARED_SUFFIXES.isdisjoint(path.suffixes)
    if path.is_file() and is_shared:
        return "import torch", f"torch.ops.load_library({str(path)!r})"
    if path.is_file() or (path / "__init__.py").is_file():
        return _file_statements(path)
    if path.suffix == ".py" or is_shared or not is_module_name(target):
        raise OpgenError(f"cannot import {target}: there is no such file")
    is_local = PathFinder.find_spec(target.partition(".")[0], [str(folder)])
    return *(_search_in(folder) if is_local else ()), f"import {target}"


def _file_statements(path: Path) -> tuple[str, ...]:
    folder, names = path.parent, [path.stem if path.is_file() else path.name]
    while (folder / "__init__.py").is_file():
        folder, names = folder.parent, [folder.name, *names]
    module = ".".join(names).removesuffix(".__init__")
    loaded = getattr(sys.modules.get(module), "__file__", None)
    is_free = names[0] not in sys.modules or (loaded and Path(loaded).is_relative_to(folder))
    if is_free and "." not in path.stem and path.suffix in (".py", "") and is_module_name(module):
        return *_search_in(folder), f"import {module}"
    # Its name is taken, or is none that `import` accepts. What it defines has to stay alive.
    run = f"sys.modules[{str(path)!r}] = runpy.run_path({str(path)!r})"
    return *_search_in(path.parent), "import runpy", f"if {str(path)!r} not in sys.modules: {run}"


def _search_in(folder: Path) -> tuple[str, ...]:
    return "import sys", f"sys.path.insert(0, {str(folder)!r})"
