"""Copy a function of opgen's into a script, with all that it names."""

import ast
import inspect
import sys
from functools import cache
from importlib import import_module
from typing import NamedTuple


class _Module(NamedTuple):
    """By name: what it defines, its `import` statements, and the names that it takes from opgen."""

    definitions: dict[str, ast.stmt]
    imports: dict[str, str]
    borrowed: dict[str, tuple[str, str]]


class Cargo:
    """The imports and the definitions that a script carries, each after those that it needs."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.definitions: dict[str, str] = {}
        self._homes: dict[str, str] = {}

    def carry(self, module: str, name: str) -> None:
        found = _read(module)
        if name in found.borrowed:
            self.carry(*found.borrowed[name])
        elif name in found.imports:
            self.imports.add(found.imports[name])
        elif name in self._homes and name in found.definitions:
            assert self._homes[name] == module, f"a script cannot carry two of `{name}`"
        elif name in found.definitions:
            self._homes[name] = module
            source, needs = _stripped(module, name)
            for other in needs:
                self.carry(module, other)
            self.definitions[name] = source


def home_of(helper: str, modules: tuple[str, ...]) -> str:
    """The last of these modules of `opgen.repro.helpers` that defines the helper."""
    paths = (f"opgen.repro.helpers.{module}" for module in reversed(modules))
    return next(path for path in paths if helper in _read(path).definitions)


@cache
def _read(module: str) -> _Module:
    found = _Module({}, {}, {})
    for node in ast.parse(inspect.getsource(sys.modules.get(module) or import_module(module))).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found.definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            found.definitions.update(dict.fromkeys(_names(node, ast.Store), node))
        elif isinstance(node, ast.Import):
            found.imports.update({a.asname or a.name: ast.unparse(node) for a in node.names})
        elif isinstance(node, ast.ImportFrom) and node.module:
            for alias in node.names:
                name = alias.asname or alias.name
                if node.module.startswith("opgen."):
                    found.borrowed[name] = node.module, alias.name
                else:
                    found.imports[name] = f"from {node.module} import {ast.unparse(alias)}"
    return found


@cache
def _stripped(module: str, name: str) -> tuple[str, list[str]]:
    """The source of a definition without its annotations, and the global names in it."""
    definition = _Unannotated().visit(_read(module).definitions[name])
    local = set(_names(definition, ast.Store))
    for node in ast.walk(definition):
        if isinstance(node, ast.FunctionDef):
            local.add(node.name)
        elif isinstance(node, ast.arg):
            local.add(node.arg)
        elif isinstance(node, ast.alias):
            local.add(node.asname or node.name)
    needs = [each for each in _names(definition, ast.Load) if each not in local]
    return ast.unparse(definition), needs


class _Unannotated(ast.NodeTransformer):
    """A field of a class keeps an annotation, since that is what makes it one."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for item in node.body:
            if isinstance(item, ast.AnnAssign):
                item.annotation = ast.Name("object", ast.Load())
            else:
                self.visit(item)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        assert node.value
        return ast.Assign([node.target], node.value, lineno=node.lineno)


def _names(tree: ast.AST, use: type[ast.expr_context]) -> list[str]:
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return list(dict.fromkeys(node.id for node in nodes if isinstance(node.ctx, use)))
