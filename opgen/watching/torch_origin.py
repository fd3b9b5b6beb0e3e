"""What the running torch says of an op: its declaration, and the code that registered it."""

import linecache
import re
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from opgen.emulator.extension.loading import loading_statements
from opgen.inputs.case import Case
from opgen.sources.op import Op
from opgen.targets import torch_ops
from opgen.targets.base import LoadedOp
from opgen.watching.callers import importable
from opgen.watching.ledger import Tally

_MAIN_GUARD = re.compile(r"""if __name__ == ["']__main__["']""")


def described(overload: Any) -> tuple[Op, bool]:
    """The op's declaration, and whether it is composite. Only PyTorch's own cannot change."""
    return (_described_once if overload.namespace == "aten" else _described)(overload)


def _described(overload: Any) -> tuple[Op, bool]:
    op, has_kernel = torch_ops.declaration_of(overload), torch_ops.has_kernel
    return op, has_kernel(op.name, "CompositeImplicitAutograd") and not has_kernel(op.name, "CPU")


_described_once = cache(_described)


def loaded(tally: Tally, case: Case) -> LoadedOp:
    return torch_ops.bind(tally.op.namespace, tally.op.schema, tally.device, imports(tally.op))


def function_imports(function: type) -> tuple[str, ...]:
    """Statements that bind a Function's name, if an import can reach it."""
    name, scope = function.__name__, vars(sys.modules.get(function.__module__, object))
    file, module = scope.get("__file__"), importable(function.__module__)
    if scope.get(name) is not function or (_is_main(function.__module__) and not _has_guard(file)):
        return ()
    if not (statements := _module_import(module, file)):
        return ()
    return *loading_statements(), *statements[:-1], f"from {module} import {name}"


def imports(op: Op) -> tuple[str, ...]:
    """Statements that load the op, as far as can be told. A script needs a main guard."""
    if op.namespace == "aten":
        return ()
    files = set(re.findall(r"registered at (.+?\.py):\d+", torch._C._dispatch_dump(op.name)))
    names = {
        getattr(getattr(torch_ops.custom_ops().get(op.name), "_init_fn", None), "__module__", "")
    }
    modules = {name: m for name, m in list(sys.modules.items()) if isinstance(m, ModuleType)}
    names |= {name for name, module in modules.items() if _registers(module, op.namespace, files)}
    # Of an extension in C++ torch knows only the source file, but most take their package's name.
    names = (names & modules.keys()) or {op.namespace, op.namespace.removesuffix("_C")}
    statements = [f"torch.ops.load_library({path!r})" for path in torch.ops.loaded_libraries]
    statements += loading_statements()
    for name in sorted(names & modules.keys()):
        statements += _import_of(op, name, vars(modules[name]).get("__file__"))
    return tuple(dict.fromkeys(statements))


def _registers(module: ModuleType, namespace: str, files: set[str]) -> bool:
    scope = vars(module)
    if str(scope.get("__name__")).partition(".")[0] in ("torch", "opgen", *sys.stdlib_module_names):
        return False
    return scope.get("__file__") in files or any(
        type(value) is torch.library.Library and value.ns == namespace
        for value in list(scope.values())
    )


def _import_of(op: Op, name: str, file: str | None) -> list[str]:
    if not _is_main(name):
        return _module_import(name, file)
    if not file or not _has_guard(file):
        return []
    path = Path(file).resolve()
    search = f"sys.path.insert(0, {str(path.parent)!r})"
    # `opgen.check` tries its scripts where the program, and so the op, is loaded already.
    run = f"if not hasattr(torch.ops.{op.namespace}, {op.schema.name!r}):"
    return ["import runpy", "import sys", search, f"{run} kept = runpy.run_path({str(path)!r})"]


def _module_import(name: str, file: str | None) -> list[str]:
    parts = name.split(".")
    if not file or parts[0] == "torch":
        return []
    path = Path(file).resolve()
    depth = len(parts) - (path.stem != "__init__")
    if not all(map(str.isidentifier, parts)) or depth >= len(path.parents):
        return []
    return ["import sys", f"sys.path.insert(0, {str(path.parents[depth])!r})", f"import {name}"]


def _is_main(name: str) -> bool:
    return name.endswith(("__main__", "__mp_main__"))


def _has_guard(file: str | None) -> bool:
    return any(map(_MAIN_GUARD.match, linecache.getlines(file or "")))
