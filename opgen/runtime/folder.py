"""Finding kernels by name in `kernels/`, by reading its modules and not by importing them."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from itertools import filterfalse
from pathlib import Path
from typing import Any

from opgen.runtime.module_files import module_files

BODY_CLASSES = ("Pointwise", "Rowwise")


class MissingKernelError(NotImplementedError):
    """An op has no kernel for the device, or its name does not lead to exactly one."""


@dataclass(frozen=True)
class Definition:
    """A top-level name, and the statement that binds it. One outside the folder has neither."""

    module: str
    name: str
    path: Path | None = None
    node: ast.stmt | None = None

    @property
    def is_stub(self) -> bool:
        """Whether it begins by raising NotImplementedError, or is a CUDA body with no code.

        So is a function that still assigns `NotImplemented` in place of its arithmetic.
        """
        match self.node:
            case ast.FunctionDef(body=statements):
                assigned = (line.value for line in statements if isinstance(line, ast.Assign))
                if any(getattr(value, "id", None) == "NotImplemented" for value in assigned):
                    return True
                first = next(filterfalse(_is_docstring_or_import, statements), None)
                raised = first.exc if isinstance(first, ast.Raise) else None
                return raised is not None and ast.unparse(raised).startswith("NotImplementedError")
            case ast.Assign(value=ast.Call(func=called, args=[ast.Constant(value=str(body)), *_])):
                return ast.unparse(called).endswith(BODY_CLASSES) and not without_comments(body)
        return False


class KernelFolder:
    """A folder of kernel modules. `unreadable` says which could not be parsed, and why."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.unreadable: dict[Path, str] = {}
        self._files = module_files(self.path)

    @cached_property
    def import_root(self) -> Path:
        """The folder to have on `sys.path`: the parent of the outermost package."""
        return next(p for p in self.path.parents if not self._files.is_package(p))

    @property
    def package(self) -> str:
        return ".".join(self.path.relative_to(self.import_root).parts)

    def find(self, name: str) -> Definition | None:
        """A kernel, by its bare name or as `package.module:name`. Real code wins over a stub."""
        module, _, bare = name.rpartition(":")
        found = [d for d in self._definitions.get(bare, []) if module in ("", d.module)]
        if module and not found and not f"{module}.".startswith(f"{self.package}."):
            return Definition(module, bare)
        best = [d for d in found if _rank(d) == min(map(_rank, found))]
        if len(best) > 1 and not isinstance(best[0].node, ast.Import | ast.ImportFrom):
            modules = " and ".join(f"`{definition.module}`" for definition in best)
            raise MissingKernelError(f"`{name}` is defined in {modules}")
        return best[0] if best else None

    def load(self, definition: Definition) -> Any:
        if str(self.import_root) not in sys.path:
            sys.path.append(str(self.import_root))
        top, dot, rest = definition.module.partition(".")
        module = import_module((self._import_top(top) if definition.path else top) + dot + rest)
        if not hasattr(module, definition.name):
            raise MissingKernelError(f"`{definition.module}` has no `{definition.name}`")
        return getattr(module, definition.name)

    def _import_top(self, name: str) -> str:
        """Import the outermost package by its place, since `kernels` is a common name.

        Returns what it is called in `sys.modules`: another name, if a stranger has this one.
        """
        home = self.import_root / name
        while name in sys.modules:
            if home in (Path(p).resolve() for p in getattr(sys.modules[name], "__path__", ())):
                return name
            name += "_"
        is_package = self._files.is_package(home)
        spec = self._files.package_spec(name, home) if is_package else ModuleSpec(name, None)
        spec.submodule_search_locations = [str(home)]
        sys.modules[name] = module = module_from_spec(spec)
        try:
            if spec.loader:
                spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        return name

    @property
    def definitions(self) -> list[Definition]:
        """Every top-level name of every module."""
        return [definition for found in self._definitions.values() for definition in found]

    def why_absent(self, name: str) -> str:
        broken = "".join(f"; {path.name} {why}" for path, why in self.unreadable.items())
        return f"no module under {self.path.name}/ defines `{name}`{broken}"

    @cached_property
    def imports_cupy(self) -> bool:
        """Whether some module takes names from CuPy as it loads."""
        nodes = [definition.node for definition in self.definitions]
        modules = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
        modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        return any(module.partition(".")[0] == "cupy" for module in modules)

    @cached_property
    def sources(self) -> dict[Path, bytes]:
        """The text of each module."""
        sources = {}
        for path in sorted(self._files.under(self.path)):
            parts = path.relative_to(self.import_root).with_suffix("").parts
            if not any("." in part for part in parts):
                try:
                    sources[path] = self._files.read(path)
                except OSError as error:
                    self.unreadable[path] = f"cannot be read: {error}"
        return sources

    @cached_property
    def _definitions(self) -> dict[str, list[Definition]]:
        definitions = defaultdict(list)
        for path, source in self.sources.items():
            parts = path.relative_to(self.import_root).with_suffix("").parts
            try:
                tree = ast.parse(source, path)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                self.unreadable[path] = f"cannot be read: {error}"
                continue
            module = ".".join(parts).removesuffix(".__init__")
            for name, node in dict(_bindings(tree.body)).items():
                definitions[name].append(Definition(module, name, path, node))
        return definitions


def without_comments(source: str) -> str:
    """C++ source without its comments and outer space."""
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", source, flags=re.DOTALL).strip()


def _bindings(statements: list[ast.stmt]) -> Iterator[tuple[str, ast.stmt]]:
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            yield from ((alias.asname or alias.name, node) for alias in node.names)
        elif isinstance(node, ast.Assign) or (isinstance(node, ast.AnnAssign) and node.value):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            names = (n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
            yield from ((n.id, node) for n in names if isinstance(n.ctx, ast.Store))
        elif isinstance(node, ast.If | ast.Try | ast.With):
            # The usual branch goes last, since the last binding of a name is the one kept.
            handlers = [line for handler in getattr(node, "handlers", []) for line in handler.body]
            yield from _bindings([*handlers, *getattr(node, "orelse", []), *node.body])


def _rank(definition: Definition) -> int:
    """A sort key by which real code comes first, then a stub, and then an import."""
    if isinstance(definition.node, ast.Import | ast.ImportFrom):
        return 2
    return 1 if definition.is_stub else 0


def _is_docstring_or_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    return isinstance(node, ast.Import | ast.ImportFrom)
