"""How a reproducer reaches a project's kernels and variants, without opgen wherever it can."""

import ast
from contextlib import suppress
from functools import cached_property
from typing import Any

from opgen.codegen import declaration
from opgen.codegen.recipe import recipe, variant_source
from opgen.emulator.cupy.standin import HostImports
from opgen.runtime.folder import Definition, KernelFolder
from opgen.sources.op import Op
from opgen.sources.project import Project
from opgen.targets.binding import Callee
from opgen.targets.expressions import attribute, is_module_name

# All that a variant's body asks of its source, short of allocating.
_SOURCE_STAND_IN = """\
import copy
import functools
class Source:
    __call__ = staticmethod({kernel})
    copy = staticmethod(copy.deepcopy)
    check_out = check_update = staticmethod(lambda name, target, value: None)
    device_of = staticmethod(lambda out: "cpu")
    def store(self, target, value):
        if isinstance(target, (list, tuple)):
            for pair in zip(target, value):
                self.store(*pair)
        elif target is not None:
            target[...] = value"""


class Scripts:
    """Writes the source by which a reproducer reaches a kernel.

    Each method pairs `function` with Python source that leads to the same code.
    """

    def __init__(self, project: Project, kernels: KernelFolder) -> None:
        self._root, self._kernels = project.root, kernels
        self._generated = KernelFolder(project.generated)

    def direct(self, function: Any, definition: Definition) -> Callee:
        """Reach a function by importing it from its module."""
        module, name = definition.module, definition.name
        # A script has variables named after the op's arguments, and a kernel's name may be one.
        is_distinct = name.rstrip("_").endswith(("_cpu", "_cuda", "_shape", "_kernel"))
        alias = name if is_distinct else f"{name}_kernel"
        if module in HostImports.of(self._kernels).needed_by:
            loaded = f"load_function({str(self._kernels.path)!r}, {module!r}, {name!r})"
            statement = f"from opgen.targets.library import load_function\n{alias} = {loaded}"
        elif is_module_name(module):
            imported = name if is_distinct else f"{name} as {alias}"
            statement = f"from {module} import {imported}"
        else:
            statement = f"import importlib\n{alias} = importlib.import_module({module!r}).{name}"
        return Callee(function, (*_path_statements(self._kernels), statement), alias)

    def around(self, function: Any, op: Op, definition: Definition) -> Callee:
        """Reach the variant `op` by its source's kernel, with its own body written out."""
        assert op.derived_from
        schemas = op.derived_from.schema, op.schema
        if any(step.function.endswith(".allocate") for step in recipe(*schemas).steps):
            return self.through_runtime(function, op)
        kernel = self.direct(function, definition)
        source = _SOURCE_STAND_IN.format(kernel=kernel.expression)
        imports = *kernel.imports, source, variant_source(*schemas)
        return Callee(function, imports, "functools.partial(variant, Source())")

    def through_runtime(self, function: Any, op: Op, method: str = "") -> Callee:
        """Reach an op through `generated/` if that has it, and otherwise through opgen."""
        if self._is_generated(op):
            statement = f"from {self._generated.package} import ops"
            imports = *_path_statements(self._generated), statement
            expression = attribute("ops", op.schema.name, op.schema.overload or "default")
        else:
            imports = ("from opgen.backends.library import load_operator",)
            expression = f"load_operator({str(self._root)!r}, {op.name!r})"
        return Callee(function, imports, attribute(expression, method) if method else expression)

    def _is_generated(self, op: Op) -> bool:
        declared = op.derived_from or op
        names = declaration.kernel_names(declared)
        texts = {*map(declaration.schema_text, (op, declared)), names.cpu.name, names.cuda.name}
        return texts <= self._generated_strings

    @cached_property
    def _generated_strings(self) -> set[object]:
        with suppress(OSError, SyntaxError, ValueError):
            nodes = ast.walk(ast.parse((self._generated.path / "operators.py").read_bytes()))
            return {node.value for node in nodes if isinstance(node, ast.Constant)}
        return set()


def _path_statements(folder: KernelFolder) -> tuple[str, ...]:
    statements = "import sys", f"sys.path.insert(0, {str(folder.import_root)!r})"
    top = folder.package.partition(".")[0]
    home = folder.import_root / top
    if (home / "__init__.py").exists():
        return statements
    # A folder with no __init__.py loses to an installed package, wherever it is on the path.
    package = f"sys.modules[{top!r}]"
    return *statements, f"{package} = type(sys)({top!r})\n{package}.__path__ = [{str(home)!r}]"
