"""Which names the installed CuPy has. They are read from its source, since importing it is slow."""

import ast
from functools import cache

from opgen.runtime.cuda.toolchain import package_folders


def cupy_lacks(module: str, name: str) -> bool:
    """Whether a module such as `cupy.linalg` is known to lack `name`. Without CuPy, none is."""
    names = _names(module)
    return names is not None and name not in names


@cache
def _names(module: str) -> frozenset[str] | None:
    top, *rest = module.split(".")
    for folder in package_folders(top):
        package = folder.joinpath(*rest)
        if not (package / "__init__.py").is_file():
            continue
        tree = ast.parse((package / "__init__.py").read_bytes())
        names = set(map(_name_in, ast.walk(tree)))
        names |= {path.name.partition(".")[0] for path in package.iterdir()}
        return None if "*" in names else frozenset(names)
    return None


def _name_in(node: ast.AST) -> str:
    """A module's `__getattr__` serves names too, which it spells as strings."""
    match node:
        case ast.alias():
            return node.asname or node.name
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Constant(value=str(name)):
            return name
        case ast.Name(ctx=ast.Store()):
            return node.id
    return ""
